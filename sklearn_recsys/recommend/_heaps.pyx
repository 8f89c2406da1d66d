"""The best k items of each query, kept in a heap while tiles of scores go by."""

from libc.stdint cimport int64_t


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


def keep_best(const double[:, ::1] tile, const int64_t[::1] items, const int64_t[::1] starts,
              const int64_t[::1] excluded, double[:, ::1] best_scores, int64_t[:, ::1] best_items):
    """`items` names the columns of `tile`. They rise, as does each row's part of `excluded`."""
    cdef Py_ssize_t row, j, cursor, k = best_scores.shape[1]
    cdef double worst
    with nogil:
        for row in range(tile.shape[0]):
            worst, cursor = best_scores[row, 0], starts[row]
            for j in range(tile.shape[1]):
                if tile[row, j] <= worst:
                    continue
                while cursor < starts[row + 1] and excluded[cursor] < items[j]:
                    cursor += 1
                if cursor == starts[row + 1] or excluded[cursor] != items[j]:
                    replace_worst(&best_scores[row, 0], &best_items[row, 0], k, tile[row, j],
                                  items[j])
                    worst = best_scores[row, 0]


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
