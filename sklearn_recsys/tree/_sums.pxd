from libc.stdint cimport int64_t, uint8_t


cdef extern from "sums.h" nogil:
    ctypedef struct Sums:
        int64_t gradient
        int64_t hessian  # at least 1 for every row, so 0 means empty

    ctypedef struct SumsVector:
        pass

    SumsVector load_sums(const Sums* sums)
    void add_to(Sums* total, SumsVector sums)

    enum:
        SPACING
        WORDS_PER_PASS

    void add_row(Sums* histogram, const uint8_t* bins, Py_ssize_t n_words, SumsVector sums)


cdef inline Sums minus(Sums a, Sums b) noexcept nogil:
    return Sums(a.gradient - b.gradient, a.hessian - b.hessian)
