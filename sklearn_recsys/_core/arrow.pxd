from libc.stdint cimport int64_t, uint8_t


cdef extern from "arrow.h":
    struct ArrowSchema:
        const char* format
        void (*release)(ArrowSchema*) noexcept nogil

    struct ArrowArray:
        int64_t length, offset
        const void** buffers
        void (*release)(ArrowArray*) noexcept nogil

    struct ArrowArrayStream:
        int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
        int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil


cdef struct Text:
    const uint8_t* start  # NULL for a missing value
    Py_ssize_t size


cdef class TextStream:
    cdef object column, capsule
    cdef ArrowArrayStream* stream
    cdef ArrowArray chunk
    cdef char layout
    cdef int64_t position

    cdef int next_chunk(self) except -1 nogil
    cdef Py_ssize_t n_ready(self) except -1 nogil
    cdef Py_ssize_t read(self, Text* texts, Py_ssize_t most) except -1 nogil
