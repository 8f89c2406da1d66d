from libc.stdint cimport int32_t, int64_t


cdef struct Row:
    # The non-zero entries of one row, by rising column.
    Py_ssize_t index
    Py_ssize_t size
    int32_t* columns
    double* values


cdef class Rows:
    cdef readonly object matrix
    cdef readonly Py_ssize_t n_rows, n_features, longest_row, n_stored
    cdef bint is_sparse, is_double, has_wide_indices
    cdef const char* values
    cdef const void* indices
    cdef const void* indptr
    cdef Py_ssize_t row_stride, column_stride

    cdef Py_ssize_t start_of(self, Py_ssize_t i) noexcept nogil
    cdef void load(self, Py_ssize_t i, Row* row) noexcept nogil
    cdef void prefetch_start(self, Py_ssize_t i) noexcept nogil
    cdef void prefetch_entries(self, Py_ssize_t i) noexcept nogil


cdef enum:
    RING_SIZE = 4


cdef class RowReader:
    cdef Rows rows
    cdef const int64_t[::1] order
    cdef Py_ssize_t position
    cdef Row ring[RING_SIZE]
    cdef int32_t[:, ::1] columns
    cdef double[:, ::1] values
    cdef const char* table
    cdef Py_ssize_t table_stride

    cdef void prefetch_from(self, const void* table, Py_ssize_t stride) noexcept nogil
    cdef void load_ahead(self, Py_ssize_t position) noexcept nogil
    cdef Row* next(self) noexcept nogil
