"""The best k items of each query, kept in a heap while tiles of scores go by."""

from libc.float cimport FLT_EPSILON
from libc.stdint cimport int64_t

from sklearn_recsys._core.views cimport address_of


cdef inline bint is_worse(double score, int64_t item, double other_score,
                          int64_t other_item) noexcept nogil:
    return score < other_score or (score == other_score and item > other_item)


cdef inline void replace_worst(double* scores, int64_t* items, Py_ssize_t size, double score,
                               int64_t item) noexcept nogil:
    cdef Py_ssize_t parent = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += is_worse(scores[child + 1], items[child + 1], scores[child], items[child])
        if not is_worse(scores[child], items[child], score, item):
            break
        scores[parent], items[parent] = scores[child], items[child]
        parent, child = child, 2 * child + 1
    scores[parent], items[parent] = score, item


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double even = 0, odd = 0  # two sums, so that neither waits for the other
    cdef Py_ssize_t i
    for i in range(0, n - 1, 2):
        even += a[i] * b[i]
        odd += a[i + 1] * b[i + 1]
    return even + odd + (a[n - 1] * b[n - 1] if n % 2 else 0)


def keep_best(const float[:, ::1] tile, const int64_t[::1] items, const double[::1] units,
              const double[:, ::1] queries, const double[:, ::1] vectors,
              const int64_t[::1] starts, const int64_t[::1] excluded,
              double[:, ::1] best_scores, int64_t[:, ::1] best_items):
    """`tile` holds rough scores, in each query's unit. One that may be among the best is redone.

    `items` names the columns of `tile`. They rise, as does each row's part of `excluded`.
    """
    cdef Py_ssize_t row, j, cursor, k = best_scores.shape[1], width = queries.shape[1]
    cdef double score, least
    cdef double slack = (width + 2) * FLT_EPSILON  # twice what float32 can lose of one unit
    cdef const double* first_query = <double*>address_of(queries)
    cdef const double* first_vector = <double*>address_of(vectors)
    with nogil:
        for row in range(tile.shape[0]):
            least, cursor = best_scores[row, 0] / units[row] - slack, starts[row]
            for j in range(tile.shape[1]):
                if tile[row, j] < least:
                    continue
                while cursor < starts[row + 1] and excluded[cursor] < items[j]:
                    cursor += 1
                if cursor < starts[row + 1] and excluded[cursor] == items[j]:
                    continue
                score = dot(first_query + row * width, first_vector + items[j] * width, width)
                if score > best_scores[row, 0]:
                    replace_worst(&best_scores[row, 0], &best_items[row, 0], k, score, items[j])
                    least = best_scores[row, 0] / units[row] - slack


def sort_heaps(double[:, ::1] scores, int64_t[:, ::1] items):
    """Put the best first."""
    cdef Py_ssize_t row, last
    cdef double score
    cdef int64_t item
    with nogil:
        for row in range(scores.shape[0]):
            for last in range(scores.shape[1] - 1, 0, -1):
                score, item = scores[row, last], items[row, last]
                scores[row, last], items[row, last] = scores[row, 0], items[row, 0]
                replace_worst(&scores[row, 0], &items[row, 0], last, score, item)
