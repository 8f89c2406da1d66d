"""The best k items of each query, kept in a heap while tiles of scores go by."""

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint32_t, uint64_t

from sklearn_recsys._core.simd cimport lowest_set_bit, vectorized_void
from sklearn_recsys._core.views cimport address_of

import numpy as np

cdef enum:
    N_GROUPS = 128

cdef uint32_t BITS[32]
BITS = [int(bit) for bit in 2 ** np.arange(32, dtype=np.int64)]


cdef inline bint is_worse(double score, int64_t item, double other_score,
                          int64_t other_item) noexcept nogil:
    return (score < other_score) | ((score == other_score) & (item > other_item))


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
    cdef double sums[8]  # several, so that none waits for another
    cdef Py_ssize_t i = 0, j
    for j in range(8):
        sums[j] = 0
    while i + 8 <= n:
        for j in range(8):
            sums[j] += a[i + j] * b[i + j]
        i += 8
    cdef double total = ((sums[0] + sums[4]) + (sums[2] + sums[6])
                         + ((sums[1] + sums[5]) + (sums[3] + sums[7])))
    for j in range(i, n):
        total += a[j] * b[j]
    return total


cdef inline float floor_of(const float* rough, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """A value that k of these reach, found by bisection among the maxima of interleaved groups."""
    cdef float maxima[N_GROUPS]
    cdef float low = -2, high = 2, middle
    cdef Py_ssize_t start = 0, j
    cdef int count, _
    for j in range(N_GROUPS):
        maxima[j] = -INFINITY
    while start + N_GROUPS <= n:
        for j in range(N_GROUPS):
            maxima[j] = rough[start + j] if rough[start + j] > maxima[j] else maxima[j]
        start += N_GROUPS
    for _ in range(13):
        middle, count = (low + high) / 2, 0
        for j in range(N_GROUPS):
            count += maxima[j] >= middle
        low, high = (middle, high) if count >= k else (low, middle)
    return low if low > -2 else -INFINITY


cdef vectorized_void scan(const float* rough, const int64_t* items, Py_ssize_t n, double unit,
                          const double* query, const double* vectors, Py_ssize_t width,
                          double* scores, int64_t* best, Py_ssize_t k,
                          double slack) noexcept nogil:
    cdef double score
    cdef float least = scores[0] / unit - slack
    cdef Py_ssize_t start = 0, j
    cdef uint32_t passed
    if best[0] < 0:
        least = floor_of(rough, n, k) - 2 * slack
    while start < n:
        passed = 0
        if start + 32 <= n:
            for j in range(32):
                passed |= BITS[j] & -<uint32_t>(rough[start + j] > least)
        else:
            for j in range(n - start):
                passed |= BITS[j] & -<uint32_t>(rough[start + j] > least)
        while passed:
            j = start + lowest_set_bit(passed)
            passed &= passed - 1
            score = dot(query, vectors + items[j] * width, width)
            if is_worse(scores[0], best[0], score, items[j]):
                replace_worst(scores, best, k, score, items[j])
                least = max(least, <float>(scores[0] / unit - slack))
        start += 32


def keep_best(float[:, ::1] tile, const int64_t[::1] rows, Py_ssize_t first, double slack,
              const int64_t[::1] items, const double[::1] units, const double[:, ::1] queries,
              const double[:, ::1] vectors, const int64_t[::1] starts, const int64_t[::1] excluded,
              double[:, ::1] best_scores, int64_t[:, ::1] best_items):
    """`tile` holds rough scores, in each query's unit. One that may be among the best is redone.

    Its rows are the queries in `rows`, and its columns are `items` from `first` on. `excluded`
    holds positions in `items`. No rough score is off by as much as `slack`.
    """
    cdef Py_ssize_t i, row, j, n = tile.shape[1], width = queries.shape[1]
    with nogil:
        for i in range(tile.shape[0]):
            row = rows[i]
            for j in range(starts[row], starts[row + 1]):
                if <uint64_t>(excluded[j] - first) < <uint64_t>n:
                    tile[i, excluded[j] - first] = -INFINITY
            scan(&tile[i, 0], &items[first], n, units[row],
                 <double*>address_of(queries) + row * width, <double*>address_of(vectors), width,
                 &best_scores[row, 0], &best_items[row, 0], best_scores.shape[1], slack)


cdef vectorized_void multiply(const int8_t* vectors, const int16_t* query, Py_ssize_t n,
                              Py_ssize_t width, float scale, float* out) noexcept nogil:
    cdef Py_ssize_t i, f
    cdef int32_t total
    for i in range(n):
        total = 0
        for f in range(width):
            total += <int16_t>vectors[i * width + f] * query[f]
        out[i] = scale * total


def coarse_tile(const int8_t[:, ::1] vectors, const int16_t[::1] query, float scale):
    """One query's dot products, times `scale`."""
    cdef float[:, ::1] tile = np.empty((1, vectors.shape[0]), np.float32)
    with nogil:
        multiply(&vectors[0, 0], &query[0], vectors.shape[0], vectors.shape[1], scale, &tile[0, 0])
    return tile


def dots_at(const double[:, ::1] queries, const double[:, ::1] vectors,
            const int64_t[:, ::1] items):
    """Each query's scores for its own items, to the bit as `keep_best` finds them."""
    cdef double[:, ::1] scores = np.empty((items.shape[0], items.shape[1]))
    cdef Py_ssize_t row, j
    with nogil:
        for row in range(items.shape[0]):
            for j in range(items.shape[1]):
                scores[row, j] = dot(&queries[row, 0], &vectors[items[row, j], 0], queries.shape[1])
    return np.asarray(scores)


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
