"""From the columns of some rows to their places in an online FM's table."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.rows cimport Row, RowReader, Rows
from sklearn_recsys._core.simd cimport prefetch_far, vectorized_void
from sklearn_recsys._core.types cimport index_t, real_t

import numpy as np


cdef vectorized_void copy_row(Row row, float* values, int32_t* columns) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(row.size):
        values[j] = row.values[j]
    for j in range(row.size):
        columns[j] = row.columns[j]


@cython.final
cdef class Lookup:
    """The non-zeros of the given rows, end to end, each with the address of its slot.

    It spares the learner half its cache misses, and another thread can make it. `LEAD` zeros of
    the empty slot follow the last row. It is good until the model's table moves.
    """

    def __init__(self, model, Rows rows, const int64_t[::1] order):
        cdef const int32_t[::1] by_column = model.slots
        cdef uint8_t[:, ::1] table = model.table.view(np.uint8)
        cdef char* first = <char*>&table[0, 0]
        cdef RowReader reader = RowReader(rows, order)
        cdef Py_ssize_t update, j, n = 0, stride = table.shape[1], capacity = LEAD
        cdef Row row, upcoming
        cdef char** slots
        if rows.is_sparse:
            for update in range(order.shape[0]):
                capacity += rows.start_of(order[update] + 1) - rows.start_of(order[update])
        else:
            capacity += order.shape[0] * rows.n_features
        self.slots = slots = <char**>allocate(
            capacity * (sizeof(char*) + sizeof(float) + sizeof(int32_t))
            + order.shape[0] * sizeof(int32_t)
        )
        self.values = <float*>(slots + capacity)
        self.columns = <int32_t*>(self.values + capacity)
        self.sizes = self.columns + capacity
        with nogil:
            for update in range(order.shape[0]):
                row = reader.next()[0]
                upcoming = reader.upcoming[0]
                for j in range(row.size):
                    prefetch_far(&by_column[upcoming.columns[j]])
                    slots[n + j] = first + by_column[row.columns[j]] * stride
                copy_row(row, self.values + n, self.columns + n)
                self.sizes[update] = row.size
                n += row.size
            for j in range(n, n + LEAD):
                slots[j], self.values[j] = first, 0

    def __dealloc__(self):
        free(self.slots)


def find_fields(const index_t[::1] indptr, const index_t[::1] indices, const real_t[::1] values,
                const uint8_t[::1] fields, const uint8_t[::1] is_learned,
                const int32_t[::1] slots, uint8_t[::1] by_slot):
    """Write the field of each column's first non-zero in the learned rows of a CSR matrix."""
    cdef Py_ssize_t i, j
    with nogil:
        for i in reversed(range(is_learned.shape[0])):
            if is_learned[i]:
                for j in range(indptr[i], indptr[i + 1]):
                    if values[j] != 0:
                        by_slot[slots[indices[j]]] = fields[j]
