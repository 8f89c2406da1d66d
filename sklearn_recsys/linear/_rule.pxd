from libc.math cimport copysign, fabs


cdef struct Clock:
    double n_rows  # learned so far
    double elapsed  # the sum of the steps so far, for rules that need it


cdef class Rule:
    cdef readonly Py_ssize_t n_slots
    cdef double learning_rate, inverse_rate, beta, l1, l2
    cdef double decay  # log(2) / half_life, or 0
    cdef bint decays

    cdef double counted(self, double t) noexcept nogil
    cdef double step_at(self, double t) noexcept nogil
    cdef void weigh(self, double* state, Py_ssize_t n, const Clock* clock,
                    double* weights) noexcept nogil
    cdef void update(self, double* state, Py_ssize_t n, const Clock* clock, const double* weights,
                     const double* gradients) noexcept nogil
    cdef void fade(self, double* state, Py_ssize_t n, const Clock* clock, const double* shares,
                   double* scratch) noexcept nogil
    cdef void tick(self, Clock* clock) noexcept nogil


cdef inline double soft_threshold(double value, double threshold) noexcept nogil:
    return copysign(max(fabs(value) - threshold, 0.0), value)
