"""What a partition says about each column."""

from libc.math cimport fabs
from libc.stdint cimport int64_t

from sklearn_recsys._core.rows cimport Row, RowReader, Rows, prefetch_entries_of

import numpy as np


def column_moments(Rows rows, const int64_t[::1] order, const double[::1] weights):
    """The weighted sums of x, |x| and x^2 over the given rows. The intercept's come last."""
    cdef RowReader reader = RowReader(rows, order)
    cdef double[:, ::1] moments = np.zeros((rows.n_features + 1, 3))
    cdef double* sums
    cdef double weighted
    cdef Py_ssize_t update, j
    cdef Row* row
    with nogil:
        for update in range(order.shape[0]):
            row = reader.next()
            prefetch_entries_of(reader.upcoming, 0, reader.upcoming.size, &moments[0, 0], 24)
            for j in range(row.size):
                sums, weighted = &moments[row.columns[j], 0], weights[update] * row.values[j]
                sums[0] += weighted
                sums[1] += fabs(weighted)
                sums[2] += weighted * row.values[j]
            for j in range(3):
                moments[rows.n_features, j] += weights[update]
    return np.asarray(moments)
