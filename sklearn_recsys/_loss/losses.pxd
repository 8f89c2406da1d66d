cdef class Loss:
    cdef readonly Py_ssize_t n_outputs
    cdef readonly double largest_score

    cdef double evaluate(self, const double* scores, double target, double* slopes) noexcept nogil
