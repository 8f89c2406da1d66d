"""One walk of an online FM over some rows.

Each row's entries are found, and fetched from memory, while the row before it is scored.
"""

cimport cython
from libc.math cimport exp, fabs, fabsf, sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._loss.base cimport Loss
from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.rows cimport Row, RowReader, Rows, padded
from sklearn_recsys._core.simd cimport prefetch_far, vectorized_size
from sklearn_recsys._online.progress cimport Monitor, monitor_of, record
from sklearn_recsys.fm._entry cimport (
    ADAGRAD,
    FTRL,
    SGD,
    Entry,
    Steps,
    Terms,
    prefetch_following,
    step_weight,
)
from sklearn_recsys.fm._interactions cimport Interactions

import numpy as np

# Factors are float32, so squares of these have to stay below 1e38.
cdef double LARGEST_VALUE = 1e30, LARGEST_STEP = 1e12


cdef extern from * nogil:
    bint unlikely(bint condition)  # Cython defines it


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
        entry = terms.entries[j]
        entry.weight, entry.squares = terms.weights[j], terms.squares[j]


def slots_of(Rows rows, const int64_t[::1] order, const int32_t[::1] by_column):
    """The slots of the given rows' non-zeros, end to end, and then a row's length of zeros.

    Where `by_column` is large, this pass spares the learner half its cache misses, and another
    thread can make it.
    """
    cdef RowReader reader = RowReader(rows, order)
    cdef Py_ssize_t _, update, j, n = 0, capacity = order.shape[0] * rows.n_features
    cdef Row row, upcoming
    if rows.is_sparse:
        capacity = 0
        for update in range(order.shape[0]):
            capacity += rows.start_of(order[update] + 1) - rows.start_of(order[update])
    cdef int32_t[::1] slots = np.empty(capacity + rows.longest_row + 1, np.int32)
    with nogil:
        for _ in range(order.shape[0]):
            row = reader.next()[0]
            upcoming = reader.upcoming[0]
            for j in range(row.size):
                prefetch_far(&by_column[upcoming.columns[j]])
                slots[n + j] = by_column[row.columns[j]]
            n += row.size
        for j in range(n, slots.shape[0]):
            slots[j] = 0
    return slots.base


@cython.final
cdef class Learner:
    """What is learned is in `model`, which has a slot for every column of `rows`."""

    cdef uint8_t[::1] table, intercepts
    cdef const int32_t[::1] by_column
    cdef const int32_t* slots  # those of the following row
    cdef int32_t* own_slots  # room for them, if they were not looked up ahead
    cdef Py_ssize_t n_outputs, entry_size, factors_at, n_vectors, n_factors, n_padded
    cdef Steps steps, intercept_steps
    cdef Interactions interactions
    cdef double center, score_unit, gradient_unit, init_scale
    cdef float factor_unit
    cdef bint fit_intercept
    cdef uint64_t seed
    cdef Rows rows
    cdef Terms* terms  # by output
    cdef char* scratch
    cdef double* scores
    cdef Monitor monitor
    cdef int64_t[::1] clock, stamps
    cdef double decay, row_share
    cdef bint ages

    def __init__(self, model, Rows rows):
        settings, dtype = model.settings, model.table.dtype
        self.table = model.table.reshape(-1).view(np.uint8)
        self.intercepts = model.intercepts.view(np.uint8)
        self.by_column, self.seed, self.rows = model.slots, model.seed, rows
        self.n_outputs, self.entry_size = model.objective.n_outputs, dtype.itemsize
        self.factors_at = dtype.fields["factors"][1]
        self.n_vectors, self.n_padded = dtype["factors"].shape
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
        self.make_terms(padded(rows.longest_row + 1, 8))

    cdef make_terms(self, Py_ssize_t capacity):
        cdef Py_ssize_t k, term_bytes = sizeof(double) + 2 * sizeof(Entry*) + 3 * sizeof(float)
        cdef Py_ssize_t n_bytes = capacity * term_bytes
        cdef Terms* terms
        self.terms = <Terms*>allocate(self.n_outputs * sizeof(Terms))
        self.scratch = <char*>allocate(self.n_outputs * n_bytes)
        for k in range(self.n_outputs):
            terms = self.terms + k
            terms.factors_at, terms.entry_size = self.factors_at, self.entry_size
            terms.squares = <double*>(self.scratch + k * n_bytes)
            terms.entries = <Entry**>(terms.squares + capacity)
            terms.following = terms.entries + capacity
            terms.x = <float*>(terms.following + capacity)
            terms.weights = terms.x + capacity
            terms.factor_squares = terms.weights + capacity

    def __dealloc__(self):
        free(self.terms)
        free(self.scratch)
        free(self.own_slots)
        free(self.scores)

    cdef inline Entry* intercept(self, Py_ssize_t output) noexcept nogil:
        return <Entry*>&self.intercepts[output * self.entry_size]

    cdef void start(self, Entry* entry, uint64_t column, uint64_t output) noexcept nogil:
        """Draw a feature's factors from its column alone, so that its arrival time is no matter."""
        cdef float* factors = <float*>(<uint8_t*>entry + self.factors_at)
        cdef uint64_t bits = 0, key = mix(mix(self.seed ^ (column << 32)) ^ output)
        cdef float step = self.init_scale * 1.7320508075688772 / 32768  # uniform, of that deviation
        cdef Py_ssize_t vector, f
        entry.shrink = 1
        for vector in range(self.n_vectors):
            for f in range(self.n_factors):
                if f % 4 == 0:
                    key += 1
                    bits = mix(key)
                factors[vector * self.n_padded + f] = step * (<float><int>(bits & 65535) - 32767.5)
                bits >>= 16

    cdef inline void fade_entry(self, Entry* entry, double share) noexcept nogil:
        cdef Py_ssize_t vector
        entry.z *= share
        entry.squares *= share * share
        for vector in range(self.n_vectors):
            (&entry.factor_squares)[vector] *= share * share

    cdef void fade(self, Py_ssize_t size) noexcept nogil:
        """Let the sums of the row's features fade by the rows since each was last learned."""
        cdef Py_ssize_t j, k, slot
        cdef double share
        for j in range(size):
            slot = self.slots[j]
            share = exp(self.decay * min(self.stamps[slot] - self.clock[0], 0))
            self.stamps[slot] = self.clock[0]
            for k in range(self.n_outputs):
                self.fade_entry(self.terms[k].following[j], share)
        for k in range(self.n_outputs):
            self.fade_entry(self.intercept(k), self.row_share)

    cdef inline void move_on(self, Py_ssize_t size, const Row* following) noexcept nogil:
        """Point `slots` at those of the row that follows one of this size."""
        cdef Py_ssize_t j
        if self.own_slots == NULL:
            self.slots += size
        else:
            for j in range(max(size, following.size)):
                self.own_slots[j] = self.by_column[following.columns[j]]

    cdef inline void look_up(self, Py_ssize_t first, Py_ssize_t last,
                             Py_ssize_t output) noexcept nogil:
        """Find and prefetch some of the following row's entries."""
        cdef Py_ssize_t j, position
        for j in range(first, last):
            position = self.slots[j] * self.n_outputs + output
            self.terms[output].following[j] = <Entry*>&self.table[position * self.entry_size]
            prefetch_following(self.terms + output, j)

    cdef inline bint gather(self, Row row, Py_ssize_t output) noexcept nogil:
        """List the row's terms and score its linear part. Return whether a value is too large."""
        cdef Terms terms = self.terms[output]
        terms.size, terms.entries, terms.following = row.size, terms.following, terms.entries
        self.terms[output] = terms
        cdef uint8_t* table = &self.table[0] + output * self.entry_size
        cdef const int32_t* slots = self.slots
        cdef Py_ssize_t j, stride = self.n_outputs * self.entry_size, tail = row.size & ~7
        cdef Entry* entry
        cdef double x, total = self.intercept(output).weight
        cdef bint is_too_large = False
        for j in range(tail, tail + 8):
            terms.x[j] = terms.weights[j] = terms.squares[j] = terms.factor_squares[j] = 0
        for j in range(row.size):
            terms.following[j] = <Entry*>(table + slots[j] * stride)
            entry = terms.entries[j]
            x = row.values[j] * entry.shrink
            if unlikely(not 0 < fabs(x) <= 1.000001):
                if entry.shrink == 0:
                    self.start(entry, row.columns[j], output)
                entry.shrink = min(entry.shrink, 1 / fabs(row.values[j]))
                is_too_large |= fabs(row.values[j]) > LARGEST_VALUE
                x = row.values[j] * entry.shrink
            total += entry.weight * x
            terms.x[j], terms.weights[j] = x, entry.weight
            terms.squares[j], terms.factor_squares[j] = entry.squares, entry.factor_squares
        self.scores[output] = self.center + self.score_unit * total
        return is_too_large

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
                step_weight(terms.entries[j], dloss * terms.x[j], row_weight, &steps)
        self.interactions.learn(terms, self.factor_unit, output, dloss / self.score_unit,
                                row_weight, &self.steps, &moved)
        return not (
            moved < LARGEST_STEP and fabsf(dloss) * max(steps.rate, 1.0) < LARGEST_STEP
            and row_weight * max(steps.rate * steps.l2, 1.0) < LARGEST_STEP
        )

    cdef vectorized_size learn_next(self, RowReader reader, Loss loss, double target, double weight,
                                    const double* offset,
                                    double largest_score, double* totals) noexcept nogil:
        """Return the number of signs of divergence."""
        cdef const Row* row = reader.next()
        cdef double* gradients = self.scores + self.n_outputs
        cdef double hessian
        cdef Py_ssize_t k, n_faults = 0
        if self.ages:
            self.fade(row.size)
        self.move_on(row.size, reader.following)
        for k in range(reader.following.size if self.ages else 0):
            prefetch_far(&self.stamps[self.slots[k]])
        self.clock[0] += 1
        for k in range(self.n_outputs):
            n_faults += self.gather(row[0], k)
            # `score` prefetches an entry for each term, if there are any factors.
            self.look_up(row.size if self.n_factors else 0, reader.following.size, k)
            self.interactions.score(self.terms + k, self.factor_unit, k, &self.scores[k])
            if offset:
                self.scores[k] += offset[k]
            n_faults += not fabs(self.scores[k]) < largest_score
        cdef double value = loss.row(self.scores, target, gradients, &hessian)
        record(self.monitor, value, weight, target, self.scores, gradients, totals)
        for k in range(self.n_outputs):
            n_faults += self.step(k, weight * gradients[k] / self.gradient_unit, weight)
        return n_faults

    def learn(self, const int64_t[::1] order, const int32_t[::1] slots, Loss loss,
              const double[::1] targets, const double[::1] weights, const double[:, ::1] offset,
              double largest_score, double[::1] totals):
        """Learn each update, and `record` it in `totals`.

        `slots` is None, or comes from `slots_of`. Return False on divergence.
        """
        cdef RowReader reader = RowReader(self.rows, order)
        cdef Py_ssize_t update, k, n_faults = 0
        if slots is None:
            self.own_slots = <int32_t*>allocate(self.rows.longest_row * sizeof(int32_t))
            self.slots = self.own_slots
        else:
            self.slots = &slots[0]
        with nogil:
            self.move_on(0, reader.following)
            for k in range(self.n_outputs):
                self.look_up(0, reader.following.size, k)
            for update in range(order.shape[0]):
                n_faults = self.learn_next(
                    reader, loss, targets[update], weights[update],
                    &offset[update, 0] if offset is not None else <const double*>NULL,
                    largest_score, &totals[0],
                )
                if n_faults:
                    break
        return n_faults == 0
