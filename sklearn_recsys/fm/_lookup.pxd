from libc.stdint cimport int32_t

cdef enum:
    LEAD = 64  # how many non-zeros ahead of its use an entry is fetched


cdef class Lookup:
    cdef char** slots
    cdef float* values
    cdef int32_t* columns
    cdef int32_t* sizes
