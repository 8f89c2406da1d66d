"""Loops between the rows and the leaves that they fell into."""

from cython.parallel cimport prange
from libc.stdint cimport int8_t, int32_t, int64_t

import numpy as np

cdef enum:
    MIN_ROWS_FOR_THREADS = 20_000
    LEAST_PART = 8192  # rows
    MOST_PARTS = 256


def add_leaf_values(double[::1] scores, const double[::1] values, const int32_t[::1] leaf_of_row,
                    int n_threads):
    cdef Py_ssize_t i, n = scores.shape[0]
    for i in prange(n, num_threads=n_threads, nogil=True, schedule="static",
                    use_threads_if=n >= MIN_ROWS_FOR_THREADS):
        scores[i] += values[leaf_of_row[i]]


def renumber(int32_t[::1] leaf_of_row, const int32_t[::1] new_numbers, int n_threads):
    cdef Py_ssize_t i, n = leaf_of_row.shape[0]
    for i in prange(n, num_threads=n_threads, nogil=True, schedule="static",
                    use_threads_if=n >= MIN_ROWS_FOR_THREADS):
        leaf_of_row[i] = new_numbers[leaf_of_row[i]]


def sum_by_leaf(const double[:, ::1] pairs, const int32_t[::1] leaf_of_row, Py_ssize_t n_nodes,
                int n_threads):
    """The sums of both columns of `pairs`, each with an entry per node.

    The rows are summed in parts that do not depend on the threads.
    """
    cdef Py_ssize_t i, part, n = pairs.shape[0]
    cdef Py_ssize_t n_parts = min(n // max(LEAST_PART, 16 * n_nodes) + 1, <Py_ssize_t>MOST_PARTS)
    result = np.zeros((n_parts, n_nodes, 2))
    cdef double[:, :, ::1] sums = result
    for part in prange(n_parts, num_threads=n_threads, nogil=True, schedule="static",
                       use_threads_if=n_parts > 1):
        for i in range(n * part // n_parts, n * (part + 1) // n_parts):
            sums[part, leaf_of_row[i], 0] += pairs[i, 0]
            sums[part, leaf_of_row[i], 1] += pairs[i, 1]
    return result.sum(axis=0).T


def aim_at_line(double[:, ::1] pairs, const int8_t[::1] values, const int64_t[::1] rows,
                double intercept, double slope, int n_threads):
    """Give each row the gradient under which Newton's step is `intercept + slope * value`.

    `rows` has the place of each among the values, or is None.
    """
    cdef Py_ssize_t i, n = pairs.shape[0]
    for i in prange(n, num_threads=n_threads, nogil=True, schedule="static",
                    use_threads_if=n >= MIN_ROWS_FOR_THREADS):
        pairs[i, 0] = -(intercept + slope * values[i if rows is None else rows[i]]) * pairs[i, 1]
