"""What an online FM keeps for one feature and output, and how a gradient changes it."""

from libc.math cimport copysign, fabs, sqrt, sqrtf
from libc.stdint cimport int32_t

from sklearn_recsys._core.simd cimport prefetch_far
from sklearn_recsys.fm._lookup cimport LEAD


cdef extern from "lanes.h" nogil:
    ctypedef float Lanes
    enum:
        N_LANES
    Lanes splat(float x)
    float lane_sum(Lanes v)
    Lanes lane_roots(Lanes v)
    void transpose(float* to, Py_ssize_t stride, float** rows, Py_ssize_t first, int n_columns)


cdef struct Entry:  # as `entry_dtype` in _online_model.py; the factors follow it
    double z
    double squares
    float weight
    float shrink  # 1 / the largest size of x, at most 1; 0 until the feature is first learned
    int32_t field
    float factor_squares  # the first of as many as there are vectors of factors


cdef struct Terms:
    # The non-zeros of the current row, for one output. The arrays from `squares` on are copies from
    # their entries. Side by side, and with x zero up to a multiple of 8, the steps vectorize.
    Py_ssize_t size, entry_size, entry_at, factors_at
    char** slots  # the addresses from a `Lookup`; the two offsets above count from them
    float* x  # shrunk
    double* squares
    float* weights
    float* shrinks
    int32_t* fields
    float* factor_squares


cdef enum:
    LINE = 64
    MOST_PREFETCHED = 2048  # bytes of an entry; the hardware follows a longer one by itself


cdef enum Solver:
    SGD
    ADAGRAD
    FTRL


cdef struct Steps:
    Solver solver
    float rate, beta, l1, l2, factor_l2
    float factor_beta  # 1 for SGD, whose sums stay 0


cdef inline Lanes* factors_of(const Terms* terms, Py_ssize_t j) noexcept nogil:
    return <Lanes*>(terms.slots[j] + terms.factors_at)


cdef inline Entry* entry_of(const Terms* terms, Py_ssize_t j) noexcept nogil:
    return <Entry*>(terms.slots[j] + terms.entry_at)


cdef inline const char* upcoming(const Terms* terms, Py_ssize_t j) noexcept nogil:
    """An entry that will soon be needed. The learner fetches its first two cache lines."""
    return <const char*>entry_of(terms, j + LEAD)


cdef inline Lanes* lanes(const float* first) noexcept nogil:
    return <Lanes*>first


cdef inline void prefetch_rest(const Terms* terms, Py_ssize_t j) noexcept nogil:
    """An upcoming entry at a time. All at once, they would fill the queue of misses and stall."""
    cdef Py_ssize_t offset = 2 * LINE
    while offset < min(terms.entry_size, MOST_PREFETCHED):
        prefetch_far(upcoming(terms, j) + offset)
        offset += LINE


cdef inline void step_weight(Entry* entry, float gradient, float row_weight,
                             const Steps* steps) noexcept nogil:
    cdef double before, after
    if steps.solver == FTRL:
        before = sqrt(entry.squares)
        entry.squares += <double>gradient * gradient
        after = sqrt(entry.squares)
        entry.z += gradient - (after - before) / steps.rate * entry.weight
        entry.weight = -copysign(max(fabs(entry.z) - steps.l1, 0.0), entry.z) / (
            (steps.beta + after) / steps.rate + steps.l2
        )
        return
    gradient += row_weight * steps.l2 * entry.weight
    if steps.solver == ADAGRAD:
        entry.squares += gradient * gradient
        gradient /= steps.beta + sqrtf(<float>entry.squares)
    entry.weight -= steps.rate * gradient


cdef inline float step_factors(Lanes* factors, float* squares, Lanes* gradient, Py_ssize_t n,
                               float row_weight, const Steps* steps) noexcept nogil:
    """Return the squared length of the step.

    A vector has one AdaGrad sum, which halves the state and treats all directions alike.
    """
    cdef Lanes lane_norms = splat(<float>0), penalty = splat(row_weight * steps.factor_l2)
    cdef float norm, rate = steps.rate
    cdef Py_ssize_t c
    for c in range(n):
        gradient[c] = gradient[c] + penalty * factors[c]
        lane_norms = lane_norms + gradient[c] * gradient[c]
    norm = lane_sum(lane_norms)
    if steps.solver != SGD:
        squares[0] += norm
    rate /= steps.factor_beta + sqrtf(squares[0])
    for c in range(n):
        factors[c] = factors[c] - splat(rate) * gradient[c]
    return rate * rate * norm
