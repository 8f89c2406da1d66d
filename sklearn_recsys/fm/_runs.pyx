"""Finds the columns that exclude each other: a field, or what a sweep may update at once."""

from libc.stdint cimport int32_t, int64_t

from sklearn_recsys._core.rows cimport Row, RowReader, Rows

import numpy as np


def exclusive_runs(Rows rows, const int64_t[::1] order):
    """The first column of each run of columns that never share a row, as one-hot columns do.

    There are as few runs as the given rows allow.
    """
    cdef RowReader reader = RowReader(rows, order)
    cdef Row* row
    cdef Py_ssize_t j, _
    cdef int32_t column, start = 0
    # For each column, one more than the nearest lower column that shares a row with it.
    cdef int32_t[::1] barriers = np.zeros(rows.n_features, np.int32)
    with nogil:
        for _ in range(order.shape[0]):
            row = reader.next()
            for j in range(1, row.size):
                column = row.columns[j]
                barriers[column] = max(barriers[column], row.columns[j - 1] + 1)
    starts = [0]
    for column in np.sort(rows.used_columns()).tolist():
        if barriers[column] > start:
            start = column
            starts.append(start)
    return np.array(starts)
