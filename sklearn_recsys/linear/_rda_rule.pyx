"""Regularized dual averaging (Xiao 2010), and its AdaGrad form (Duchi et al. 2011).

After t rows a weight is -soft(G, t l1) / (1 / step + t l2), where G sums its gradients. It moves
while its feature is absent, but it is only ever computed on demand.
"""

from libc.math cimport sqrt

from sklearn_recsys._core.simd cimport vectorized_void
from sklearn_recsys.linear._rule cimport Clock, Rule, soft_threshold


cdef class PlainRDA(Rule):
    """The one slot is G."""

    def __cinit__(self):
        self.n_slots = 1

    cdef vectorized_void weigh(self, double* state, Py_ssize_t n, const Clock* clock,
                               double* weights) noexcept nogil:
        cdef double t = self.counted(clock.n_rows), threshold = t * self.l1
        cdef double scale = -1 / (1 / self.step_at(clock.n_rows) + t * self.l2)
        cdef Py_ssize_t j
        for j in range(n):
            weights[j] = scale * soft_threshold(state[j], threshold)

    cdef vectorized_void update(self, double* state, Py_ssize_t n, const Clock* clock,
                                const double* weights, const double* gradients) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(n):
            state[j] += gradients[j]


cdef class AdaptiveRDA(Rule):
    """The slots are G and the sum of the squared gradients."""

    def __cinit__(self):
        self.n_slots = 2

    cdef vectorized_void weigh(self, double* state, Py_ssize_t n, const Clock* clock,
                               double* weights) noexcept nogil:
        cdef const double* squares = state + n
        cdef double t = self.counted(clock.n_rows)
        cdef double rate = self.learning_rate, threshold = t * self.l1
        cdef double floor = self.beta + rate * t * self.l2
        cdef Py_ssize_t j
        for j in range(n):
            weights[j] = -rate * soft_threshold(state[j], threshold) / (floor + sqrt(squares[j]))

    cdef vectorized_void update(self, double* state, Py_ssize_t n, const Clock* clock,
                                const double* weights, const double* gradients) noexcept nogil:
        cdef double* squares = state + n
        cdef Py_ssize_t j
        for j in range(n):
            state[j] += gradients[j]
            squares[j] += gradients[j] * gradients[j]

    cdef void fade(self, double* state, Py_ssize_t n, const Clock* clock, const double* shares,
                   double* scratch) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(n):
            state[j] *= shares[j]
            state[n + j] *= shares[j] * shares[j]
