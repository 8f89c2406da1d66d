"""From the keys of one row to its sorted, distinct columns."""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from sklearn_recsys._core.simd cimport vectorized_size, vectorized_void


cdef inline vectorized_void to_columns(const uint64_t* keys, Py_ssize_t n, uint32_t n_features,
                                       int32_t* columns) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        columns[i] = <int32_t>(((keys[i] >> 32) * n_features) >> 32)


cdef inline vectorized_size place(const int32_t* ranks, const int32_t* columns,
                                  const double* values, const uint8_t* row_fields, Py_ssize_t n,
                                  int32_t* indices, float* data, uint8_t* fields) noexcept nogil:
    """Write the row in order, and return its size. Equal columns have equal ranks, and add up."""
    cdef Py_ssize_t i, size = 0
    cdef int32_t rank, column, n_zeros = 0
    cdef uint8_t field
    for i in range(n):
        data[i] = 0
    for i in range(n):
        rank, column, field = ranks[i], columns[i], row_fields[i]
        data[rank] += <float>values[i]
        indices[rank], fields[rank] = column, field
    for i in range(n):
        n_zeros += data[i] == 0
    if n_zeros == 0:
        return n
    for i in range(n):
        if data[i] != 0:
            indices[size], data[size], fields[size] = indices[i], data[i], fields[i]
            size += 1
    return size
