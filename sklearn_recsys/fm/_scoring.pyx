"""The scores of any factorization machine, in double precision."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from sklearn_recsys._core.rows cimport Row, RowReader, Rows
from sklearn_recsys._core.simd cimport prefetch, vectorized_void
from sklearn_recsys._core.types cimport real_t

import numpy as np


cdef vectorized_void add_anova(const real_t* factors, double x, Py_ssize_t n, Py_ssize_t degree,
                               double* sums) noexcept nogil:
    """`sums[t]` totals, for each factor, the products of t + 1 distinct terms."""
    cdef Py_ssize_t t, f
    for t in range(degree - 1, 0, -1):
        for f in range(n):
            sums[t * n + f] += x * factors[f] * sums[(t - 1) * n + f]
    for f in range(n):
        sums[f] += x * factors[f]


cdef vectorized_void add_field_aware(const real_t* factors, Py_ssize_t stride, double x,
                                     Py_ssize_t n, Py_ssize_t field, Py_ssize_t n_fields,
                                     double* pairs, double* sums) noexcept nogil:
    """`sums[f, g]` totals the vectors that the terms of field f hold for field g."""
    cdef Py_ssize_t other, f
    for other in range(n_fields):
        for f in range(n):
            pairs[f] += x * factors[other * stride + f] * sums[(other * n_fields + field) * n + f]
        for f in range(n):
            sums[(field * n_fields + other) * n + f] += x * factors[other * stride + f]


def score_rows(Rows rows, const int64_t[::1] order, const real_t[:, :] weights,
               const real_t[:, :, :, :] factors, fm, double[:, ::1] scores):
    """`fm` is an `FMParameters`. Its `weights` and `factors` select the precision."""
    cdef const int32_t[::1] slots = fm.slots
    cdef const real_t[:] shrinks = fm.shrinks
    cdef const int32_t[:] fields = fm.fields
    cdef const double[::1] intercepts = fm.intercepts
    cdef double weight_unit = fm.weight_unit, factor_unit = fm.factor_unit, x, linear
    cdef Py_ssize_t n = factors.shape[3], n_fields = factors.shape[2], degree = fm.degree
    cdef Py_ssize_t update, k, j, slot, size = n * max(degree, n_fields * n_fields + 1)
    cdef double[::1] buffer = np.empty(size + 1)
    cdef double* sums = &buffer[0]
    cdef bint is_field_aware = fields is not None
    cdef RowReader reader = RowReader(rows, order)
    cdef Row* row
    with nogil:
        for update in range(order.shape[0]):
            row = reader.next()
            for j in range(reader.upcoming.size):
                prefetch(&slots[reader.upcoming.columns[j]])
            for j in range(reader.following.size):
                slot = slots[reader.following.columns[j]]
                prefetch(&weights[slot, 0])
                if n:
                    prefetch(&factors[slot, 0, 0, n - 1])
            for k in range(scores.shape[1]):
                memset(sums, 0, size * sizeof(double))
                linear = 0
                for j in range(row.size):
                    slot = slots[row.columns[j]]
                    x = row.values[j] * shrinks[slot]
                    linear += weights[slot, k] * x
                    if n == 0:
                        continue
                    if is_field_aware:
                        add_field_aware(
                            &factors[slot, k, 0, 0], factors.strides[2] // sizeof(real_t),
                            factor_unit * x, n, fields[slot], n_fields, sums, sums + n,
                        )
                    else:
                        add_anova(&factors[slot, k, 0, 0], factor_unit * x, n, degree, sums)
                scores[update, k] = intercepts[k] + weight_unit * linear
                for j in range(0 if is_field_aware else n, n if is_field_aware else n * degree):
                    scores[update, k] += sums[j]
