"""One view of a checked matrix, whatever its storage, for kernels that go row by row.

Zeros are dropped as a row is read, so every storage of a matrix gives a kernel the same bits.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.simd cimport (
    bits_of, prefetch, prefetch_span, prefetch_stream, vectorized_size, vectorized_void,
)
from sklearn_recsys._core.types cimport index_t, real_t

import numpy as np

from sklearn_recsys._core.threads import map_in_threads

cdef enum:
    LOOKAHEAD = 2  # rows; enough to hide a cache miss, and less than RING_SIZE
    COHORT = 32768  # columns
    STRETCH = 256  # entries
    WORTH_A_THREAD = 1048576  # entries


cdef const char* address_of(array) except? NULL:
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    cdef const char* address = <const char*>buffer.buf
    PyBuffer_Release(&buffer)
    return address


cdef inline void load_sparse(const real_t* values, const index_t* indices, Py_ssize_t start,
                             Py_ssize_t stop, Row* row) noexcept nogil:
    cdef Py_ssize_t j
    cdef int32_t* columns = row.columns
    cdef double* copies = row.values
    cdef int n_zeros = 0
    for j in range(stop - start):
        columns[j] = <int32_t>indices[start + j]
    for j in range(stop - start):
        copies[j] = values[start + j]
        n_zeros += values[start + j] == 0
    row.size = stop - start
    if n_zeros:
        drop_zeros(row)


cdef inline void load_dense(const real_t* first, Py_ssize_t stride, Py_ssize_t n,
                            Row* row) noexcept nogil:
    cdef Py_ssize_t j, size = 0
    cdef double value
    for j in range(n):
        value = (<const real_t*>(<const char*>first + j * stride))[0]
        if value != 0:
            row.columns[size], row.values[size] = <int32_t>j, value
            size += 1
    row.size = size


cdef void drop_zeros(Row* row) noexcept nogil:
    cdef Py_ssize_t j, size = 0
    for j in range(row.size):
        if row.values[j] != 0:
            row.columns[size], row.values[size] = row.columns[j], row.values[j]
            size += 1
    row.size = size


cdef inline Py_ssize_t list_unmet(const index_t* indices, Py_ssize_t n, const uint32_t* met,
                                  int32_t* unmet) noexcept nogil:
    """It only reads the bits, so that the processor need not wait for one before the next."""
    cdef Py_ssize_t j, n_unmet = 0
    cdef uint32_t column
    for j in range(n):  # without a branch, which would guess badly
        unmet[n_unmet] = column = indices[j]
        n_unmet += ~met[column // 32] >> column % 32 & 1
    return n_unmet


def first_uses(const index_t[::1] indptr, const index_t[::1] indices, Py_ssize_t width):
    """The columns of a CSR matrix in order of arrival, and a row no later than each `COHORT`."""
    cdef Py_ssize_t j, size, n = 0, n_cohorts = 0, start = indptr[0]
    cdef Py_ssize_t stop = indptr[indptr.shape[0] - 1]
    cdef uint32_t column, word
    cdef int32_t[STRETCH] unmet
    cdef uint32_t[::1] met = np.zeros(width // 32 + 1, np.uint32)  # bits, to stay in the cache
    cdef int32_t[::1] columns = np.empty(min(width, stop) + 1, np.int32)
    cdef int64_t[::1] starts = np.empty(width // COHORT + 1, np.int64)
    with nogil:
        while start < stop:
            size = min(stop - start, <Py_ssize_t>STRETCH)
            prefetch_span(&indices[start] + 4 * STRETCH, STRETCH * sizeof(index_t))
            for j in range(list_unmet(&indices[start], size, &met[0], unmet)):
                columns[n] = column = unmet[j]
                word = met[column // 32]
                met[column // 32] = word | 1u << column % 32
                n += ~word >> column % 32 & 1
            if n_cohorts * COHORT < n:
                starts[n_cohorts] = start
                n_cohorts += 1
            start += size
    firsts = starts.base[:n_cohorts].astype(indptr.base.dtype)
    return columns.base[:n], np.searchsorted(indptr, firsts, "right") - 1


def first_uses_in_parts(X, Py_ssize_t n_parts):
    """The same, from a thread for each part."""
    cuts = np.linspace(0, X.shape[0], n_parts + 1).astype(np.int64)
    spans = [X.indptr[cuts[i]:cuts[i + 1] + 1] for i in range(n_parts)]
    parts = map_in_threads(lambda span: first_uses(span, X.indices, X.shape[1]), spans, n_parts)
    # The parts' cohorts are the rows of a far smaller matrix, with the same order of arrival.
    cohorts = [found[i:i + COHORT] for found, _ in parts for i in range(0, len(found), COHORT)]
    indptr = np.cumsum([0, *map(len, cohorts)], dtype=X.indptr.dtype)
    columns, firsts = first_uses(indptr, np.concatenate(cohorts, dtype=indptr.dtype), X.shape[1])
    return columns, np.concatenate([cuts[i] + parts[i][1] for i in range(n_parts)])[firsts]


cdef distinct(const int32_t[::1] values):
    """In order of arrival, through a hash table, at a cost that does not follow their range."""
    cdef Py_ssize_t j, place, n = 0, size = 2 * values.shape[0]
    cdef int32_t[::1] work = np.zeros(size + values.shape[0], np.int32)  # the table, and the result
    for j in range(values.shape[0]):
        place = (mix(values[j]) >> 32) * size >> 32
        while work[place] and work[place] != ~values[j]:
            place = (place + 1) % size
        if not work[place]:
            work[place], work[size + n] = ~values[j], values[j]
            n += 1
    return work.base[size:size + n]


cdef vectorized_size hash_of(const Row* row) noexcept nogil:
    cdef Py_ssize_t j
    cdef uint64_t total = 0
    for j in range(padded(row.size, 4)):
        total += mix(mix(row.columns[j]) ^ bits_of(row.values[j])) & -<uint64_t>(j < row.size)
    return <Py_ssize_t>total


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

    cdef vectorized_void load(self, Py_ssize_t i, Row* row) noexcept nogil:
        cdef const char* first
        cdef Py_ssize_t start, stop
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

    def used_columns(self, Py_ssize_t n_threads=1):
        """The distinct columns that may hold a non-zero, in order of arrival.

        The cost follows the stored entries, and not the width.
        """
        if self.columns_in_use is not None:
            return self.columns_in_use
        X, n_parts = self.matrix, min(n_threads, self.n_stored // WORTH_A_THREAD)
        if not self.is_sparse:
            self.columns_in_use = np.arange(self.n_features)
        elif self.n_stored <= self.n_features // 256:
            self.columns_in_use = distinct(X.indices[:self.n_stored].astype(np.int32, copy=False))
        elif n_parts > 1:
            self.columns_in_use, self.first_rows = first_uses_in_parts(X, n_parts)
        else:
            self.columns_in_use, self.first_rows = first_uses(X.indptr, X.indices, self.n_features)
        return self.columns_in_use

    def cohorts(self, Py_ssize_t n_threads):
        """`used_columns` in parts, each with a row before which none of its columns is used."""
        columns = self.used_columns(n_threads)
        return [
            (0 if self.first_rows is None else self.first_rows[i // COHORT], columns[i:i + COHORT])
            for i in range(0, len(columns), COHORT)
        ]

    def row_hashes(self, const int64_t[::1] order):
        """A 64-bit hash of the content of each given row."""
        cdef RowReader reader = RowReader(self, order)
        cdef Py_ssize_t i
        result = np.empty(order.shape[0], np.uint64)
        cdef uint64_t[::1] hashes = result
        with nogil:
            for i in range(order.shape[0]):
                hashes[i] = <uint64_t>hash_of(reader.next())
        return result


@cython.final
cdef class RowReader:
    """Yields rows in a given order, having loaded each a little before it is needed."""

    def __init__(self, Rows rows, const int64_t[::1] order):
        cdef Py_ssize_t slot, capacity = padded(rows.longest_row, 8)
        cdef size_t n_bytes = RING_SIZE * capacity * (sizeof(double) + sizeof(int32_t))
        self.rows = rows
        self.order = order
        self.values = <double*>memset(allocate(n_bytes), 0, n_bytes)
        cdef int32_t* columns = <int32_t*>(self.values + RING_SIZE * capacity)
        for slot in range(RING_SIZE):
            self.ring[slot].values = self.values + slot * capacity
            self.ring[slot].columns = columns + slot * capacity
        for slot in range(LOOKAHEAD):
            self.load_ahead(slot)
        self.following = &self.ring[0]

    def __dealloc__(self):
        free(self.values)

    cdef void load_ahead(self, Py_ssize_t position) noexcept nogil:
        if position + 6 < self.order.shape[0]:
            prefetch_stream(&self.order[position + 6])
            self.rows.prefetch_start(self.order[position + 6])
            self.rows.prefetch_entries(self.order[position + 3])
        if position < self.order.shape[0]:
            self.rows.load(self.order[position], &self.ring[position % RING_SIZE])

    cdef Row* next(self) noexcept nogil:
        self.following = &self.ring[(self.position + 1) % RING_SIZE]
        self.upcoming = &self.ring[(self.position + LOOKAHEAD) % RING_SIZE]
        self.load_ahead(self.position + LOOKAHEAD)
        self.position += 1
        return &self.ring[(self.position - 1) % RING_SIZE]
