"""AdaGrad on the sampled softmax loss (Bengio and Senecal 2008) of a query's choice of an item.

An item scores w.x + <sum of the query's factors, sum of the item's factors>. The chosen item
competes with a few drawn from `pool`, and each score is lowered by the log of the item's chance to
be drawn. With one rival, this is the pairwise loss of BPR (Rendle et al. 2009).
"""

from libc.math cimport expf, logf, sqrtf
from libc.stdint cimport int32_t, int64_t, uint64_t

from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.simd cimport prefetch, prefetch_span, vectorized_void
from sklearn_recsys.fm._entry cimport N_LANES, Lanes, lane_sum, splat

import numpy as np


cdef struct Matrix:
    const int64_t* starts
    const int32_t* columns
    const float* values


cdef struct Feature:  # its factors follow
    float weight, squares, factor_squares, penalty
    float padding[4]


cdef struct Table:
    char* entries
    Py_ssize_t stride, n_lanes
    float learning_rate


cdef inline Feature* feature_of(const Table* table, Py_ssize_t column) noexcept nogil:
    return <Feature*>(table.entries + column * table.stride)


cdef inline void prefetch_id(const Table* table, const Matrix* X, Py_ssize_t row) noexcept nogil:
    """A row starts with its id, the one feature that is unlikely to be in the cache."""
    prefetch_span(feature_of(table, X.columns[X.starts[row]]), table.stride)


cdef inline float add_up(const Table* table, const Matrix* X, Py_ssize_t row,
                         Lanes* total) noexcept nogil:
    """Sum a row's factors into `total`, and return its linear term."""
    cdef Py_ssize_t j, f
    cdef float linear = 0
    cdef Feature* feature
    cdef Lanes x
    for f in range(table.n_lanes):
        total[f] = splat(0)
    for j in range(X.starts[row], X.starts[row + 1]):
        feature, x = feature_of(table, X.columns[j]), splat(X.values[j])
        linear += feature.weight * X.values[j]
        for f in range(table.n_lanes):
            total[f] += x * (<Lanes*>(feature + 1))[f]
    return linear


cdef inline float dot(const Lanes* a, const Lanes* b, Py_ssize_t n_lanes) noexcept nogil:
    cdef Lanes total = splat(0)
    cdef Py_ssize_t f
    for f in range(n_lanes):
        total += a[f] * b[f]
    return lane_sum(total)


cdef inline void step(const Table* table, const Matrix* X, Py_ssize_t row, float slope,
                      const Lanes* direction, float squared_length, float linear_slope,
                      float penalized) noexcept nogil:
    """The gradient of a row's summed factors is `slope * direction`."""
    cdef Py_ssize_t j, f
    cdef float gradient, rate, share
    cdef Feature* feature
    cdef Lanes* factors
    cdef Lanes kept, moved
    for j in range(X.starts[row], X.starts[row + 1]):
        feature = feature_of(table, X.columns[j])
        gradient = linear_slope * X.values[j]
        feature.squares += gradient * gradient
        feature.weight -= table.learning_rate * gradient / sqrtf(feature.squares)
        gradient = slope * X.values[j]
        feature.factor_squares += gradient * gradient * squared_length
        rate = table.learning_rate / sqrtf(feature.factor_squares)
        share = 1
        if penalized:
            share /= share + rate * penalized * feature.penalty  # stable at any penalty
        kept, moved, factors = splat(share), splat(rate * gradient), <Lanes*>(feature + 1)
        for f in range(table.n_lanes):
            factors[f] = kept * (factors[f] - moved * direction[f])


cdef vectorized_void learn_choice(const Table* table, const Matrix* queries, const Matrix* items,
                                  Py_ssize_t query, const int32_t* rivals, Py_ssize_t n_rivals,
                                  const float* log_chances, float weight, float* scores,
                                  Lanes* sums, double* loss) noexcept nogil:
    """`rivals[0]` is the chosen item."""
    cdef Py_ssize_t r, f, n = table.n_lanes
    cdef Lanes* gradient = sums + n
    cdef Lanes* item_sums = sums + 2 * n
    cdef float highest = -3e38, total = 0, slope, squared_length
    add_up(table, queries, query, sums)
    for r in range(n_rivals):
        scores[r] = add_up(table, items, rivals[r], item_sums + r * n) - log_chances[rivals[r]]
        scores[r] += dot(sums, item_sums + r * n, n)
        highest = max(highest, scores[r])
    loss[0] += weight * (highest - scores[0])
    for r in range(n_rivals):
        scores[r] = expf(max(scores[r] - highest, <float>-30))  # less would be slow denormals
        total += scores[r]
    loss[0] += weight * logf(total)
    squared_length = dot(sums, sums, n)
    for f in range(n):
        gradient[f] = splat(0)
    for r in range(n_rivals):
        slope = weight * (scores[r] / total - (r == 0))
        for f in range(n):
            gradient[f] += splat(slope) * item_sums[r * n + f]
        step(table, items, rivals[r], slope, sums, squared_length, slope, weight * (r == 0))
    step(table, queries, query, 1, gradient, dot(gradient, gradient, n), 0, weight)


cdef Matrix matrix_of(const int64_t[::1] starts, const int32_t[::1] columns,
                      const float[::1] values):
    return Matrix(&starts[0], &columns[0], &values[0])


def learn_choices(float[:, ::1] entries, queries, items, const int64_t[::1] asking,
                  const int32_t[::1] chosen, const double[::1] weights, const int32_t[::1] pool,
                  const float[::1] log_chances, Py_ssize_t n_negatives, float learning_rate,
                  uint64_t seed):
    """Learn that each query in `asking` took its `chosen` item. Return the summed loss.

    `queries` and `items` are the indptr, indices and data of CSR matrices.
    """
    cdef Py_ssize_t width = entries.shape[1] - sizeof(Feature) // sizeof(float), visit, r
    cdef Table table = Table(
        <char*>&entries[0, 0], entries.strides[0], width // N_LANES, learning_rate
    )
    cdef Matrix query_rows = matrix_of(queries[0], queries[1], queries[2])
    cdef Matrix item_rows = matrix_of(items[0], items[1], items[2])
    cdef int32_t[::1] rivals = np.empty(n_negatives + 1, np.int32)
    cdef float[::1] scores = np.empty(n_negatives + 1, np.float32)
    cdef float[::1] sums = np.empty((n_negatives + 3) * width + 1, np.float32)
    cdef uint64_t n_pooled = pool.shape[0]
    cdef double loss = 0
    with nogil:
        for visit in range(asking.shape[0]):
            if visit + 2 < asking.shape[0]:
                prefetch(&query_rows.starts[asking[visit + 2]])
                prefetch_id(&table, &query_rows, asking[visit + 1])
            rivals[0] = chosen[visit]
            for r in range(1, n_negatives + 1):
                seed += 1
                rivals[r] = pool[(mix(seed) >> 32) * n_pooled >> 32]
            for r in range(n_negatives + 1):
                prefetch_id(&table, &item_rows, rivals[r])
            learn_choice(&table, &query_rows, &item_rows, asking[visit], &rivals[0],
                         n_negatives + 1, &log_chances[0], weights[visit], &scores[0],
                         <Lanes*>&sums[0], &loss)
    return loss
