from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

cdef enum:
    BLOCK = 256  # rows; as SWEEP_BLOCK in sweep.h


cdef class Sweeper:
    cdef bint uses_avx512
    cdef const uint8_t[::1] takes
    cdef const int64_t[::1] first_tests, first_leaves, first_scales, first_bounds
    cdef const int32_t[:, ::1] tests
    cdef const int8_t[:, ::1] sides
    cdef const int32_t[::1] depths, leaf_nodes
    cdef const double[::1] leaf_values
    cdef double[::1] heaps
    cdef Py_ssize_t rank_bytes

    cdef void rank(self, Py_ssize_t slot, const double* values, Py_ssize_t n,
                   int8_t* ranks) noexcept nogil
    cdef void sweep(self, Py_ssize_t tree, const int8_t* ranks, uint8_t* leaves) noexcept nogil
    cdef void add_scores(self, Py_ssize_t tree, const int8_t* ranks, Py_ssize_t n,
                         double* scores) noexcept nogil
    cdef void find_nodes(self, Py_ssize_t tree, const int8_t* ranks, Py_ssize_t n,
                         int32_t* nodes) noexcept nogil
