from libc.stdint cimport int32_t, int64_t


cdef extern from "sums.h" nogil:
    ctypedef struct Sums:
        int64_t gradient
        int64_t hessian  # at least 1 for every row, so 0 means empty

    ctypedef struct SumsVector:
        pass

    SumsVector load_sums(const Sums* sums)
    void add_to(Sums* total, SumsVector sums)
    int32_t pack(int64_t gradient, int64_t hessian)
    Sums unpack(int32_t packed)


cdef inline Sums minus(Sums a, Sums b) noexcept nogil:
    return Sums(a.gradient - b.gradient, a.hessian - b.hessian)
