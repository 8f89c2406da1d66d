"""The old entries of a table, saved just before a row changes them, while they are in the cache."""

cimport cython
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from sklearn_recsys._core.rows cimport Row

import numpy as np


@cython.final
cdef class Backup:
    """It has room for rows with `n_stored` entries in all, and unpacks as an item of a `Journal`.

    Its cost follows those entries, and not the width: among a few, it does not look for repeats.
    """

    def __init__(self, table, Py_ssize_t n_stored):
        cdef Py_ssize_t width = len(table), capacity = min(n_stored, width) + 1
        self.array = table.reshape(width, -1)
        self.table = self.array
        self.entries = np.empty((capacity, self.table.shape[1]))
        self.columns = np.empty(capacity, np.int32)
        self.met = np.zeros(width // 64 + 1, np.uint64) if n_stored > width // 256 else None

    def __iter__(self):
        # Backwards, because the last assignment to a repeated column stays.
        columns, entries = self.columns.base[:self.size], self.entries.base[:self.size]
        return iter((self.array, columns[::-1], entries[::-1]))

    cdef void save(self, const Row* row) noexcept nogil:
        cdef Py_ssize_t j, n = 0, width = self.table.shape[1]
        cdef const int32_t* columns = row.columns
        cdef int32_t* new = &self.columns[self.size]
        cdef double* copies = &self.entries[self.size, 0]
        cdef const double* table = &self.table[0, 0]
        cdef uint64_t* met
        cdef uint64_t word, column
        if self.met is None:
            n = row.size
            memcpy(new, columns, n * sizeof(int32_t))
        else:
            met = &self.met[0]
            for j in range(row.size):  # without a branch, which would guess badly
                column = new[n] = columns[j]
                word = met[column // 64]
                met[column // 64] = word | 1ULL << column % 64
                n += ~word >> column % 64 & 1
        for j in range(n):
            if width == 2:  # a constant size spares the call
                memcpy(copies + 2 * j, table + 2 * <Py_ssize_t>new[j], 2 * sizeof(double))
            else:
                memcpy(copies + width * j, table + width * new[j], width * sizeof(double))
        self.size += n
