"""Loops between the rows and the leaves that they fell into."""

from cython.parallel cimport prange
from libc.stdint cimport int8_t, int32_t

import numpy as np


def add_leaf_values(double[::1] scores, const double[::1] values, const int32_t[::1] leaf_of_row,
                    int n_threads):
    cdef Py_ssize_t i, n = scores.shape[0]
    for i in prange(n, num_threads=n_threads, nogil=True, schedule="static",
                    use_threads_if=n >= 20_000):
        scores[i] += values[leaf_of_row[i]]


def aim_at_line(double[:, ::1] pairs, const int8_t[::1] values, double intercept, double slope,
                int n_threads):
    """Give each row the gradient under which Newton's step is `intercept + slope * value`."""
    cdef Py_ssize_t i, n = pairs.shape[0]
    for i in prange(n, num_threads=n_threads, nogil=True, schedule="static",
                    use_threads_if=n >= 20_000):
        pairs[i, 0] = -(intercept + slope * values[i]) * pairs[i, 1]


def sum_by_leaf(const double[:, ::1] pairs, const int32_t[::1] leaf_of_row, Py_ssize_t n_nodes):
    """The sums of both columns of `pairs`, each with an entry per node."""
    cdef Py_ssize_t i
    result = np.zeros((n_nodes, 2))
    cdef double[:, ::1] sums = result
    with nogil:
        for i in range(pairs.shape[0]):
            sums[leaf_of_row[i], 0] += pairs[i, 0]
            sums[leaf_of_row[i], 1] += pairs[i, 1]
    return result.T
