"""The loops of a linear model: gather a row's state, hand it to a rule, and write it back.

The state is a table of shape (n_features + 1, n_outputs, n_slots), so that all that belongs to a
feature shares a cache line. The last entry is the intercept, which has an unpenalized rule.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.losses cimport Loss
from sklearn_recsys._core.rows cimport Row, RowReader, Rows, prefetch_entries_of
from sklearn_recsys._core.simd cimport vectorized_size, vectorized_void
from sklearn_recsys.linear._rule cimport Clock, Rule

import numpy as np

cdef double LARGEST_GRADIENT = 1e140  # its square can be summed for ever


cdef inline void copy_slots(double* table, double* gathered, const Row* row, Py_ssize_t n_outputs,
                            Py_ssize_t n_slots, bint to_table) noexcept nogil:
    cdef Py_ssize_t k, j, slot, size = row.size, n = size * n_outputs
    cdef const int32_t* columns = row.columns
    cdef double* entry
    for k in range(n_outputs):
        for j in range(size):
            entry = table + (columns[j] * n_outputs + k) * n_slots
            for slot in range(n_slots):
                if to_table:
                    entry[slot] = gathered[slot * n + k * size + j]
                else:
                    gathered[slot * n + k * size + j] = entry[slot]


cdef inline void transfer(double* table, double* gathered, const Row* row, Py_ssize_t n_outputs,
                          Py_ssize_t n_slots, bint to_table) noexcept nogil:
    # Constants let the compiler unroll the common cases.
    if n_slots == 2 and n_outputs == 1:
        copy_slots(table, gathered, row, 1, 2, to_table)
    elif n_slots == 2:
        copy_slots(table, gathered, row, n_outputs, 2, to_table)
    elif n_slots == 3:
        copy_slots(table, gathered, row, n_outputs, 3, to_table)
    else:
        copy_slots(table, gathered, row, n_outputs, n_slots, to_table)


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    """Four running sums, because the compiler may not reorder one."""
    cdef double s0 = 0, s1 = 0, s2 = 0, s3 = 0
    cdef Py_ssize_t j = 0
    while j + 4 <= n:
        s0 += a[j] * b[j]
        s1 += a[j + 1] * b[j + 1]
        s2 += a[j + 2] * b[j + 2]
        s3 += a[j + 3] * b[j + 3]
        j += 4
    while j < n:
        s0 += a[j] * b[j]
        j += 1
    return (s0 + s1) + (s2 + s3)


@cython.final
cdef class Terms:
    """The weights that one row touches under one rule, with room to work on them."""

    cdef Rule rule
    cdef double* table
    cdef Py_ssize_t n_outputs
    cdef double* weights
    cdef double* gradients
    cdef double* state

    @staticmethod
    cdef Terms over(double* table, Py_ssize_t n_outputs, Rule rule, Py_ssize_t longest_row):
        cdef Terms terms = Terms.__new__(Terms)
        cdef Py_ssize_t capacity = longest_row * n_outputs
        terms.rule, terms.table, terms.n_outputs = rule, table, n_outputs
        terms.weights = <double*>allocate(capacity * (2 + rule.n_slots) * sizeof(double))
        terms.gradients = terms.weights + capacity
        terms.state = terms.gradients + capacity
        return terms

    def __dealloc__(self):
        free(self.weights)

    cdef vectorized_void add_scores(self, const Row* row, const Clock* clock,
                                    double* scores) noexcept nogil:
        cdef Py_ssize_t k
        transfer(self.table, self.state, row, self.n_outputs, self.rule.n_slots, False)
        self.rule.weigh(self.state, row.size * self.n_outputs, clock, self.weights)
        for k in range(self.n_outputs):
            scores[k] += dot(self.weights + k * row.size, row.values, row.size)

    cdef vectorized_size learn(self, const Row* row, const Clock* clock,
                               const double* slopes) noexcept nogil:
        """Update the weights just scored. Return how many gradients are too large to use."""
        cdef Py_ssize_t k, j, size = row.size, n_too_large = 0
        cdef const double* values = row.values
        cdef double* gradients
        cdef double slope, limit = LARGEST_GRADIENT
        for k in range(self.n_outputs):
            gradients, slope = self.gradients + k * size, slopes[k]
            for j in range(size):
                gradients[j] = slope * values[j]
                n_too_large += not fabs(gradients[j]) < limit
        self.rule.update(self.state, size * self.n_outputs, clock, self.weights, self.gradients)
        transfer(self.table, self.state, row, self.n_outputs, self.rule.n_slots, True)
        return n_too_large


@cython.final
cdef class Pass:
    """One walk over some rows. It holds scratch space only: what is learned is in `model`."""

    cdef object model
    cdef RowReader reader
    cdef Py_ssize_t n_visits, n_outputs, stride
    cdef Terms features, intercept
    cdef Clock* clock
    cdef double offset, one
    cdef int32_t zero
    cdef Row constant

    def __init__(self, model, Rows rows, const int64_t[::1] order):
        cdef double[::1] clock = model.clock
        cdef double[:, :, ::1] table = model.table
        self.model = model
        self.clock = <Clock*>&clock[0]
        self.offset = model.units.offset
        self.n_visits, self.n_outputs = order.shape[0], table.shape[1]
        self.stride = table.strides[0] if rows.is_sparse else 0
        self.features = Terms.over(&table[0, 0, 0], self.n_outputs, model.rule, rows.longest_row)
        self.intercept = Terms.over(
            &table[rows.n_features, 0, 0], self.n_outputs, model.intercept_rule, 1
        )
        self.reader = RowReader(rows, order)
        self.one = 1
        self.constant = Row(1 if model.fit_intercept else 0, &self.zero, &self.one)

    cdef inline void prefetch_third(self, Py_ssize_t part) noexcept nogil:
        """Asked for all at once, a row's entries would fill the queue of cache misses and stall."""
        cdef const Row* row = self.reader.upcoming
        if self.stride:
            prefetch_entries_of(row, row.size * part // 3, row.size * (part + 1) // 3,
                                self.features.table, self.stride)

    cdef inline Row* score_next(self, double* scores) noexcept nogil:
        cdef Row* row = self.reader.next()
        cdef Py_ssize_t k
        for k in range(self.n_outputs):
            scores[k] = self.offset
        self.prefetch_third(0)
        self.intercept.add_scores(&self.constant, self.clock, scores)
        self.features.add_scores(row, self.clock, scores)
        self.prefetch_third(1)
        return row

    def score(self, double[:, ::1] scores):
        cdef Py_ssize_t visit
        with nogil:
            for visit in range(self.n_visits):
                self.score_next(&scores[visit, 0])
                self.prefetch_third(2)

    def learn(self, Loss loss, const double[::1] targets, const double[::1] weights,
              double largest_score, double[::1] totals):
        """Learn each visit, and add its weighted loss and its weight to `totals`.

        `targets` and `weights` have an entry per visit. Return False on divergence.
        """
        cdef double* scores = <double*>allocate(2 * self.n_outputs * sizeof(double))
        cdef double* slopes = scores + self.n_outputs
        cdef Py_ssize_t visit, k, n_faults = 0
        cdef Row* row
        with nogil:
            for visit in range(self.n_visits):
                row = self.score_next(scores)
                totals[0] += weights[visit] * loss.evaluate(scores, targets[visit], slopes)
                totals[1] += weights[visit]
                for k in range(self.n_outputs):
                    n_faults += not fabs(scores[k]) < largest_score
                    slopes[k] *= weights[visit]
                self.prefetch_third(2)
                n_faults += self.intercept.learn(&self.constant, self.clock, slopes)
                n_faults += self.features.learn(row, self.clock, slopes)
                self.features.rule.tick(self.clock)
                if n_faults:
                    break
        free(scores)
        return n_faults == 0


def current_weights(Rule rule, const double[:, ::1] state, const double[::1] clock):
    """The weights of `state`, which has shape (n_slots, n)."""
    result = np.empty(state.shape[1])
    cdef double[::1] weights = result
    rule.weigh(&state[0, 0], state.shape[1], <const Clock*>&clock[0], &weights[0])
    return result
