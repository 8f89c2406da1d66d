"""Numbers the combinations of values that a set of columns takes, and averages by them."""

from libc.stdint cimport int16_t, int32_t, int64_t

import numpy as np

ctypedef fused Code:
    int16_t
    int32_t


def renumbered(const Code[:] column):
    """Number a column's codes, -2 and up, from 0 and without gaps. Also return how many occur."""
    cdef Py_ssize_t i, n_codes = 0
    result = np.empty(column.shape[0], np.int32)
    cdef int32_t[::1] codes = result, numbers = np.zeros(int(np.max(column)) + 3, np.int32)
    with nogil:
        for i in range(column.shape[0]):
            numbers[column[i] + 2] = 1
        for i in range(numbers.shape[0]):
            numbers[i], n_codes = n_codes, n_codes + numbers[i]
        for i in range(column.shape[0]):
            codes[i] = numbers[column[i] + 2]
    return result, n_codes


def tally(const int32_t[::1] codes, Py_ssize_t n_codes):
    """For each code, the number of its rows, and the last of them."""
    result = np.zeros((n_codes, 2), np.int32)
    cdef int32_t[:, ::1] found = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            found[codes[i], 0] += 1
            found[codes[i], 1] = i
    return result.T.astype(np.intp)


def cross(const int32_t[::1] first, const int32_t[::1] second, int64_t n_first, int64_t n_second):
    """Number the pairs of two columns' codes from 0. Return each row's number, and how many."""
    cdef Py_ssize_t i, n_codes = 0, n = first.shape[0]
    numbers = np.empty(n, np.int32)
    cdef int32_t[::1] codes = numbers
    cdef int32_t[::1] table
    cdef int32_t* entry
    if n_first * n_second <= 8 * n:
        table = np.full(n_first * n_second, -1, np.int32)
        with nogil:
            for i in range(n):
                entry = &table[first[i] * n_second + second[i]]
                if entry[0] < 0:
                    entry[0], n_codes = n_codes, n_codes + 1
                codes[i] = entry[0]
        return numbers, n_codes
    # Among rows that share the first code, a table by the second finds the pair's earliest row.
    # That is faster than hashing, because it is smaller and takes no branch.
    cdef int32_t[::1] order = rows_by_code(first, n_first)
    cdef int32_t[:, ::1] earliest = np.full((n_second, 2), -1, np.int32)  # first code, and row
    cdef int32_t row, earlier
    with nogil:
        for i in range(n):
            row = order[i]
            entry = &earliest[second[row], 0]
            entry[1] += (row - entry[1]) * (entry[0] != first[row])
            entry[0], codes[row] = first[row], entry[1]
        for i in range(n):
            earlier, codes[i] = codes[i], n_codes
            codes[i] = codes[earlier]
            n_codes += earlier == i
    return numbers, n_codes


cdef int32_t[::1] rows_by_code(const int32_t[::1] codes, Py_ssize_t n_codes):
    """A stable counting sort."""
    cdef int32_t[::1] order = np.empty(codes.shape[0], np.int32)
    cdef int32_t[::1] places = np.zeros(n_codes + 1, np.int32)
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            places[codes[i] + 1] += 1
        for i in range(n_codes):
            places[i + 1] += places[i]
        for i in range(codes.shape[0]):
            order[places[codes[i]]] = i
            places[codes[i]] += 1
    return order


def means_of_others(const int32_t[::1] codes, Py_ssize_t n_codes, const double[:, ::1] pairs,
                    double prior_weight):
    """The shrunken mean of the other rows that have each row's code.

    `pairs` holds each row's weighted value beside its weight.
    """
    result = np.empty(codes.shape[0], np.float32)
    cdef float[::1] means = result
    cdef double[:, ::1] sums = np.zeros((n_codes, 2))
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            sums[codes[i], 0] += pairs[i, 0]
            sums[codes[i], 1] += pairs[i, 1]
        for i in range(codes.shape[0]):
            means[i] = (
                (sums[codes[i], 0] - pairs[i, 0]) / (sums[codes[i], 1] - pairs[i, 1] + prior_weight)
            )
    return result


def means_outside_runs(const int32_t[::1] codes, Py_ssize_t n_codes, const double[:] values,
                       const double[:] weights, double prior_weight, const int64_t[::1] order,
                       const int64_t[::1] starts, Py_ssize_t n_informing, bint only_earlier):
    """`means_of_others`, without the rows of each row's own run, or also those of later runs.

    `order` lists the rows run by run, and `starts` tells where each run begins in it. Only the
    first `n_informing` runs inform others. Return the means, the weight behind each, and the summed
    values and weights of each code in all runs.
    """
    result, totals = np.empty((2, codes.shape[0]), np.float32), np.zeros((n_codes, 2))
    cdef float[:, ::1] out = result
    cdef double[:, ::1] sums = totals, own = np.zeros((n_codes, 2))
    cdef Py_ssize_t run, i, row, code, n_added = 0
    cdef double weight
    with nogil:
        for run in range(starts.shape[0] - 1):
            i = starts[min(run, n_informing) if only_earlier else n_informing]
            add_rows(sums, codes, values, weights, order, n_added, i)
            n_added = i
            if starts[run] < n_added:
                add_rows(own, codes, values, weights, order, starts[run], starts[run + 1])
            for i in range(starts[run], starts[run + 1]):
                row = order[i]
                code = codes[row]
                weight = sums[code, 1] - own[code, 1]
                out[0, row] = (sums[code, 0] - own[code, 0]) / (weight + prior_weight)
                out[1, row] = min(weight, 1e30)
            for i in range(starts[run], min(starts[run + 1], n_added)):
                code = codes[order[i]]
                own[code, 0] = own[code, 1] = 0
        add_rows(sums, codes, values, weights, order, n_added, order.shape[0])
    return *result, *totals.T


cdef inline void add_rows(double[:, ::1] sums, const int32_t[::1] codes, const double[:] values,
                          const double[:] weights, const int64_t[::1] rows, Py_ssize_t start,
                          Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, stop):
        sums[codes[rows[i]], 0] += values[rows[i]]
        sums[codes[rows[i]], 1] += weights[rows[i]]
