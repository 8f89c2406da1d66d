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

ctypedef fused Quantized:
    int8_t
    double


cdef inline uint64_t chain(uint64_t key, double value) noexcept nogil:
    return mix(key ^ bits_of(NAN if isnan(value) else value + 0.0))


@cython.final
cdef class CombinationIndex:
    """Finds a row's encoding in each table. Combinations are told apart by a 64-bit hash."""

    cdef const int64_t[::1] columns, starts
    cdef const int8_t[:, ::1] quantized  # after a row of zeros, for unseen combinations
    cdef uint8_t[::1] memory
    cdef Slots slots

    def __init__(self, tables):
        self.columns = np.concatenate([table.columns for table in tables], dtype=np.int64)
        self.starts = np.cumsum([0, *[len(table.columns) for table in tables]], dtype=np.int64)
        unseen = np.zeros((1, tables[0].quantized.shape[1]), np.int8)
        self.quantized = np.concatenate([unseen, *[table.quantized for table in tables]])
        self.memory = np.full(slots_for(self.quantized.shape[0]) * sizeof(Slot), 255, np.uint8)
        self.slots = Slots(<Slot*>&self.memory[0], slots_for(self.quantized.shape[0]))
        cdef const double[:, :] values
        cdef Py_ssize_t index, i, j, position = 0
        cdef uint64_t key
        for index, table in enumerate(tables):
            values = table.values
            for i in range(values.shape[0]):
                key = mix(index)
                for j in range(values.shape[1]):
                    key = chain(key, values[i, j])
                probe(self.slots, key)[0] = Slot(key, position)
                position += 1

    def look_up(self, const double[:, :] X, out):
        """Write the tables' quantized values, of int8 or float64, each as a row of `out`."""
        if out.itemsize == 1:
            look_up[int8_t](self, X, out)
        else:
            look_up[double](self, X, out)


cdef void look_up(CombinationIndex self, const double[:, :] X, Quantized[:, :] out) noexcept:
    cdef uint64_t[BATCH] keys
    cdef const int8_t* found
    cdef Py_ssize_t index, batch, first, n, i, j, column, width = self.quantized.shape[1]
    cdef Slots slots = self.slots
    with nogil:
        for index in range(self.starts.shape[0] - 1):
            for batch in range((X.shape[0] + BATCH - 1) // BATCH):
                first = batch * BATCH
                n = min(BATCH, X.shape[0] - first)
                for i in range(n):
                    keys[i] = mix(index)
                for j in range(self.starts[index], self.starts[index + 1]):
                    column = self.columns[j]
                    for i in range(n):
                        keys[i] = chain(keys[i], X[first + i, column])
                        prefetch(home_of(slots, keys[i]))
                for i in range(n):
                    found = &self.quantized[probe(slots, keys[i]).position + 1, 0]
                    for j in range(width):
                        out[index * width + j, first + i] = found[j]
