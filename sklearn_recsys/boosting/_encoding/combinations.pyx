"""Numbers the combinations of values that a set of columns takes, and looks them up."""

cimport cython
from libc.math cimport NAN, isnan
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.simd cimport bits_of, prefetch

import numpy as np

cdef enum:
    BATCH = 32


cdef packed struct Slot:
    uint64_t key
    int64_t position  # -1 while the slot is free


cdef inline Slot* probe(Slot* slots, uint64_t mask, uint64_t key) noexcept nogil:
    """The slot that holds a well-mixed key, or else the free one that it would take."""
    cdef uint64_t i = key & mask
    while slots[i].position >= 0 and slots[i].key != key:
        i = (i + 1) & mask
    return slots + i


cdef inline uint64_t chain(uint64_t key, double value) noexcept nogil:
    return mix(key ^ bits_of(NAN if isnan(value) else value + 0.0))


cdef int64_t[:, ::1] free_slots(Py_ssize_t n_keys):
    return np.full((2 ** (<object>(n_keys + n_keys // 2)).bit_length(), 2), -1, np.int64)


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


def means_outside_runs(const int32_t[::1] codes, Py_ssize_t n_codes, const double[:, ::1] pairs,
                       double prior_weight, const int64_t[::1] order, const int64_t[::1] starts,
                       bint only_earlier):
    """`means_of_others`, without the rows of each row's own run, or also those of later runs.

    `order` lists the rows run by run, and `starts` tells where each run begins in it.
    """
    result = np.empty(codes.shape[0], np.float32)
    cdef float[::1] means = result
    cdef double[:, ::1] sums = np.zeros((n_codes, 2))
    cdef Py_ssize_t run, i
    with nogil:
        if not only_earlier:
            add_rows(sums, codes, pairs, order, 0, order.shape[0], 1)
        for run in range(starts.shape[0] - 1):
            if not only_earlier:
                add_rows(sums, codes, pairs, order, starts[run], starts[run + 1], -1)
            for i in range(starts[run], starts[run + 1]):
                means[order[i]] = (
                    sums[codes[order[i]], 0] / (sums[codes[order[i]], 1] + prior_weight)
                )
            add_rows(sums, codes, pairs, order, starts[run], starts[run + 1], 1)
    return result


cdef inline void add_rows(double[:, ::1] sums, const int32_t[::1] codes, const double[:, ::1] pairs,
                          const int64_t[::1] order, Py_ssize_t start, Py_ssize_t stop,
                          double sign) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, stop):
        sums[codes[order[i]], 0] += sign * pairs[order[i], 0]
        sums[codes[order[i]], 1] += sign * pairs[order[i], 1]


@cython.final
cdef class CombinationIndex:
    """Finds a row's encoding in each table. Combinations are told apart by a 64-bit hash."""

    cdef const int64_t[::1] columns, starts
    cdef const int8_t[:, ::1] quantized
    cdef int64_t[:, ::1] memory

    def __init__(self, tables):
        self.columns = np.concatenate([table.columns for table in tables], dtype=np.int64)
        self.starts = np.cumsum([0, *[len(table.columns) for table in tables]], dtype=np.int64)
        self.quantized = np.concatenate([table.quantized for table in tables])
        self.memory = free_slots(self.quantized.shape[0])
        cdef const double[:, :] values
        cdef Py_ssize_t index, i, j, position = 0
        cdef uint64_t key
        for index, table in enumerate(tables):
            values = table.values
            for i in range(values.shape[0]):
                key = mix(index)
                for j in range(values.shape[1]):
                    key = chain(key, values[i, j])
                probe(<Slot*>&self.memory[0, 0], self.memory.shape[0] - 1, key)[0] = Slot(
                    key, position
                )
                position += 1

    def look_up(self, const double[:, :] X, double[:, :] out):
        """Write the tables' quantized values side by side, or zeros for an unseen combination."""
        cdef Slot* slots = <Slot*>&self.memory[0, 0]
        cdef uint64_t mask = self.memory.shape[0] - 1
        cdef uint64_t[BATCH] keys
        cdef Py_ssize_t index, batch, first, n, i, j, found, width = self.quantized.shape[1]
        with nogil:
            for index in range(self.starts.shape[0] - 1):
                for batch in range((X.shape[0] + BATCH - 1) // BATCH):
                    first = batch * BATCH
                    n = min(BATCH, X.shape[0] - first)
                    for i in range(n):
                        keys[i] = mix(index)
                        for j in range(self.starts[index], self.starts[index + 1]):
                            keys[i] = chain(keys[i], X[first + i, self.columns[j]])
                        prefetch(slots + (keys[i] & mask))
                    for i in range(n):
                        found = probe(slots, mask, keys[i]).position
                        for j in range(width):
                            out[first + i, index * width + j] = (
                                0 if found < 0 else self.quantized[found, j]
                            )
