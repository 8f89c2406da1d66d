"""The loops of a linear model: gather a row's state, hand it to a rule, and write it back.

The state is a table of shape (n_features + 1, n_outputs, n_slots), so that all that belongs to a
feature shares a cache line. The last entry is the intercept, which has an unpenalized rule.

A row is gathered up to a multiple of four, which spares a rule's loops their slow ends. What the
extra places hold is never scored or written back.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._loss.base cimport Loss
from sklearn_recsys._core.rows cimport Row, RowReader, Rows, padded
from sklearn_recsys._core.simd cimport prefetch_far, vectorized_size, vectorized_void
from sklearn_recsys._online.progress cimport Monitor, monitor_of, record
from sklearn_recsys.linear._rule cimport Clock, Rule

import numpy as np

cdef double LARGEST_GRADIENT = 1e140  # its square can be summed for ever
cdef int32_t[4] ZEROS = [0, 0, 0, 0]
cdef double[4] ONES = [1, 1, 1, 1]
cdef Row CONSTANT = Row(1, &ZEROS[0], &ONES[0])  # what the intercept sees


cdef inline void prefetch_slots(const double* entry, Py_ssize_t n_slots) noexcept nogil:
    prefetch_far(entry)
    if n_slots > 2:  # fewer never cross a cache line
        prefetch_far(entry + n_slots - 1)


cdef inline void gather_four(const double* table, const int32_t* columns, Py_ssize_t stride,
                             double* gathered) noexcept nogil:
    """The loads come first, so that the compiler may join the stores."""
    cdef double a = table[columns[0] * stride], b = table[columns[1] * stride]
    cdef double c = table[columns[2] * stride], d = table[columns[3] * stride]
    gathered[0], gathered[1], gathered[2], gathered[3] = a, b, c, d


cdef inline void copy_slots(double* table, double* gathered, const Row* row, const Row* upcoming,
                            Py_ssize_t n_outputs, Py_ssize_t n_slots, bint to_table) noexcept nogil:
    """It prefetches the entries of `upcoming`, if given, one for each that it copies. Asked for
    all at once, they would fill the queue of cache misses and stall.
    """
    cdef Py_ssize_t _, i, j, slot, size = row.size, pitch = padded(size, 4), n = pitch * n_outputs
    cdef Py_ssize_t stride = n_outputs * n_slots
    cdef const int32_t* columns = row.columns
    cdef const int32_t* ahead = upcoming.columns if upcoming else NULL
    cdef double* entry
    for _ in range(n_outputs):
        if to_table:
            for j in range(size):
                if upcoming:
                    prefetch_slots(table + ahead[j] * stride, n_slots)
                entry = table + columns[j] * stride
                for slot in range(n_slots):
                    entry[slot] = gathered[slot * n + j]
        else:
            for j in range(0, pitch, 4):
                for i in range(4 if upcoming else 0):
                    prefetch_slots(table + ahead[j + i] * stride, n_slots)
                for slot in range(n_slots):
                    gather_four(table + slot, columns + j, stride, gathered + slot * n + j)
        for j in range(size, upcoming.size if upcoming else 0):
            prefetch_slots(table + ahead[j] * stride, n_slots)
        table += n_slots
        gathered += pitch


cdef inline void transfer(double* table, double* gathered, const Row* row, const Row* upcoming,
                          Py_ssize_t n_outputs, Py_ssize_t n_slots, bint to_table) noexcept nogil:
    # Constants let the compiler unroll the common cases.
    if n_slots == 2 and n_outputs == 1:
        copy_slots(table, gathered, row, upcoming, 1, 2, to_table)
    elif n_slots == 2:
        copy_slots(table, gathered, row, upcoming, n_outputs, 2, to_table)
    elif n_slots == 3:
        copy_slots(table, gathered, row, upcoming, n_outputs, 3, to_table)
    else:
        copy_slots(table, gathered, row, upcoming, n_outputs, n_slots, to_table)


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
        cdef Py_ssize_t capacity = padded(longest_row, 4) * n_outputs
        terms.rule, terms.table, terms.n_outputs = rule, table, n_outputs
        terms.weights = <double*>allocate(capacity * (2 + rule.n_slots) * sizeof(double))
        terms.gradients = terms.weights + capacity
        terms.state = terms.gradients + capacity
        return terms

    def __dealloc__(self):
        free(self.weights)

    cdef inline void add_scores(self, const Row* row, const Row* upcoming, const Clock* clock,
                                double* scores) noexcept nogil:
        cdef Py_ssize_t k, pitch = padded(row.size, 4)
        transfer(self.table, self.state, row, upcoming, self.n_outputs, self.rule.n_slots, False)
        self.rule.weigh(self.state, pitch * self.n_outputs, clock, self.weights)
        for k in range(self.n_outputs):
            scores[k] += dot(self.weights + k * pitch, row.values, row.size)

    cdef inline Py_ssize_t learn(self, const Row* row, const Row* upcoming, const Clock* clock,
                                 const double* dloss) noexcept nogil:
        """Update the weights just scored. Return how many gradients are too large to use."""
        cdef Py_ssize_t k, j, size = row.size, pitch = padded(row.size, 4), n_too_large = 0
        cdef const double* values = row.values
        cdef double* gradients
        cdef double score_gradient, limit = LARGEST_GRADIENT
        for k in range(self.n_outputs):
            gradients, score_gradient = self.gradients + k * pitch, dloss[k]
            for j in range(pitch):
                gradients[j] = score_gradient * values[j]
                n_too_large += (j < size) & (not fabs(gradients[j]) < limit)
        self.rule.update(self.state, pitch * self.n_outputs, clock, self.weights, self.gradients)
        transfer(self.table, self.state, row, upcoming, self.n_outputs, self.rule.n_slots, True)
        return n_too_large


@cython.final
cdef class Walk:
    """One walk over some rows. It holds scratch space only: what is learned is in `model`."""

    cdef object model
    cdef RowReader reader
    cdef Py_ssize_t n_updates, n_outputs
    cdef bint is_sparse, fit_intercept
    cdef Terms features, intercept
    cdef Clock* clock
    cdef double center
    cdef Monitor monitor

    def __init__(self, model, Rows rows, const int64_t[::1] order):
        cdef double[::1] clock = model.clock
        cdef double[:, :, ::1] table = model.table
        self.model = model
        self.clock = <Clock*>&clock[0]
        self.center = model.units.center
        self.n_updates, self.n_outputs = order.shape[0], table.shape[1]
        self.is_sparse, self.fit_intercept = rows.is_sparse, model.fit_intercept
        self.features = Terms.over(&table[0, 0, 0], self.n_outputs, model.rule, rows.longest_row)
        self.intercept = Terms.over(
            &table[rows.n_features, 0, 0], self.n_outputs, model.intercept_rule, 1
        )
        self.reader = RowReader(rows, order)

    cdef inline const Row* upcoming(self) noexcept nogil:
        return self.reader.upcoming if self.is_sparse else NULL

    cdef inline void score_row(self, const Row* row, const Row* upcoming,
                               double* scores) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.n_outputs):
            scores[k] = self.center
        if self.fit_intercept:
            self.intercept.add_scores(&CONSTANT, NULL, self.clock, scores)
        self.features.add_scores(row, upcoming, self.clock, scores)

    cdef vectorized_void score_next(self, double* scores) noexcept nogil:
        cdef const Row* row = self.reader.next()
        self.score_row(row, self.upcoming(), scores)

    cdef vectorized_size learn_next(self, Loss loss, double target, double weight,
                                    const double* offset,
                                    double largest_score, double* scores,
                                    double* totals) noexcept nogil:
        """Return the number of signs of divergence. `scores` has room for the gradients too."""
        cdef const Row* row = self.reader.next()
        cdef double* dloss = scores + self.n_outputs
        cdef double hessian
        cdef Py_ssize_t k, n_faults = 0
        self.score_row(row, NULL, scores)
        for k in range(self.n_outputs if offset else 0):
            scores[k] += offset[k]
        cdef double value = loss.row(scores, target, dloss, &hessian)
        record(self.monitor, value, weight, target, scores, dloss, totals)
        for k in range(self.n_outputs):
            n_faults += not fabs(scores[k]) < largest_score
            dloss[k] *= weight
        if self.fit_intercept:
            n_faults += self.intercept.learn(&CONSTANT, NULL, self.clock, dloss)
        n_faults += self.features.learn(row, self.upcoming(), self.clock, dloss)
        self.features.rule.tick(self.clock)
        return n_faults

    def score(self, double[:, ::1] scores):
        cdef Py_ssize_t update
        with nogil:
            for update in range(self.n_updates):
                self.score_next(&scores[update, 0])

    def learn(self, Loss loss, const double[::1] targets, const double[::1] weights,
              const double[:, ::1] offset, double largest_score, double[::1] totals):
        """Learn each update, and `record` it in `totals`.

        `targets` and `weights` have an entry per update. Return False on divergence.
        """
        self.monitor = monitor_of(self.model)
        cdef double* scores = <double*>allocate(2 * self.n_outputs * sizeof(double))
        cdef Py_ssize_t update, n_faults = 0
        with nogil:
            for update in range(self.n_updates):
                n_faults = self.learn_next(
                    loss, targets[update], weights[update],
                    &offset[update, 0] if offset is not None else <const double*>NULL,
                    largest_score, scores, &totals[0],
                )
                if n_faults:
                    break
        free(scores)
        return n_faults == 0


def current_weights(Rule rule, double[:, ::1] state, const double[::1] clock):
    """The weights of `state`, which has shape (n_slots, n) and may be written to."""
    result = np.empty(state.shape[1])
    cdef double[::1] weights = result
    rule.weigh(&state[0, 0], state.shape[1], <const Clock*>&clock[0], &weights[0])
    return result
