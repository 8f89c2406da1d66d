"""AdaGrad on the sampled softmax loss (Bengio and Senecal 2008) for implicit feedback.

An item scores w.x + <sum of the query's factors, sum of the item's factors>. The chosen item
competes with a few drawn from `pool`, and each score is lowered by the log of the item's chance to
be drawn. With one negative, this is the pairwise loss of BPR (Rendle et al. 2009).

A few interactions in a row share their negatives, which are then read and stepped only once.
"""

from libc.math cimport expf, logf, sqrtf
from libc.stdint cimport int32_t, int64_t, uint64_t

from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.simd cimport prefetch_span, vectorized_void
from sklearn_recsys.fm._entry cimport N_LANES, Lanes, lane_sum, splat

import numpy as np

from sklearn_recsys._core.memory import aligned_zeros

cdef enum:
    MAX_ROWS_PER_DRAW = 8
    NEGATIVES_PER_ROW = 4  # the least; with few negatives, sharing saves little and adds noise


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


cdef struct Contest:  # slot 0 holds the chosen item, and the others the negatives
    Py_ssize_t size
    int32_t* items
    float* offsets  # the part of each score that is the same for all queries
    float* odds
    float* dlosses  # the loss's gradient by each offset, over the rows so far
    Lanes* sums  # of each item's factors
    Lanes* gradients  # its gradient by those sums, likewise


cdef inline Feature* feature_of(const Table* table, Py_ssize_t column) noexcept nogil:
    return <Feature*>(table.entries + column * table.stride)


cdef inline void prefetch_id(const Table* table, const Matrix* X, Py_ssize_t row) noexcept nogil:
    """A row starts with its id, the one feature that is unlikely to be in the cache."""
    prefetch_span(feature_of(table, X.columns[X.starts[row]]), table.stride)


cdef inline float add_up(const Table* table, const Matrix* X, Py_ssize_t row,
                         Lanes* total) noexcept nogil:
    """Sum a row's factors into `total`, and return its linear term."""
    cdef Py_ssize_t j, f, first = X.starts[row], n = table.n_lanes
    cdef float linear = 0
    cdef Feature* feature
    cdef Lanes x
    for j in range(first, X.starts[row + 1]):
        feature, x = feature_of(table, X.columns[j]), splat(X.values[j])
        linear += feature.weight * X.values[j]
        for f in range(n):
            total[f] = (splat(0) if j == first else total[f]) + x * (<Lanes*>(feature + 1))[f]
    return linear


cdef inline float dot(const Lanes* a, const Lanes* b, Py_ssize_t n_lanes) noexcept nogil:
    cdef Lanes total = splat(0)
    cdef Py_ssize_t f
    for f in range(n_lanes):
        total += a[f] * b[f]
    return lane_sum(total)


cdef inline void step(const Table* table, const Matrix* X, Py_ssize_t row, float dloss,
                      const Lanes* gradient, float penalized) noexcept nogil:
    """`dloss` is the loss's gradient by a row's linear term, and `gradient` by its factors."""
    cdef Py_ssize_t j, f, n = table.n_lanes
    cdef float x, rate, squared_length = dot(gradient, gradient, n)
    cdef Feature* feature
    cdef Lanes* factors
    cdef Lanes kept, moved
    for j in range(X.starts[row], X.starts[row + 1]):
        feature, x = feature_of(table, X.columns[j]), X.values[j]
        feature.squares += (dloss * x) * (dloss * x)
        feature.weight -= table.learning_rate * dloss * x / sqrtf(feature.squares)
        feature.factor_squares += x * x * squared_length
        rate = table.learning_rate / sqrtf(feature.factor_squares)
        kept = splat(<float>1 / (<float>1 + rate * penalized * feature.penalty))  # always stable
        moved, factors = splat(rate * x), <Lanes*>(feature + 1)
        for f in range(n):
            factors[f] = kept * (factors[f] - moved * gradient[f])


cdef inline void enter(const Table* table, const Matrix* items, const float* log_chances,
                       Contest* contest, Py_ssize_t slot) noexcept nogil:
    cdef Py_ssize_t f, n = table.n_lanes, item = contest.items[slot]
    contest.offsets[slot] = add_up(table, items, item, contest.sums + slot * n) - log_chances[item]
    contest.dlosses[slot] = 0
    for f in range(n):
        contest.gradients[slot * n + f] = splat(0)


cdef inline void leave(const Table* table, const Matrix* items, const Contest* contest,
                       Py_ssize_t slot, float penalized) noexcept nogil:
    step(table, items, contest.items[slot], contest.dlosses[slot],
         contest.gradients + slot * table.n_lanes, penalized)


cdef inline float compete(Contest* contest, Py_ssize_t n, const Lanes* query, float weight,
                          Lanes* gradient) noexcept nogil:
    """Add to the items' derivatives, write the query's `gradient`, and return the loss."""
    cdef Py_ssize_t r, f, size = contest.size
    cdef float* odds = contest.odds
    cdef const Lanes* sums = contest.sums
    cdef Lanes* gradients = contest.gradients
    cdef float highest = -3e38, total = 0, dloss, shortfall
    for r in range(size):
        odds[r] = contest.offsets[r] + dot(query, sums + r * n, n)
        highest = max(highest, odds[r])
    shortfall = highest - odds[0]
    for r in range(size):
        odds[r] = expf(max(odds[r] - highest, <float>-30))  # less would be slow denormals
        total += odds[r]
    for f in range(n):
        gradient[f] = splat(0)
    for r in range(size):
        dloss = weight * (odds[r] / total - (r == 0))
        contest.dlosses[r] += dloss
        for f in range(n):
            gradient[f] += splat(dloss) * sums[r * n + f]
            gradients[r * n + f] += splat(dloss) * query[f]
    return weight * (shortfall + logf(total))


cdef vectorized_void learn_draw(const Table* table, const Matrix* queries, const Matrix* items,
                                const int64_t* asking, const int32_t* chosen, const double* weights,
                                Py_ssize_t n_rows, const float* log_chances, Contest* contest,
                                Lanes* query, double* loss) noexcept nogil:
    """Some rows against the negatives in `contest.items`. `query` has room for two vectors."""
    cdef Py_ssize_t r, i, n = table.n_lanes
    for r in range(1, contest.size):
        prefetch_id(table, items, contest.items[r])
    for i in range(n_rows):
        prefetch_id(table, items, chosen[i])
        prefetch_id(table, queries, asking[i])
    for r in range(1, contest.size):
        enter(table, items, log_chances, contest, r)
    for i in range(n_rows):
        contest.items[0] = chosen[i]
        enter(table, items, log_chances, contest, 0)
        add_up(table, queries, asking[i], query)
        loss[0] += compete(contest, n, query, weights[i], query + n)
        leave(table, items, contest, 0, weights[i])
        step(table, queries, asking[i], 0, query + n, weights[i])
    for r in range(1, contest.size):
        leave(table, items, contest, r, 0)


cdef Matrix matrix_of(const int64_t[::1] starts, const int32_t[::1] columns,
                      const float[::1] values):
    return Matrix(&starts[0], &columns[0], &values[0])


def learn_interactions(float[:, ::1] entries, queries, items, const int64_t[::1] asking,
                       const int32_t[::1] chosen, const double[::1] weights,
                       const int32_t[::1] pool, const float[::1] log_chances,
                       Py_ssize_t n_negatives, float learning_rate, uint64_t seed):
    """Learn that each query in `asking` took its `chosen` item. Return the summed loss.

    `queries` and `items` are the indptr, indices and data of CSR matrices.
    """
    cdef Py_ssize_t width = entries.shape[1] - sizeof(Feature) // sizeof(float)
    cdef Table table = Table(
        <char*>&entries[0, 0], entries.strides[0], width // N_LANES, learning_rate
    )
    cdef Matrix query_rows = matrix_of(queries[0], queries[1], queries[2])
    cdef Matrix item_rows = matrix_of(items[0], items[1], items[2])
    cdef Py_ssize_t size = n_negatives + 1
    cdef int32_t[::1] slots = np.empty(size, np.int32)
    cdef float[:, ::1] numbers = np.empty((3, size), np.float32)
    cdef float[:, ::1] vectors = aligned_zeros((3, size * width + N_LANES), np.float32)
    cdef Contest contest = Contest(size, &slots[0], &numbers[0, 0], &numbers[1, 0], &numbers[2, 0],
                                   <Lanes*>&vectors[0, 0], <Lanes*>&vectors[1, 0])
    cdef Py_ssize_t per_draw = min(max(n_negatives // NEGATIVES_PER_ROW, 1), MAX_ROWS_PER_DRAW)
    cdef Py_ssize_t r, first = 0
    cdef uint64_t n_pooled = pool.shape[0]
    cdef double loss = 0
    with nogil:
        while first < asking.shape[0]:
            for r in range(1, size):
                seed += 1
                slots[r] = pool[(mix(seed) >> 32) * n_pooled >> 32]
            learn_draw(&table, &query_rows, &item_rows, &asking[first], &chosen[first],
                       &weights[first], min(per_draw, asking.shape[0] - first), &log_chances[0],
                       &contest, <Lanes*>&vectors[2, 0], &loss)
            first += per_draw
    return loss
