"""From the keys of one row to its sorted, distinct columns."""

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from sklearn_recsys._core.simd cimport vectorized_size, vectorized_void


cdef inline vectorized_void to_columns(const uint64_t* keys, Py_ssize_t n, uint32_t n_features,
                                       int32_t* columns) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        columns[i] = <int32_t>(((keys[i] >> 32) * n_features) >> 32)


cdef inline void rank_by_radix(const int32_t* columns, Py_ssize_t n, int32_t* order,
                               int32_t* ranks) noexcept nogil:
    """As `count_smaller`, for a long row. `order` is scratch space."""
    cdef int32_t[256] starts
    cdef int32_t* source = order
    cdef int32_t* target = ranks
    cdef int32_t i, byte, digit, total, rank = 0
    for i in range(n):
        order[i] = i
    for byte in range(4):  # an even number of swaps, so the result is in `order`
        memset(starts, 0, sizeof(starts))
        for i in range(n):
            starts[columns[i] >> 8 * byte & 255] += 1
        total = 0
        for digit in range(256):
            starts[digit], total = total, total + starts[digit]
        for i in range(n):
            digit = columns[source[i]] >> 8 * byte & 255
            target[starts[digit]] = source[i]
            starts[digit] += 1
        source, target = target, source
    for i in range(n):
        if columns[order[i]] != columns[order[rank]]:
            rank = i
        ranks[order[i]] = rank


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
