"""One view of a checked matrix, whatever its storage, for kernels that go row by row.

Zeros are dropped as a row is read, so every storage of a matrix gives a kernel the same bits.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t

from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.simd cimport bits_of, prefetch, prefetch_span
from sklearn_recsys._core.types cimport index_t, real_t

import numpy as np

cdef enum:
    LOOKAHEAD = 2  # rows; enough to hide a cache miss, and less than RING_SIZE


cdef const char* address_of(array) except? NULL:
    return <const char*><uintptr_t>array.ctypes.data


cdef inline void load_sparse(const real_t* values, const index_t* indices, Py_ssize_t start,
                             Py_ssize_t stop, Row* row) noexcept nogil:
    cdef Py_ssize_t j, size = 0
    cdef int32_t* columns = row.columns
    cdef double* kept = row.values
    for j in range(start, stop):
        columns[size] = <int32_t>indices[j]
        kept[size] = values[j]
        size += values[j] != 0
    row.size = size


cdef inline void load_dense(const real_t* first, Py_ssize_t stride, Py_ssize_t n,
                            Row* row) noexcept nogil:
    cdef Py_ssize_t j, size = 0
    cdef double value
    for j in range(n):
        value = (<const real_t*>(<const char*>first + j * stride))[0]
        row.columns[size] = <int32_t>j
        row.values[size] = value
        size += value != 0
    row.size = size


@cython.final
cdef class Rows:
    """The rows of an array or CSR matrix that `check_matrix` returned. Nothing is copied."""

    def __init__(self, matrix):
        cdef Py_ssize_t i
        self.matrix = matrix
        self.n_rows, self.n_features = matrix.shape
        self.is_sparse = not isinstance(matrix, np.ndarray)
        self.is_double = matrix.dtype.itemsize == 8
        if self.is_sparse:
            self.has_wide_indices = matrix.indices.itemsize == 8
            self.values = address_of(matrix.data)
            self.indices = address_of(matrix.indices)
            self.indptr = address_of(matrix.indptr)
            self.n_stored = self.start_of(self.n_rows)
            for i in range(self.n_rows):
                self.longest_row = max(self.longest_row, self.start_of(i + 1) - self.start_of(i))
        else:
            self.values = address_of(matrix)
            self.row_stride, self.column_stride = matrix.strides
            self.n_stored = matrix.size
            self.longest_row = self.n_features

    cdef Py_ssize_t start_of(self, Py_ssize_t i) noexcept nogil:
        if self.has_wide_indices:
            return (<const int64_t*>self.indptr)[i]
        return (<const int32_t*>self.indptr)[i]

    cdef void load(self, Py_ssize_t i, Row* row) noexcept nogil:
        cdef const char* first
        cdef Py_ssize_t start, stop
        row.index = i
        if not self.is_sparse:
            first = self.values + i * self.row_stride
            if self.is_double:
                load_dense(<const double*>first, self.column_stride, self.n_features, row)
            else:
                load_dense(<const float*>first, self.column_stride, self.n_features, row)
            return
        start, stop = self.start_of(i), self.start_of(i + 1)
        if self.is_double and self.has_wide_indices:
            load_sparse(<const double*>self.values, <const int64_t*>self.indices, start, stop, row)
        elif self.is_double:
            load_sparse(<const double*>self.values, <const int32_t*>self.indices, start, stop, row)
        elif self.has_wide_indices:
            load_sparse(<const float*>self.values, <const int64_t*>self.indices, start, stop, row)
        else:
            load_sparse(<const float*>self.values, <const int32_t*>self.indices, start, stop, row)

    cdef void prefetch_start(self, Py_ssize_t i) noexcept nogil:
        if self.is_sparse:
            prefetch(<const char*>self.indptr + i * (8 if self.has_wide_indices else 4))

    cdef void prefetch_entries(self, Py_ssize_t i) noexcept nogil:
        # Past the first few cache lines, the hardware follows a row by itself.
        cdef Py_ssize_t start, size
        cdef Py_ssize_t value_bytes = 8 if self.is_double else 4
        cdef Py_ssize_t index_bytes = 8 if self.has_wide_indices else 4
        if self.is_sparse:
            start = self.start_of(i)
            size = min(self.start_of(i + 1) - start, 64)
            prefetch_span(self.values + start * value_bytes, size * value_bytes)
            prefetch_span(<const char*>self.indices + start * index_bytes, size * index_bytes)
        else:
            prefetch_span(self.values + i * self.row_stride, min(self.n_features, 64) * value_bytes)

    def used_columns(self):
        """The columns that may hold a non-zero, at a cost that follows the stored entries."""
        cdef Py_ssize_t j
        cdef uint8_t[::1] used
        if not self.is_sparse:
            return np.arange(self.n_features)
        if self.n_stored < self.n_features // 256:
            return self.matrix.indices[:self.n_stored]  # repeats are cheaper than finding them
        used = flags = np.zeros(self.n_features, np.uint8)
        with nogil:
            for j in range(self.n_stored):
                if self.has_wide_indices:
                    used[(<const int64_t*>self.indices)[j]] = True
                else:
                    used[(<const int32_t*>self.indices)[j]] = True
        return np.flatnonzero(flags.view(bool))

    def fingerprints(self, const int64_t[::1] order):
        """A 64-bit hash of the content of each given row."""
        cdef RowReader reader = RowReader(self, order)
        cdef Row* row
        cdef Py_ssize_t i, j
        cdef uint64_t total
        result = np.empty(order.shape[0], np.uint64)
        cdef uint64_t[::1] hashes = result
        with nogil:
            for i in range(order.shape[0]):
                row = reader.next()
                total = 0
                for j in range(row.size):
                    total += mix(mix(row.columns[j]) ^ bits_of(row.values[j]))
                hashes[i] = total
        return result


@cython.final
cdef class RowReader:
    """Yields rows in a given order, and fetches what later rows will need in the meantime."""

    def __init__(self, Rows rows, const int64_t[::1] order):
        cdef Py_ssize_t slot
        self.rows = rows
        self.order = order
        self.columns = np.empty((RING_SIZE, rows.longest_row + 1), np.int32)
        self.values = np.empty((RING_SIZE, rows.longest_row + 1))
        for slot in range(RING_SIZE):
            self.ring[slot].columns = &self.columns[slot, 0]
            self.ring[slot].values = &self.values[slot, 0]
        for slot in range(LOOKAHEAD):
            self.load_ahead(slot)

    cdef void prefetch_from(self, const void* table, Py_ssize_t stride) noexcept nogil:
        """Also fetch, for each column of a coming row, its `stride` bytes of `table`."""
        if self.rows.is_sparse:
            self.table = <const char*>table
            self.table_stride = stride

    cdef void load_ahead(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t j, stride = self.table_stride, n = self.order.shape[0]
        cdef Row* row = &self.ring[position % RING_SIZE]
        if position >= n:
            return
        if position + 6 < n:
            self.rows.prefetch_start(self.order[position + 6])
            self.rows.prefetch_entries(self.order[position + 3])
        self.rows.load(self.order[position], row)
        if self.table == NULL:
            return
        if 64 % stride == 0:  # tables are aligned, so the entry lies in one cache line
            for j in range(row.size):
                prefetch(self.table + row.columns[j] * stride)
        else:
            for j in range(row.size):
                prefetch_span(self.table + row.columns[j] * stride, stride)

    cdef Row* next(self) noexcept nogil:
        self.load_ahead(self.position + LOOKAHEAD)
        self.position += 1
        return &self.ring[(self.position - 1) % RING_SIZE]
