from sklearn_recsys.tree._sums cimport Sums


cdef class HistogramPool:
    cdef Py_ssize_t n_bytes, capacity, n_made, n_lent
    cdef Sums** made
    cdef Sums** spare  # from `n_lent` to `n_made`

    cdef Sums* borrow(self) except NULL nogil
    cdef void give_back(self, Sums* histogram) noexcept nogil
    cdef void recall_all(self) noexcept nogil
    cdef bint is_low(self) noexcept nogil
