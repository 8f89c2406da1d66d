from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t


cdef packed struct Feature:
    int64_t offset  # of its bins in a histogram; -1 for a wide feature
    int64_t first_bound
    int32_t column  # of X
    int32_t slot  # its place among the narrow, the wide or the sparse columns
    int32_t n_values  # bins, without the one for missing values, which comes last
    int32_t zero_bin
    int32_t has_missing
    int32_t is_categorical


cdef class Bins:
    cdef readonly Py_ssize_t n_rows, histogram_size, most_bins
    cdef readonly bint is_sparse, is_exact
    cdef readonly const Feature[::1] features
    cdef const double[::1] bounds

    cdef const uint8_t[:, ::1] narrow
    cdef const uint32_t[:, ::1] wide

    cdef const int64_t[::1] column_starts
    cdef const int32_t[::1] column_rows
    cdef const uint32_t[::1] column_bins
    cdef const int64_t[::1] row_starts
    cdef const uint32_t[::1] row_cells
