from libc.stdint cimport int64_t, uint64_t


cdef extern from "simd.h" nogil:
    # Cython has no syntax for C attributes, so they travel in the return type.
    ctypedef void vectorized_void "VECTORIZED void"
    ctypedef Py_ssize_t vectorized_size "VECTORIZED Py_ssize_t"

    void prefetch(const void* address)
    void prefetch_far(const void* address)
    uint64_t bits_of(double x)
    double double_of(uint64_t bits)
    int lowest_set_bit(uint64_t word)
    int64_t vector_round(double x)
    double vector_exp(double x)
    double vector_expm1(double x)
    double vector_log1p(double x)


cdef inline void prefetch_span(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t offset = 0
    while offset < n_bytes - 1:
        prefetch(<const char*>start + offset)
        offset += 64
    prefetch(<const char*>start + n_bytes - 1)


cdef inline void prefetch_stream(const void* item) noexcept nogil:
    """For an array that is read an item a row. The hardware loses its track among the misses."""
    prefetch(<const char*>item + 128)
