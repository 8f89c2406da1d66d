"""One walk of an online FM over some rows."""

cimport cython
from libc.math cimport fabs, fabsf, sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.losses cimport Loss
from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.rows cimport Row, RowReader, Rows
from sklearn_recsys._core.simd cimport prefetch_far, vectorized_void
from sklearn_recsys.fm._entry cimport ADAGRAD, FTRL, SGD, Entry, Lanes, Steps, Term, step_weight
from sklearn_recsys.fm._interactions cimport Interactions

import numpy as np

# Factors are float32, so squares of these have to stay below 1e38.
cdef double LARGEST_VALUE = 1e30, LARGEST_STEP = 1e12


cdef vectorized_void step_adagrad_weights(const Term* terms, Py_ssize_t n, float slope,
                                          float penalty, Steps steps) noexcept nogil:
    """`step_weight` in stages, so that roots and divisions vectorize."""
    cdef float[64] gradients
    cdef float[64] squares
    cdef Py_ssize_t j, size
    while n:
        size = min(n, 64)
        for j in range(size):
            gradients[j] = slope * terms[j].x + penalty * terms[j].entry.weight
            terms[j].entry.squares += gradients[j] * gradients[j]
            squares[j] = terms[j].entry.squares
        for j in range(size):
            gradients[j] /= steps.beta + sqrtf(squares[j])
        for j in range(size):
            terms[j].entry.weight -= steps.rate * gradients[j]
        terms += size
        n -= size


@cython.final
cdef class Learner:
    """What is learned is in `model`, whose table has room for every column of `rows`."""

    cdef uint8_t[::1] table, intercepts
    cdef int32_t[::1] slots
    cdef readonly Py_ssize_t n_slots
    cdef Py_ssize_t n_outputs, entry_size, factors_at, n_vectors, n_factors, n_padded, capacity
    cdef Steps steps, intercept_steps
    cdef Interactions interactions
    cdef double offset, score_unit, slope_unit, init_scale
    cdef float factor_unit
    cdef bint fit_intercept
    cdef uint64_t seed
    cdef Rows rows
    cdef Term* terms
    cdef double* scores

    def __init__(self, model, Rows rows):
        settings, dtype = model.settings, model.table.dtype
        self.table = model.table.reshape(-1).view(np.uint8)
        self.intercepts = model.intercepts.view(np.uint8)
        self.slots, self.seed, self.rows = model.slots, model.seed, rows
        self.n_slots = model.n_slots
        self.n_outputs, self.entry_size = model.objective.n_outputs, dtype.itemsize
        self.factors_at = dtype.fields["factors"][1]
        self.n_vectors, self.n_padded = dtype["factors"].shape
        self.n_factors, self.fit_intercept = settings["n_factors"], settings["fit_intercept"]
        self.offset, self.score_unit, self.slope_unit = model.units
        self.factor_unit = model.factor_unit
        rate, beta, l1, l2, factor_beta, factor_l2, self.init_scale = model.steps
        solver = {"sgd": SGD, "adagrad": ADAGRAD, "ftrl": FTRL}[settings["solver"]]
        factor_beta = 1 if solver == SGD else factor_beta
        self.steps = Steps(solver, rate, beta, l1, l2, factor_l2, factor_beta)
        self.intercept_steps = Steps(solver, rate, beta, 0, 0, 0, 0)
        self.interactions = model.new_interactions()
        self.capacity = rows.longest_row
        self.terms = <Term*>allocate(self.n_outputs * self.capacity * sizeof(Term))
        self.scores = <double*>allocate(2 * self.n_outputs * sizeof(double))

    def __dealloc__(self):
        free(self.terms)
        free(self.scores)

    cdef inline uint8_t* entries_of(self, int32_t column) noexcept nogil:
        """Slots go out in order of arrival, which puts the common features on few memory pages."""
        if self.slots[column] == 0:
            self.slots[column] = self.n_slots
            self.n_slots += 1
        return &self.table[0] + self.slots[column] * self.n_outputs * self.entry_size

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

    cdef inline void prefetch_entries(self, const Row* row, Py_ssize_t part) noexcept nogil:
        """Asked for all at once, a row's entries would fill the queue of cache misses and stall."""
        cdef const uint8_t* entries
        cdef Py_ssize_t j, offset, last = min(self.n_outputs * self.entry_size, 512) - 1
        for j in range(row.size * part // 3, row.size * (part + 1) // 3):
            entries, offset = self.entries_of(row.columns[j]), last
            prefetch_far(entries)
            while offset >= 64:
                prefetch_far(entries + offset)
                offset -= 64

    cdef inline bint gather(self, const Row* row, const Row* upcoming,
                            Py_ssize_t output) noexcept nogil:
        """List the row's terms and score its linear part. Return whether a value is too large."""
        cdef Term* terms = self.terms + output * self.capacity
        cdef uint8_t* table = &self.table[0] + output * self.entry_size
        cdef const int32_t* slots = &self.slots[0]
        cdef const int32_t* columns = row.columns
        cdef Py_ssize_t j, stride = self.n_outputs * self.entry_size, factors_at = self.factors_at
        cdef Py_ssize_t n_upcoming = upcoming.size
        cdef Entry* entry
        cdef double x, total = self.intercept(output).weight
        cdef bint is_too_large = False
        for j in range(row.size):
            if j < n_upcoming:
                prefetch_far(slots + upcoming.columns[j])
            entry = <Entry*>(table + slots[columns[j]] * stride)
            x = row.values[j] * entry.shrink
            if not 0 < fabs(x) <= 1.000001:
                if entry.shrink == 0:
                    self.start(entry, columns[j], output)
                entry.shrink = min(entry.shrink, 1 / fabs(row.values[j]))
                is_too_large |= fabs(row.values[j]) > LARGEST_VALUE
                x = row.values[j] * entry.shrink
            terms[j] = Term(entry, <Lanes*>(<uint8_t*>entry + factors_at), x)
            total += entry.weight * x
        self.scores[output] = self.offset + self.score_unit * total
        return is_too_large

    cdef inline bint step(self, Py_ssize_t n, const Row* following, Py_ssize_t output, float slope,
                          float row_weight) noexcept nogil:
        """Return whether a step was too large."""
        cdef const Term* terms = self.terms + output * self.capacity
        cdef Steps steps = self.steps
        cdef float moved = 0
        cdef Py_ssize_t j
        if self.fit_intercept:
            step_weight(self.intercept(output), slope, row_weight, &self.intercept_steps)
        if steps.solver == ADAGRAD:
            step_adagrad_weights(terms, n, slope, row_weight * steps.l2, steps)
        else:
            for j in range(n):
                step_weight(terms[j].entry, slope * terms[j].x, row_weight, &steps)
        if output == 0:
            self.prefetch_entries(following, 2)
        self.interactions.learn(terms, n, self.factor_unit, output, slope / self.score_unit,
                                row_weight, &self.steps, &moved)
        return not (
            moved < LARGEST_STEP and fabsf(slope) * max(steps.rate, 1.0) < LARGEST_STEP
            and row_weight * max(steps.rate * steps.l2, 1.0) < LARGEST_STEP
        )

    def learn(self, const int64_t[::1] order, Loss loss, const double[::1] targets,
              const double[::1] weights, double largest_score, double[::1] totals):
        """Learn each visit, and add its weighted loss and its weight to `totals`.

        Return False on divergence.
        """
        cdef RowReader reader = RowReader(self.rows, order)
        cdef double* slopes = self.scores + self.n_outputs
        cdef Py_ssize_t visit, k
        cdef bint failed = False
        cdef Row* row
        with nogil:
            for visit in range(order.shape[0]):
                row = reader.next()
                for k in range(0 if visit else row.size):  # later rows get theirs when prefetched
                    self.entries_of(row.columns[k])
                self.prefetch_entries(reader.following, 0)
                for k in range(self.n_outputs):
                    failed |= self.gather(row, reader.upcoming, k)
                    self.interactions.score(self.terms + k * self.capacity, row.size,
                                            self.factor_unit, k, &self.scores[k])
                    failed |= not fabs(self.scores[k]) < largest_score
                self.prefetch_entries(reader.following, 1)
                totals[0] += weights[visit] * loss.evaluate(self.scores, targets[visit], slopes)
                totals[1] += weights[visit]
                for k in range(self.n_outputs):
                    failed |= self.step(
                        row.size, reader.following, k,
                        weights[visit] * slopes[k] / self.slope_unit, weights[visit],
                    )
                if failed:
                    break
        return not failed
