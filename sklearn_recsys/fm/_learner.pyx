"""One walk of an online FM over some rows."""

cimport cython
from libc.math cimport fabs, fabsf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.losses cimport Loss
from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.rows cimport Row, RowReader, Rows
from sklearn_recsys._core.simd cimport prefetch, prefetch_far
from sklearn_recsys.fm._entry cimport ADAGRAD, FTRL, SGD, Entry, Lanes, Steps, Term, step_weight
from sklearn_recsys.fm._interactions cimport Interactions

import numpy as np

# Factors are float32, so squares of these have to stay below 1e38.
cdef double LARGEST_VALUE = 1e30, LARGEST_STEP = 1e12


@cython.final
cdef class Learner:
    """It holds scratch space only: what is learned is in `model`."""

    cdef uint8_t[::1] table, intercepts
    cdef const int32_t[::1] slots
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
        self.n_outputs, self.entry_size = model.objective.n_outputs, dtype.itemsize
        self.factors_at = dtype.fields["factors"][1]
        self.n_vectors, self.n_padded = dtype["factors"].shape
        self.n_factors, self.fit_intercept = settings["n_factors"], settings["fit_intercept"]
        self.offset, self.score_unit, self.slope_unit = model.units
        self.factor_unit = model.factor_unit
        rate, beta, l1, l2, factor_beta, factor_l2, self.init_scale = model.steps
        solver = {"sgd": SGD, "adagrad": ADAGRAD, "ftrl": FTRL}[settings["solver"]]
        self.steps = Steps(solver, rate, beta, l1, l2, factor_beta, factor_l2)
        self.intercept_steps = Steps(solver, rate, beta, 0, 0, 0, 0)
        self.interactions = model.new_interactions()
        self.capacity = rows.longest_row
        self.terms = <Term*>allocate(self.n_outputs * self.capacity * sizeof(Term))
        self.scores = <double*>allocate(2 * self.n_outputs * sizeof(double))

    def __dealloc__(self):
        free(self.terms)
        free(self.scores)

    cdef inline uint8_t* entries_of(self, int32_t column) noexcept nogil:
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

    cdef inline void prefetch_term(self, RowReader reader, Py_ssize_t j) noexcept nogil:
        """A slot is fetched two rows ahead, and then its entries one row ahead."""
        cdef const uint8_t* entries
        cdef Py_ssize_t offset
        if j < reader.upcoming.size:
            prefetch(&self.slots[reader.upcoming.columns[j]])
        if j < reader.following.size:
            entries = self.entries_of(reader.following.columns[j])
            prefetch_far(entries)
            offset = min(self.n_outputs * self.entry_size, 512) - 1
            while offset >= 64:
                prefetch_far(entries + offset)
                offset -= 64

    cdef inline bint gather(self, RowReader reader, const Row* row,
                            Py_ssize_t output) noexcept nogil:
        """List the row's terms and score its linear part. Return whether a value is too large."""
        cdef Term* terms = self.terms + output * self.capacity
        cdef Entry* entry
        cdef Py_ssize_t j
        cdef double total = self.intercept(output).weight
        cdef bint is_too_large = False
        for j in range(row.size):
            if output == 0:
                self.prefetch_term(reader, j)
            entry = <Entry*>(self.entries_of(row.columns[j]) + output * self.entry_size)
            if entry.shrink == 0:
                self.start(entry, row.columns[j], output)
            if fabs(row.values[j]) * entry.shrink > 1.000001:
                entry.shrink = 1 / fabs(row.values[j])
                is_too_large |= fabs(row.values[j]) > LARGEST_VALUE
            terms[j] = Term(
                entry, <Lanes*>(<uint8_t*>entry + self.factors_at), row.values[j] * entry.shrink
            )
            total += entry.weight * terms[j].x
        self.scores[output] = self.offset + self.score_unit * total
        return is_too_large

    cdef inline bint step(self, Py_ssize_t n, Py_ssize_t output, float slope,
                          float row_weight) noexcept nogil:
        """Return whether a step was too large."""
        cdef const Term* terms = self.terms + output * self.capacity
        cdef Steps steps = self.steps
        cdef float moved = 0
        cdef Py_ssize_t j
        if self.fit_intercept:
            step_weight(self.intercept(output), slope, row_weight, &self.intercept_steps)
        for j in range(n):
            step_weight(terms[j].entry, slope * terms[j].x, row_weight, &steps)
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
                for k in range(self.n_outputs):
                    failed |= self.gather(reader, row, k)
                    self.interactions.score(self.terms + k * self.capacity, row.size,
                                            self.factor_unit, k, &self.scores[k])
                    failed |= not fabs(self.scores[k]) < largest_score
                totals[0] += weights[visit] * loss.evaluate(self.scores, targets[visit], slopes)
                totals[1] += weights[visit]
                for k in range(self.n_outputs):
                    failed |= self.step(
                        row.size, k, weights[visit] * slopes[k] / self.slope_unit, weights[visit]
                    )
                if failed:
                    break
        return not failed
