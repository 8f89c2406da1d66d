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
from sklearn_recsys._core.simd cimport prefetch, prefetch_stream, vectorized_size, vectorized_void
from sklearn_recsys._online.progress cimport Monitor, monitor_of, record
from sklearn_recsys.linear._backup cimport Backup
from sklearn_recsys.linear._fused cimport (
    CAN_FUSE, FUSED_FOBOS, FUSED_FTRL, FUSED_RDA, NOT_FUSED, FusedRow, Fusion, fused_learn,
    fused_score,
)
from sklearn_recsys.linear._rule cimport Clock, Rule

import numpy as np

from ._fobos_rule import AdaptiveFOBOS
from ._ftrl_rule import FTRL
from ._rda_rule import AdaptiveRDA

cdef double LARGEST_GRADIENT = 1e140  # its square can be summed for ever
cdef int32_t[4] ZEROS = [0, 0, 0, 0]
cdef double[4] ONES = [1, 1, 1, 1]

cdef enum:  # the calls of `fetch_portion` for a row
    SCORING_STAGES = 4
    LEARNING_STAGES = 8


cdef struct Shape:
    # Of a feature's entry. It is passed by value, so that the common ones compile as constants.
    Py_ssize_t n_outputs, n_slots


cdef struct Lookahead:
    # The entries of a later row. The processor has only a few cache misses under way at once, and
    # stalls if it is asked for more. So each stage of a row's arithmetic asks for a portion.
    const char* table
    Py_ssize_t n_bytes  # of an entry
    const int32_t* columns
    const int32_t* end
    Py_ssize_t portion


cdef inline void fetch_portion(Lookahead* ahead) noexcept nogil:
    cdef const int32_t* columns = ahead.columns
    cdef Py_ssize_t j, offset, n_bytes = ahead.n_bytes
    cdef Py_ssize_t n = min(ahead.portion, ahead.end - columns)
    ahead.columns += n
    for j in range(n):
        offset = 0
        while n_bytes > 16 and offset < n_bytes - 8:  # a smaller entry never crosses a cache line
            prefetch(ahead.table + columns[j] * n_bytes + offset)
            offset += 64
        prefetch(ahead.table + columns[j] * n_bytes + n_bytes - 8)


cdef inline void gather_four(const double* table, const int32_t* columns, Py_ssize_t stride,
                             double* gathered) noexcept nogil:
    """The loads come first, so that the compiler may join the stores."""
    cdef double a = table[columns[0] * stride], b = table[columns[1] * stride]
    cdef double c = table[columns[2] * stride], d = table[columns[3] * stride]
    gathered[0], gathered[1], gathered[2], gathered[3] = a, b, c, d


cdef inline void gather(Shape shape, const double* table, const Row* row,
                        double* gathered) noexcept nogil:
    cdef Py_ssize_t k, j, slot, pitch = padded(row.size, 4), n = pitch * shape.n_outputs
    cdef Py_ssize_t stride = shape.n_outputs * shape.n_slots
    cdef const int32_t* columns = row.columns
    for k in range(shape.n_outputs):
        for j in range(0, pitch, 4):
            for slot in range(shape.n_slots):
                gather_four(table + k * shape.n_slots + slot, columns + j, stride,
                            gathered + slot * n + k * pitch + j)


cdef inline void store_entry(const double* gathered, Py_ssize_t n, Py_ssize_t n_slots,
                             double* entry) noexcept nogil:
    cdef Py_ssize_t slot
    for slot in range(0, n_slots - 1, 2):  # in pairs, each of which takes one store
        entry[slot], entry[slot + 1] = gathered[slot * n], gathered[(slot + 1) * n]
    if n_slots % 2:
        entry[n_slots - 1] = gathered[(n_slots - 1) * n]


cdef inline void scatter(Shape shape, const double* gathered, const Row* row,
                         double* table) noexcept nogil:
    cdef Py_ssize_t _, i, j, size = row.size, pitch = padded(size, 4), n = pitch * shape.n_outputs
    cdef Py_ssize_t stride = shape.n_outputs * shape.n_slots
    cdef const int32_t* columns = row.columns
    for _ in range(shape.n_outputs):
        for j in range(0, size - 3, 4):
            for i in range(4):
                store_entry(gathered + j + i, n, shape.n_slots, table + columns[j + i] * stride)
        for j in range(size & -4, size):
            store_entry(gathered + j, n, shape.n_slots, table + columns[j] * stride)
        table += shape.n_slots
        gathered += pitch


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
    cdef double* weights
    cdef double* gradients
    cdef double* state

    @staticmethod
    cdef Terms over(double* table, Py_ssize_t n_outputs, Rule rule, Py_ssize_t longest_row):
        cdef Terms terms = Terms.__new__(Terms)
        cdef Py_ssize_t capacity = padded(longest_row, 4) * n_outputs
        terms.rule, terms.table = rule, table
        terms.weights = <double*>allocate(capacity * (2 + rule.n_slots) * sizeof(double))
        terms.gradients = terms.weights + capacity
        terms.state = terms.gradients + capacity
        return terms

    def __dealloc__(self):
        free(self.weights)

    cdef inline void add_scores(self, Shape shape, const Row* row, Lookahead* ahead,
                                const Clock* clock, double* scores) noexcept nogil:
        cdef Py_ssize_t k, pitch = padded(row.size, 4)
        gather(shape, self.table, row, self.state)
        fetch_portion(ahead)
        self.rule.weigh(self.state, pitch * shape.n_outputs, clock, self.weights)
        fetch_portion(ahead)
        for k in range(shape.n_outputs):
            scores[k] += dot(self.weights + k * pitch, row.values, row.size)

    cdef inline Py_ssize_t learn(self, Shape shape, const Row* row, Lookahead* ahead,
                                 const Clock* clock, const double* dloss) noexcept nogil:
        """Update the weights just scored. Return how many gradients are too large to use."""
        cdef Py_ssize_t k, j, size = row.size, pitch = padded(row.size, 4), n_too_large = 0
        cdef const double* values = row.values
        cdef double* gradients
        cdef double score_gradient, limit = LARGEST_GRADIENT
        for k in range(shape.n_outputs):
            gradients, score_gradient = self.gradients + k * pitch, dloss[k]
            for j in range(pitch):
                gradients[j] = score_gradient * values[j]
                n_too_large += (j < size) & (not fabs(gradients[j]) < limit)
        fetch_portion(ahead)
        self.rule.update(self.state, pitch * shape.n_outputs, clock, self.weights, self.gradients)
        fetch_portion(ahead)
        scatter(shape, self.state, row, self.table)
        return n_too_large

    cdef inline FusedRow fused(self, const Row* row, const Row* ahead,
                               const Clock* clock) noexcept nogil:
        return FusedRow(
            self.rule.learning_rate, self.rule.inverse_rate, self.rule.beta, self.rule.l1,
            self.rule.l2, clock.n_rows, self.table, self.weights, row.size, ahead.size,
            row.columns, ahead.columns, row.values,
        )

    cdef inline void add_constants(self, Shape shape, const Clock* clock,
                                   double* scores) noexcept nogil:
        """As `add_scores`, for what the intercept sees: a single 1."""
        cdef Py_ssize_t k, slot
        for k in range(shape.n_outputs):
            for slot in range(shape.n_slots):
                self.state[slot * shape.n_outputs + k] = self.table[k * shape.n_slots + slot]
        self.rule.weigh(self.state, shape.n_outputs, clock, self.weights)
        for k in range(shape.n_outputs):
            scores[k] += self.weights[k]

    cdef inline Py_ssize_t learn_constants(self, Shape shape, const Clock* clock,
                                           const double* dloss) noexcept nogil:
        cdef Py_ssize_t k, n_too_large = 0
        self.rule.update(self.state, shape.n_outputs, clock, self.weights, dloss)
        for k in range(shape.n_outputs):
            n_too_large += not fabs(dloss[k]) < LARGEST_GRADIENT
            store_entry(self.state + k, shape.n_outputs, shape.n_slots,
                        self.table + k * shape.n_slots)
        return n_too_large


cdef Fusion fusion_of(Rule rule):
    if type(rule) is AdaptiveFOBOS:
        return FUSED_FOBOS if rule.l1 == rule.l2 == 0 else NOT_FUSED
    return {FTRL: FUSED_FTRL, AdaptiveRDA: FUSED_RDA}.get(type(rule), NOT_FUSED)


cdef struct Update:
    double target, weight
    const double* offset  # or NULL
    double largest_score
    double* scores  # with room for their gradients
    double* totals


@cython.final
cdef class Walk:
    """One walk over some rows. It holds scratch space only: what is learned is in `model`."""

    cdef object model
    cdef RowReader reader
    cdef Py_ssize_t n_updates
    cdef Shape shape
    cdef Fusion fusion
    cdef bint is_sparse, fit_intercept
    cdef Terms features, intercept
    cdef Clock* clock
    cdef double center
    cdef Loss loss
    cdef Monitor monitor
    cdef Backup backup

    def __init__(self, model, Rows rows, const int64_t[::1] order):
        cdef double[::1] clock = model.clock
        cdef double[:, :, ::1] table = model.table
        cdef Py_ssize_t n_outputs = table.shape[1]
        self.model = model
        self.clock = <Clock*>&clock[0]
        self.center = model.units.center
        self.n_updates, self.shape = order.shape[0], Shape(n_outputs, table.shape[2])
        self.is_sparse, self.fit_intercept = rows.is_sparse, model.fit_intercept
        self.features = Terms.over(&table[0, 0, 0], n_outputs, model.rule, rows.longest_row)
        self.intercept = Terms.over(
            &table[rows.n_features, 0, 0], n_outputs, model.intercept_rule, 1
        )
        self.reader = RowReader(rows, order)
        can_fuse = CAN_FUSE and rows.is_sparse and n_outputs == 1
        self.fusion = fusion_of(model.rule) if can_fuse else NOT_FUSED

    cdef inline Lookahead look_ahead(self, Shape shape, Py_ssize_t n_stages) noexcept nogil:
        cdef const Row* row = self.reader.upcoming
        cdef Py_ssize_t size = row.size if self.is_sparse else 0
        return Lookahead(
            <const char*>self.features.table,
            shape.n_outputs * shape.n_slots * sizeof(double),
            row.columns,
            row.columns + size,
            (size + n_stages - 1) // n_stages,
        )

    cdef inline void score_row(self, Shape shape, const Row* row, Lookahead* ahead,
                               double* scores) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(shape.n_outputs):
            scores[k] = self.center
        fetch_portion(ahead)
        if self.fit_intercept:
            self.intercept.add_constants(shape, self.clock, scores)
        self.features.add_scores(shape, row, ahead, self.clock, scores)
        fetch_portion(ahead)

    cdef inline void score_as(self, Shape shape, double* scores) noexcept nogil:
        cdef const Row* row = self.reader.next()
        cdef Lookahead ahead = self.look_ahead(shape, SCORING_STAGES)
        self.score_row(shape, row, &ahead, scores)

    cdef inline Py_ssize_t judge(self, Shape shape, const Row* row, Update* update) noexcept nogil:
        """Go from the scores to their gradients, and count the signs of divergence."""
        cdef double* scores = update.scores
        cdef double* dloss = scores + shape.n_outputs
        cdef double hessian
        cdef Py_ssize_t k, n_faults = 0
        for k in range(shape.n_outputs if update.offset else 0):
            scores[k] += update.offset[k]
        cdef double value = self.loss.row(scores, update.target, dloss, &hessian)
        if self.backup is not None:
            self.backup.save(row)
        record(self.monitor, value, update.weight, update.target, scores, dloss, update.totals)
        for k in range(shape.n_outputs):
            n_faults += not fabs(scores[k]) < update.largest_score
            dloss[k] *= update.weight
        return n_faults

    cdef inline Py_ssize_t learn_as(self, Shape shape, Update* update) noexcept nogil:
        """Return the number of signs of divergence."""
        cdef const Row* row = self.reader.next()
        cdef Lookahead ahead = self.look_ahead(shape, LEARNING_STAGES)
        cdef const double* dloss = update.scores + shape.n_outputs
        self.score_row(shape, row, &ahead, update.scores)
        cdef Py_ssize_t n_faults = self.judge(shape, row, update)
        fetch_portion(&ahead)
        n_faults += self.features.learn(shape, row, &ahead, self.clock, dloss)
        fetch_portion(&ahead)
        if self.fit_intercept:
            n_faults += self.intercept.learn_constants(shape, self.clock, dloss)
        self.features.rule.tick(self.clock)
        return n_faults

    cdef inline Py_ssize_t learn_fused(self, Fusion fusion, Shape shape,
                                       Update* update) noexcept nogil:
        cdef const Row* row = self.reader.next()
        cdef FusedRow fused = self.features.fused(row, self.reader.upcoming, self.clock)
        cdef Row one = Row(1, &ZEROS[0], &ONES[0])  # what the intercept sees
        cdef FusedRow constant = self.intercept.fused(&one, &one, self.clock)
        cdef double score = fused_score(fusion, fused)
        update.scores[0] = self.center
        if self.fit_intercept:
            update.scores[0] += fused_score(fusion, constant)
        update.scores[0] += score
        cdef Py_ssize_t n_faults = self.judge(shape, row, update)
        n_faults += fused_learn(fusion, fused, update.scores[1], LARGEST_GRADIENT)
        if self.fit_intercept:
            n_faults += fused_learn(fusion, constant, update.scores[1], LARGEST_GRADIENT)
        self.features.rule.tick(self.clock)
        return n_faults

    cdef vectorized_void score_next(self, double* scores) noexcept nogil:
        if self.shape.n_outputs == 1 and self.shape.n_slots == 2:
            self.score_as(Shape(1, 2), scores)
        elif self.shape.n_slots == 2:
            self.score_as(Shape(self.shape.n_outputs, 2), scores)
        else:
            self.score_as(self.shape, scores)

    cdef vectorized_size learn_next(self, Update* update) noexcept nogil:
        if self.fusion == FUSED_FTRL:
            return self.learn_fused(FUSED_FTRL, Shape(1, 2), update)
        if self.fusion == FUSED_RDA:
            return self.learn_fused(FUSED_RDA, Shape(1, 2), update)
        if self.fusion == FUSED_FOBOS:
            return self.learn_fused(FUSED_FOBOS, Shape(1, 3), update)
        if self.shape.n_outputs == 1 and self.shape.n_slots == 2:
            return self.learn_as(Shape(1, 2), update)
        if self.shape.n_outputs == 1 and self.shape.n_slots == 3:
            return self.learn_as(Shape(1, 3), update)
        if self.shape.n_slots == 2:
            return self.learn_as(Shape(self.shape.n_outputs, 2), update)
        return self.learn_as(self.shape, update)

    def score(self, double[:, ::1] scores):
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.n_updates):
                self.score_next(&scores[i, 0])

    def learn(self, Loss loss, const double[::1] targets, const double[::1] weights,
              const double[:, ::1] offset, double largest_score, double[::1] totals,
              Backup backup):
        """Learn each update, and `record` it in `totals`.

        `targets` and `weights` have an entry per update. Return False on divergence.
        """
        self.loss, self.monitor, self.backup = loss, monitor_of(self.model), backup
        cdef double* scores = <double*>allocate(2 * self.shape.n_outputs * sizeof(double))
        cdef Update update = Update(0, 0, NULL, largest_score, scores, &totals[0])
        cdef Py_ssize_t i, n_faults = 0
        with nogil:
            for i in range(self.n_updates):
                update.target, update.weight = targets[i], weights[i]
                prefetch_stream(&targets[i])
                prefetch_stream(&weights[i])
                if offset is not None:
                    update.offset = &offset[i, 0]
                n_faults = self.learn_next(&update)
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
