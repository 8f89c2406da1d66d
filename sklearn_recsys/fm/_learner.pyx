"""One walk of an online FM over some rows.

A `Lookup` has found the rows' entries, so each is fetched from memory well ahead of its use.
"""

cimport cython
from libc.math cimport exp, fabs, fabsf, sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._loss.base cimport Loss
from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.rows cimport padded
from sklearn_recsys._core.simd cimport prefetch_far, prefetch_span, prefetch_stream, vectorized_size
from sklearn_recsys._online.progress cimport Monitor, monitor_of, record
from sklearn_recsys.fm._entry cimport (
    ADAGRAD,
    FTRL,
    LINE,
    N_LANES,
    SGD,
    Entry,
    Lanes,
    Steps,
    Terms,
    entry_of,
    lane_sum,
    lanes,
    splat,
    step_weight,
    transpose,
    upcoming,
)
from sklearn_recsys.fm._interactions cimport Interactions
from sklearn_recsys.fm._lookup cimport LEAD, Lookup

import numpy as np

# Factors are float32, so squares of these have to stay below 1e38.
cdef float LARGEST_VALUE = 1e30, LARGEST_STEP = 1e12

cdef enum:
    WEIGHT_AT = 4  # in an `Entry`, counted in floats


cdef extern from * nogil:
    bint unlikely(bint condition)  # Cython defines it


cdef extern from "subnormals.h" nogil:
    unsigned int flush_subnormals()
    void restore_mode(unsigned int mode)


cdef struct Row:  # of a `Lookup`
    int size
    char** slots
    const float* values
    const int32_t* columns


cdef inline bint is_usual(float x) noexcept nogil:
    """A shrunk value is zero if its feature is new, and above one if it is the largest yet."""
    return (fabsf(x) > 0) & (fabsf(x) <= <float>1.000001)


cdef inline void step_adagrad_weights(Terms terms, float dloss, float penalty,
                                      Steps steps) noexcept nogil:
    """`step_weight` for all terms in stages, so that roots and divisions vectorize."""
    cdef Py_ssize_t j
    cdef float gradient
    cdef Entry* entry
    for j in range(padded(terms.size, 8)):
        gradient = dloss * terms.x[j] + penalty * terms.weights[j]
        terms.squares[j] += gradient * gradient
        gradient /= steps.beta + sqrtf(<float>terms.squares[j])
        terms.weights[j] -= steps.rate * gradient
    for j in range(terms.size):
        entry = entry_of(&terms, j)
        entry.weight, entry.squares = terms.weights[j], terms.squares[j]


@cython.final
cdef class Learner:
    """What is learned is in `model`, which has a slot for every column of the rows."""

    cdef uint8_t[::1] table, intercepts
    cdef Py_ssize_t n_outputs, entry_size, factors_at, n_vectors, n_factors
    cdef Py_ssize_t vector_stride, factor_stride  # in floats
    cdef Steps steps, intercept_steps
    cdef Interactions interactions
    cdef double center, score_unit, gradient_unit, init_scale
    cdef float factor_unit
    cdef bint fit_intercept
    cdef uint64_t seed
    cdef Terms* terms  # by output
    cdef char* scratch
    cdef double* scores
    cdef Monitor monitor
    cdef int64_t[::1] clock, stamps
    cdef double decay, row_share
    cdef bint ages

    def __init__(self, model, Py_ssize_t longest_row):
        settings, dtype = model.settings, model.table.dtype
        self.table = model.table.reshape(-1).view(np.uint8)
        self.intercepts = model.intercepts.view(np.uint8)
        self.seed = model.seed
        self.n_outputs, self.entry_size = model.objective.n_outputs, dtype.itemsize
        self.factors_at = dtype.fields["factors"][1]
        self.n_vectors, n_padded = model.n_vectors, dtype["factors"].shape[1]
        self.vector_stride, self.factor_stride = (1, n_padded) if model.fields else (n_padded, 1)
        self.n_factors, self.fit_intercept = settings["n_factors"], settings["fit_intercept"]
        self.center, self.score_unit, self.gradient_unit = model.units
        self.factor_unit = model.factor_unit
        rate, beta, l1, l2, factor_beta, factor_l2, self.init_scale = model.steps
        solver = {"sgd": SGD, "adagrad": ADAGRAD, "ftrl": FTRL}[settings["solver"]]
        factor_beta = 1 if solver == SGD else factor_beta
        self.steps = Steps(solver, rate, beta, l1, l2, factor_l2, factor_beta)
        self.intercept_steps = Steps(solver, rate, beta, 0, 0, 0, 0)
        self.monitor, self.clock, self.stamps = monitor_of(model), model.clock, model.stamps
        self.ages, self.decay, self.row_share = model.ages, model.decay, exp(-model.decay)
        self.interactions = model.new_interactions()
        self.scores = <double*>allocate(2 * self.n_outputs * sizeof(double))
        self.make_terms(padded(longest_row + 1, 8))

    cdef make_terms(self, Py_ssize_t capacity):
        cdef Py_ssize_t k, term_bytes = sizeof(double) + 5 * sizeof(float)
        cdef Py_ssize_t n_bytes = capacity * term_bytes
        cdef Terms* terms
        self.terms = <Terms*>allocate(self.n_outputs * sizeof(Terms))
        self.scratch = <char*>allocate(self.n_outputs * n_bytes)
        for k in range(self.n_outputs):
            terms = self.terms + k
            terms.entry_size, terms.entry_at = self.entry_size, k * self.entry_size
            terms.factors_at = terms.entry_at + self.factors_at
            terms.squares = <double*>(self.scratch + k * n_bytes)
            terms.x = <float*>(terms.squares + capacity)
            terms.weights = terms.x + capacity  # these four lie as `transpose` writes them
            terms.shrinks = terms.weights + capacity
            terms.fields = <int32_t*>(terms.shrinks + capacity)
            terms.factor_squares = <float*>(terms.fields + capacity)

    def __dealloc__(self):
        free(self.terms)
        free(self.scratch)
        free(self.scores)

    cdef inline Entry* intercept(self, Py_ssize_t output) noexcept nogil:
        return <Entry*>&self.intercepts[output * self.entry_size]

    cdef void start(self, Entry* entry, uint64_t column, uint64_t output) noexcept nogil:
        """Draw a feature's factors from its column alone, so that its arrival time is no matter."""
        cdef float* factors = <float*>(<uint8_t*>entry + self.factors_at)
        cdef uint64_t bits = 0, key = mix(mix(self.seed ^ (column << 32)) ^ output)
        cdef float step = self.init_scale * 1.7320508075688772 / 32768  # uniform, of that deviation
        cdef Py_ssize_t _, f
        entry.shrink = 1
        for _ in range(self.n_vectors):
            for f in range(self.n_factors):
                if f % 4 == 0:
                    key += 1
                    bits = mix(key)
                factors[f * self.factor_stride] = step * (<float><int>(bits & 65535) - 32767.5)
                bits >>= 16
            factors += self.vector_stride

    cdef inline void fade_entry(self, Entry* entry, double share) noexcept nogil:
        cdef Py_ssize_t vector
        entry.z *= share
        entry.squares *= share * share
        for vector in range(self.n_vectors):
            (&entry.factor_squares)[vector] *= share * share

    cdef void fade(self, Row row) noexcept nogil:
        """Let the sums of the row's features fade by the rows since each was last learned."""
        cdef Py_ssize_t j, k, slot, stride = self.n_outputs * self.entry_size
        cdef char* table = <char*>&self.table[0]
        cdef double share
        for j in range(row.size):
            slot = (row.slots[j] - table) // stride
            prefetch_far(&self.stamps[(row.slots[j + LEAD] - table) // stride])
            share = exp(self.decay * min(self.stamps[slot] - self.clock[0], 0))
            self.stamps[slot] = self.clock[0]
            for k in range(self.n_outputs):
                self.fade_entry(<Entry*>(row.slots[j] + k * self.entry_size), share)
        for k in range(self.n_outputs):
            self.fade_entry(self.intercept(k), self.row_share)

    cdef bint admit(self, Row row, Py_ssize_t j, Py_ssize_t output) noexcept nogil:
        """Take in a new feature, or a larger value. Return whether that is too large."""
        cdef Entry* entry = entry_of(self.terms + output, j)
        if entry.shrink == 0:
            self.start(entry, row.columns[j], output)
        entry.shrink = min(entry.shrink, 1 / fabsf(row.values[j]))
        self.terms[output].x[j] = row.values[j] * entry.shrink
        return fabsf(row.values[j]) > LARGEST_VALUE

    cdef inline bint gather(self, Row row, Py_ssize_t output) noexcept nogil:
        """List the row's terms and score its linear part. Return whether a value is too large."""
        self.terms[output].size, self.terms[output].slots = row.size, row.slots
        cdef Terms terms = self.terms[output]
        cdef Py_ssize_t c, j, first, weight_at = terms.entry_at // sizeof(float) + WEIGHT_AT
        cdef Py_ssize_t n_vectors = padded(row.size, 8) // N_LANES
        cdef int i, n_unusual = 0
        cdef float x
        cdef Lanes products = splat(<float>0)
        cdef bint is_too_large = False
        for c in range(n_vectors):
            first = c * N_LANES
            transpose(terms.weights + first, terms.shrinks - terms.weights,
                      <float**>row.slots + first, weight_at, 4)
            for j in range(N_LANES):
                terms.squares[first + j] = entry_of(&terms, first + j).squares
        for i in range(<int>padded(row.size, 8)):
            x = row.values[i] * terms.shrinks[i]
            terms.x[i] = x if i < row.size else 0
            n_unusual += (i < row.size) & ~is_usual(x)
        if n_unusual:
            for j in range(row.size):
                if unlikely(not is_usual(terms.x[j])):
                    is_too_large |= self.admit(row, j, output)
        for c in range(n_vectors):
            products = products + lanes(terms.weights)[c] * lanes(terms.x)[c]
        self.scores[output] = self.center + self.score_unit * (
            <double>self.intercept(output).weight + lane_sum(products)
        )
        return is_too_large

    cdef inline void look_ahead(self, Py_ssize_t output) noexcept nogil:
        """Start to fetch as many later entries as this row has."""
        cdef Terms terms = self.terms[output]
        cdef Py_ssize_t j, second = min(LINE, self.entry_size - 1)
        cdef const char* entry
        for j in range(terms.size):
            entry = upcoming(&terms, j)
            prefetch_far(entry)
            prefetch_far(entry + second)

    cdef inline bint step(self, Py_ssize_t output, float dloss, float row_weight) noexcept nogil:
        """Return whether a step was too large."""
        cdef const Terms* terms = self.terms + output
        cdef Steps steps = self.steps
        cdef float moved = 0
        cdef Py_ssize_t j
        if self.fit_intercept:
            step_weight(self.intercept(output), dloss, row_weight, &self.intercept_steps)
        if steps.solver == ADAGRAD:
            step_adagrad_weights(terms[0], dloss, row_weight * steps.l2, steps)
        else:
            for j in range(terms.size):
                step_weight(entry_of(terms, j), dloss * terms.x[j], row_weight, &steps)
        self.interactions.learn(terms, self.factor_unit, output, dloss / self.score_unit,
                                row_weight, &self.steps, &moved)
        return not (
            moved < LARGEST_STEP and fabsf(dloss) * max(steps.rate, 1.0) < LARGEST_STEP
            and row_weight * max(steps.rate * steps.l2, 1.0) < LARGEST_STEP
        )

    cdef vectorized_size learn_next(self, Row row, Loss loss, double target, double weight,
                                    const double* offset, double largest_score,
                                    double* totals) noexcept nogil:
        """Return the number of signs of divergence."""
        cdef double* gradients = self.scores + self.n_outputs
        cdef double hessian
        cdef Py_ssize_t k, n_faults = 0
        if self.ages:
            self.fade(row)
        self.clock[0] += 1
        for k in range(self.n_outputs):
            n_faults += self.gather(row, k)
            self.interactions.score(self.terms + k, self.factor_unit, k, &self.scores[k])
            if offset:
                self.scores[k] += offset[k]
            n_faults += not fabs(self.scores[k]) < largest_score
        cdef double value = loss.row(self.scores, target, gradients, &hessian)
        record(self.monitor, value, weight, target, self.scores, gradients, totals)
        for k in range(self.n_outputs):
            self.look_ahead(k)  # here, the processor would only wait for the loss
            n_faults += self.step(k, weight * gradients[k] / self.gradient_unit, weight)
        return n_faults

    def learn(self, Lookup lookup, Loss loss, const double[::1] targets, const double[::1] weights,
              const double[:, ::1] offset, double largest_score, double[::1] totals):
        """Learn each update, and `record` it in `totals`. Return False on divergence."""
        cdef Py_ssize_t update, n = 0, n_faults = 0
        cdef Row row
        cdef unsigned int mode
        with nogil:
            mode = flush_subnormals()
            for update in range(targets.shape[0]):
                row.size, row.slots = lookup.sizes[update], lookup.slots + n
                row.values, row.columns = lookup.values + n, lookup.columns + n
                # Another core wrote these, and the hardware would fetch them too late.
                prefetch_span(row.slots + 4 * LEAD, row.size * sizeof(char*))
                prefetch_span(row.values + 4 * LEAD, row.size * sizeof(float))
                prefetch_stream(lookup.sizes + update)
                prefetch_stream(&targets[update])
                prefetch_stream(&weights[update])
                n_faults = self.learn_next(
                    row, loss, targets[update], weights[update],
                    &offset[update, 0] if offset is not None else <const double*>NULL,
                    largest_score, &totals[0],
                )
                if n_faults:
                    break
                n += row.size
            restore_mode(mode)
        return n_faults == 0
