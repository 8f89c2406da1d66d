cdef extern from "simd512.h" nogil:
    ctypedef void widely_vectorized_void "WIDELY_VECTORIZED void"

    bint may_use_avx512()
