from libc.stdint cimport int32_t, uint8_t, uint32_t

from sklearn_recsys.tree._bins cimport Bins, Feature


cdef struct Range:
    uint32_t start
    uint32_t stop


cdef struct Division:  # of the rows of `node` between `left` and `left + 1`
    Py_ssize_t node, left
    const Feature* feature
    const uint8_t* goes_right  # by bin


cdef class Partition:
    cdef Bins bins
    cdef int n_shards, n_threads
    cdef object leaf_of_row
    cdef bint uses_avx512
    cdef uint32_t[::1] order, scratch, sizes
    cdef uint32_t[:, :, ::1] ranges
    cdef uint8_t[::1] marks

    cdef Range* ranges_of(self, Py_ssize_t node) noexcept nogil
    cdef Range rows_of(self, Py_ssize_t shard) noexcept nogil
    cdef Py_ssize_t size(self, Py_ssize_t node) noexcept nogil
    cdef void count(self, Py_ssize_t node) noexcept nogil
    cdef uint32_t* own_scratch(self) noexcept nogil
    cdef uint32_t divide_by_bytes(self, Range rows, const uint8_t* column,
                                  const uint8_t* goes_right, Py_ssize_t n_bins) noexcept nogil
    cdef void reset(self, const uint8_t* left_out) noexcept nogil
    cdef void split_shard(self, Py_ssize_t shard, Division division) noexcept nogil
    cdef void split(self, const Division* divisions, Py_ssize_t n) noexcept nogil
    cdef void label_rows(self, const int32_t* leaves, const int32_t* labels, Py_ssize_t n_leaves,
                         int32_t* leaf_of_row) noexcept nogil
