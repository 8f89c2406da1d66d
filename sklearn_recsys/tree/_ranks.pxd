from libc.stdint cimport uint8_t


cdef extern from "ranks.h" nogil:
    enum:
        RANKS_AT_ONCE
        LEAST_HEAP

    int heap_depth(Py_ssize_t n_bounds)
    void fill_heap(double* heap, const double* bounds, Py_ssize_t n_bounds)
    void rank_values(bint uses_avx512, const double* values, const double* heap, int depth,
                     uint8_t missing, uint8_t* ranks)
