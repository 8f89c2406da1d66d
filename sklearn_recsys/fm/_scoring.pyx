"""The scores of any factorization machine, in double precision."""

from libc.stdint cimport int32_t, int64_t, uint8_t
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


cdef vectorized_void add_to_field(const real_t* factors, Py_ssize_t stride, double x, Py_ssize_t n,
                                  Py_ssize_t field, Py_ssize_t n_fields, double* within,
                                  double* sums) noexcept nogil:
    """`sums[f, factor, g]` totals what the terms of field f hold for field g.

    `within` totals the pairs within a field. The factors lie as in `_field_pairs.pyx`.
    """
    cdef Py_ssize_t factor, other
    sums += field * n * n_fields
    for factor in range(n):
        within[factor] += x * factors[field] * sums[field]
        for other in range(n_fields):
            sums[other] += x * factors[other]
        factors += stride
        sums += n_fields


cdef void pair_fields(Py_ssize_t n, Py_ssize_t n_fields, uint8_t* is_present, int* present,
                      double* pairs, double* sums) noexcept nogil:
    """Add the pairs between the fields that are present, and clear their sums and marks."""
    cdef Py_ssize_t f, i, j, factor, n_present = 0, length = n * n_fields
    cdef const double* own
    cdef const double* facing
    cdef double total
    for f in range(n_fields):
        present[n_present] = f
        n_present += is_present[f]
        is_present[f] = False
    for i in range(n_present):
        for factor in range(n):
            own = sums + present[i] * length + factor * n_fields
            facing, total = sums + factor * n_fields + present[i], 0
            for j in range(i):
                total += own[present[j]] * facing[present[j] * length]
            pairs[factor] += total
    for i in range(n_present):
        memset(sums + present[i] * length, 0, length * sizeof(double))


def score_rows(Rows rows, const int64_t[::1] order, const real_t[:, :] weights,
               const real_t[:, :, :, :] factors, fm, double[:, ::1] scores):
    """`fm` is an `FMParameters`. Its `weights` and `factors` select the precision."""
    cdef const int32_t[::1] slots = fm.slots
    cdef const real_t[:] shrinks = fm.shrinks
    cdef const int32_t[:] fields = fm.fields
    cdef const double[::1] intercepts = fm.intercepts
    cdef double weight_unit = fm.weight_unit, factor_unit = fm.factor_unit, x, linear
    cdef Py_ssize_t n = factors.shape[3], n_fields = factors.shape[2], degree = fm.degree
    cdef bint is_field_aware = fields is not None
    cdef Py_ssize_t update, k, j, slot, size = n if is_field_aware else n * degree
    cdef Py_ssize_t room = size + n * n_fields * n_fields
    cdef double[::1] buffer = np.zeros(room + n_fields)
    cdef double* sums = &buffer[0]
    cdef int* present = <int*>(sums + room)
    cdef uint8_t* is_present = <uint8_t*>(present + n_fields)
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
                        is_present[fields[slot]] = True
                        add_to_field(
                            &factors[slot, k, 0, 0], factors.strides[3] // sizeof(real_t),
                            factor_unit * x, n, fields[slot], n_fields, sums, sums + n,
                        )
                    else:
                        add_anova(&factors[slot, k, 0, 0], factor_unit * x, n, degree, sums)
                if is_field_aware:
                    pair_fields(n, n_fields, is_present, present, sums, sums + n)
                scores[update, k] = intercepts[k] + weight_unit * linear
                for j in range(0 if is_field_aware else n, size):
                    scores[update, k] += sums[j]
