from libc.stdint cimport int32_t, uint8_t, uint32_t

from sklearn_recsys.tree._bins cimport Bins, Feature


cdef struct Range:
    uint32_t start
    uint32_t stop


cdef class Partition:
    cdef Bins bins
    cdef int n_shards
    cdef uint32_t[::1] order, scratch
    cdef uint32_t[:, :, ::1] ranges
    cdef uint8_t[::1] marks

    cdef Range* ranges_of(self, Py_ssize_t node) noexcept nogil
    cdef Py_ssize_t size(self, Py_ssize_t node) noexcept nogil
    cdef void reset(self, const uint8_t* left_out) noexcept nogil
    cdef void split(self, Py_ssize_t node, Py_ssize_t left, const Feature* feature,
                    const uint8_t* goes_right) noexcept nogil
    cdef void label_rows(self, const int32_t* leaves, const int32_t* labels, Py_ssize_t n_leaves,
                         int32_t* leaf_of_row) noexcept nogil
