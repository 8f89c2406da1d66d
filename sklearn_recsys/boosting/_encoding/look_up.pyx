"""Finds the target encoding of each row's categories, and of their combinations."""

cimport cython
from libc.math cimport NAN, isnan
from libc.stdint cimport int8_t, int64_t, uint8_t, uint64_t

from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.simd cimport bits_of, prefetch
from sklearn_recsys._data.slots cimport Slot, Slots, home_of, probe, slots_for

import numpy as np

cdef enum:
    BATCH = 64
    LOWEST_CODE = -2
    BYTES_PER_ENTRY = 256  # at most; a large table keeps only a few of its column's codes

ctypedef fused Quantized:
    int8_t
    double


cdef inline uint64_t chain(uint64_t key, double value) noexcept nogil:
    return mix(key ^ bits_of(NAN if isnan(value) else value + 0.0))


cdef Py_ssize_t direct_length(table) except -1:
    """The length of an array that a table's codes can index, or 0 if it has to be hashed."""
    values = table.values
    if values.shape[1] > 1 or not len(values) or not np.array_equal(values, values.round()):
        return 0
    room = BYTES_PER_ENTRY * len(values) / table.quantized.shape[1]
    is_dense = values.min() >= LOWEST_CODE and values.max() < room
    return int(values.max()) + 1 - LOWEST_CODE if is_dense else 0


@cython.final
cdef class CombinationIndex:
    """Finds a row's encoding in each table. Combinations are told apart by a 64-bit hash."""

    cdef const int64_t[::1] columns, starts, lengths, firsts
    cdef const int8_t[:, ::1] quantized  # zeros for the unseen, and each table's rows from `firsts`
    cdef uint8_t[::1] memory
    cdef Slots slots

    def __init__(self, tables):
        self.columns = np.concatenate([table.columns for table in tables], dtype=np.int64)
        self.starts = np.cumsum([0, *[len(table.columns) for table in tables]], dtype=np.int64)
        self.lengths = np.array([direct_length(table) for table in tables], np.int64)
        parts, n_keys = [np.zeros((1, tables[0].quantized.shape[1]), np.int8)], 0
        for table, length in zip(tables, self.lengths):
            part = np.zeros((length, parts[0].size), np.int8) if length else table.quantized
            if length:
                part[table.values[:, 0].astype(int) - LOWEST_CODE] = table.quantized
            else:
                n_keys += len(part)
            parts.append(part)
        self.quantized = np.concatenate(parts)
        self.firsts = np.cumsum([len(part) for part in parts], dtype=np.int64)
        self.memory = np.full(slots_for(n_keys) * sizeof(Slot), 255, np.uint8)
        self.slots = Slots(<Slot*>&self.memory[0], slots_for(n_keys))
        cdef const double[:, :] values
        cdef Py_ssize_t index, i, j
        cdef uint64_t key
        for index, table in enumerate(tables):
            values = table.values
            for i in range(0 if self.lengths[index] else values.shape[0]):
                key = mix(index)
                for j in range(values.shape[1]):
                    key = chain(key, values[i, j])
                probe(self.slots, key)[0] = Slot(key, self.firsts[index] + i)

    def look_up(self, const double[:, :] X, out, const int64_t[::1] tables):
        """Write these tables' quantized values, of int8 or float64, each as a row of `out`."""
        if out.itemsize == 1:
            look_up[int8_t](self, X, out, tables)
        else:
            look_up[double](self, X, out, tables)

    cdef inline void find(self, Py_ssize_t index, const double[:, :] X, Py_ssize_t first,
                          Py_ssize_t n, int64_t* rows) noexcept nogil:
        """The rows of `quantized` that one table has for a batch."""
        cdef uint64_t[BATCH] keys
        cdef Py_ssize_t i, j, column = self.columns[self.starts[index]]
        cdef double value, end = self.lengths[index] + LOWEST_CODE
        if self.lengths[index]:
            for i in range(n):
                value, rows[i] = X[first + i, column], 0
                if LOWEST_CODE <= value < end and value == <int64_t>value:
                    rows[i] = self.firsts[index] + <int64_t>value - LOWEST_CODE
            return
        for i in range(n):
            keys[i] = mix(index)
        for j in range(self.starts[index], self.starts[index + 1]):
            for i in range(n):
                keys[i] = chain(keys[i], X[first + i, self.columns[j]])
        for i in range(n):
            prefetch(home_of(self.slots, keys[i]))
        for i in range(n):
            rows[i] = max(probe(self.slots, keys[i]).position, 0)


cdef void look_up(CombinationIndex self, const double[:, :] X, Quantized[:, :] out,
                  const int64_t[::1] tables) noexcept:
    cdef int64_t[BATCH] rows
    cdef const int8_t* quantized = &self.quantized[0, 0]
    cdef Py_ssize_t k, index, batch, first, n, i, j, width = self.quantized.shape[1]
    with nogil:
        for k in range(tables.shape[0]):
            index = tables[k]
            for batch in range((X.shape[0] + BATCH - 1) // BATCH):
                first = batch * BATCH
                n = min(BATCH, X.shape[0] - first)
                self.find(index, X, first, n, rows)
                for j in range(width):
                    for i in range(n):
                        out[index * width + j, first + i] = quantized[rows[i] * width + j]
