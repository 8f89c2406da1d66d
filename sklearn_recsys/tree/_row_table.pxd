cimport cython
from libc.stdint cimport int32_t, uint8_t

from sklearn_recsys.tree._bins cimport Bins


@cython.final
cdef class RowTable:
    cdef Bins bins
    cdef int n_threads
    cdef object slots
    cdef uint8_t[::1] cells
    cdef const int32_t[::1] places
    cdef Py_ssize_t stride

    cdef int hold(self, slots) except -1
