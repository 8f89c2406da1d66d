from libc.stdint cimport int32_t, uint64_t

from sklearn_recsys._core.rows cimport Row


cdef class Backup:
    cdef object array
    cdef const double[:, ::1] table
    cdef double[:, ::1] entries
    cdef int32_t[::1] columns
    cdef uint64_t[::1] met  # a bit for each column
    cdef Py_ssize_t size

    cdef void save(self, const Row* row) noexcept nogil
