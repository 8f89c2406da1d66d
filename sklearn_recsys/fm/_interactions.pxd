from sklearn_recsys.fm._entry cimport Steps, Terms


cdef class Interactions:
    cdef void score(self, const Terms* terms, float scale, Py_ssize_t output,
                    double* total) noexcept nogil
    cdef void learn(self, const Terms* terms, float scale, Py_ssize_t output, float dloss,
                    float row_weight, const Steps* steps, float* moved) noexcept nogil
