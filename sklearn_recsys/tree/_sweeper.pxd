from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

cdef enum:
    BLOCK = 128  # rows; as SWEEP_BLOCK in sweep.h


cdef class Sweeper:
    cdef const uint8_t[::1] takes
    cdef const int64_t[::1] first_tests, first_thresholds
    cdef const int32_t[:, ::1] tests
    cdef const int8_t[:, ::1] sides
    cdef const int32_t[::1] slots
    cdef const double[::1] thresholds
    cdef Py_ssize_t rank_bytes

    cdef void rank(self, const double* table, Py_ssize_t n, uint8_t* ranks) noexcept nogil
    cdef void sweep(self, Py_ssize_t tree, const uint8_t* ranks, int32_t* leaves) noexcept nogil
