from libc.stdint cimport int32_t, int64_t

from sklearn_recsys._core.simd cimport prefetch, prefetch_span


cdef struct Row:
    # The non-zero entries of one row, by rising column. A reader's arrays go on past `size`, up to
    # `padded(longest_row, 8)`, with what other rows left there, so a loop needs no ragged end.
    Py_ssize_t size
    int32_t* columns
    double* values


cdef inline Py_ssize_t padded(Py_ssize_t size, Py_ssize_t multiple) noexcept nogil:
    return (size + multiple - 1) & -multiple


cdef class Rows:
    cdef readonly object matrix
    cdef readonly Py_ssize_t n_rows, n_features, longest_row, n_stored
    cdef object columns_in_use, first_rows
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
    cdef Row* following  # the row after the current one
    cdef Row* upcoming  # and the one after that
    cdef double* values

    cdef void load_ahead(self, Py_ssize_t position) noexcept nogil
    cdef Row* next(self) noexcept nogil


cdef inline void prefetch_entries_of(const Row* row, Py_ssize_t start, Py_ssize_t stop,
                                     const void* table, Py_ssize_t stride) noexcept nogil:
    """Fetch, for some columns of a row, their `stride` bytes of an aligned table."""
    cdef Py_ssize_t j
    if stride <= 64 and (stride & (stride - 1)) == 0:  # an entry lies in one cache line
        for j in range(start, stop):
            prefetch(<const char*>table + row.columns[j] * stride)
    else:
        for j in range(start, stop):
            prefetch_span(<const char*>table + row.columns[j] * stride, stride)
