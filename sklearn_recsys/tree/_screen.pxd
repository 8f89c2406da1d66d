cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t


@cython.final
cdef class Screen:
    cdef object max_features
    cdef bint is_active, has_sets
    cdef Py_ssize_t n_drawn, most_columns
    cdef const uint8_t[::1] allowed
    cdef uint8_t[:, ::1] marks
    cdef const int32_t[::1] owners
    cdef const uint8_t[:, ::1] sets
    cdef int32_t[::1] parents, features, path
    cdef uint64_t[::1] keys

    cdef int start(self, draw) except -1
    cdef void add_children(self, Py_ssize_t node, Py_ssize_t left,
                           Py_ssize_t feature) noexcept nogil
    cdef const uint8_t* mark(self, Py_ssize_t node, Py_ssize_t place) noexcept nogil
    cdef void mark_companions(self, Py_ssize_t node, uint8_t* marks) noexcept nogil
