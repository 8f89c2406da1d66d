"""The largest entries in each row of a dense matrix, or of a product of sparse ones.

An entry is a key: its float32 value in the high half, in a form that sorts as an integer, and the
complement of its column in the low half. So the lower column wins a tie. 0 is no entry.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np


cdef struct Keeper:  # it has room for 2 k keys
    uint64_t* keys
    uint64_t least
    Py_ssize_t size, k


cdef inline void keep_k(Keeper* keeper) noexcept nogil:
    """Quickselect, without a branch on the keys."""
    cdef uint64_t* keys = keeper.keys
    cdef Py_ssize_t low = 0, high = keeper.size - 1, i, n_larger
    cdef uint64_t pivot, key
    if keeper.size <= keeper.k:
        return
    while low < high:
        i = low + <Py_ssize_t>((keys[low] * 0x9E3779B97F4A7C15ULL >> 33) % (high - low + 1))
        pivot, keys[i], n_larger = keys[i], keys[high], low
        for i in range(low, high):
            key = keys[i]
            keys[i] = keys[n_larger]
            keys[n_larger] = key
            n_larger += key > pivot
        keys[high] = keys[n_larger]
        keys[n_larger] = pivot
        if n_larger >= keeper.k - 1:
            high = n_larger - 1
        if n_larger <= keeper.k - 1:
            low = n_larger + 1
    keeper.size, keeper.least = keeper.k, keys[keeper.k - 1]


cdef inline void offer(Keeper* keeper, float value, uint32_t column) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &value, 4)
    bits ^= <uint32_t>(<int32_t>bits >> 31) | 0x80000000U
    keeper.keys[keeper.size] = <uint64_t>bits << 32 | <uint32_t>~column
    keeper.size += keeper.keys[keeper.size] > keeper.least
    if keeper.size == 2 * keeper.k:
        keep_k(keeper)


cdef inline void hand_over(Keeper* keeper, uint64_t* out) noexcept nogil:
    keep_k(keeper)
    memcpy(out, keeper.keys, 8 * keeper.size)
    keeper.size = keeper.least = 0


def largest_of_dense(const float[:, ::1] values, const int64_t[::1] columns, Py_ssize_t k):
    """Each row's keys in no order, among some columns. -inf is no entry."""
    cdef uint64_t[:, ::1] keys = np.zeros((values.shape[0], k), np.uint64)
    cdef uint64_t[::1] room = np.empty(2 * k, np.uint64)
    cdef Keeper keeper = Keeper(&room[0], 0, 0, k)
    cdef Py_ssize_t row, j
    cdef float nothing = -np.inf
    with nogil:
        for row in range(values.shape[0]):
            for j in range(columns.shape[0]):
                if values[row, columns[j]] > nothing:
                    offer(&keeper, values[row, columns[j]], columns[j])
            hand_over(&keeper, &keys[row, 0])
    return np.asarray(keys)


cdef class Product:
    """Rows of `left @ right`, one at a time. Each is the arrays of a CSR matrix."""

    cdef const int64_t[::1] left_starts, right_starts
    cdef const int32_t[::1] left_indices, right_indices
    cdef const float[::1] left_values, right_values
    cdef float[::1] sums
    cdef int32_t[::1] touched
    cdef uint8_t[::1] is_touched

    def __init__(self, left, right, Py_ssize_t width):
        self.left_starts, self.left_indices, self.left_values = left
        self.right_starts, self.right_indices, self.right_values = right
        self.sums, self.is_touched = np.zeros(width, np.float32), np.zeros(width, np.uint8)
        self.touched = np.empty(width + 1, np.int32)

    cdef Py_ssize_t add_up(self, Py_ssize_t row) noexcept nogil:
        """Fill `sums`, and return how many columns `touched` lists."""
        cdef Py_ssize_t i, j, middle, column, n = 0
        cdef float value
        cdef float* sums = &self.sums[0]
        cdef int32_t* touched = &self.touched[0]
        cdef uint8_t* is_touched = &self.is_touched[0]
        cdef const int32_t[::1] indices = self.right_indices
        cdef const float[::1] values = self.right_values
        for i in range(self.left_starts[row], self.left_starts[row + 1]):
            middle, value = self.left_indices[i], self.left_values[i]
            for j in range(self.right_starts[middle], self.right_starts[middle + 1]):
                column = indices[j]
                sums[column] += value * values[j]
                touched[n] = column
                n += 1 - is_touched[column]
                is_touched[column] = 1
        return n

    cdef void clear(self, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            self.sums[self.touched[i]], self.is_touched[self.touched[i]] = 0, 0

    def largest(self, const float[::1] scales, const int64_t[::1] starts,
                const int32_t[::1] excluded, Py_ssize_t k):
        """Each row's keys in no order: those above 0, once the columns are scaled."""
        cdef uint64_t[:, ::1] keys = np.zeros((self.left_starts.shape[0] - 1, k), np.uint64)
        cdef uint64_t[::1] room = np.empty(2 * k, np.uint64)
        cdef Keeper keeper = Keeper(&room[0], 0, 0, k)
        cdef Py_ssize_t row, i, n
        cdef float value
        with nogil:
            for row in range(keys.shape[0]):
                n = self.add_up(row)
                for i in range(starts[row], starts[row + 1]):
                    self.sums[excluded[i]] = 0
                for i in range(n):
                    value = self.sums[self.touched[i]] * scales[self.touched[i]]
                    if value > 0:
                        offer(&keeper, value, self.touched[i])
                hand_over(&keeper, &keys[row, 0])
                self.clear(n)
        return np.asarray(keys)

    def at(self, const int64_t[:, ::1] columns):
        """Each row's values in its own columns."""
        cdef float[:, ::1] values = np.empty((columns.shape[0], columns.shape[1]), np.float32)
        cdef Py_ssize_t row, j, n
        with nogil:
            for row in range(columns.shape[0]):
                n = self.add_up(row)
                for j in range(columns.shape[1]):
                    values[row, j] = self.sums[columns[row, j]]
                self.clear(n)
        return np.asarray(values)
