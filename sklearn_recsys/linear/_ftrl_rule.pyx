"""FTRL-Proximal: algorithm 1 of McMahan et al. (2013), "Ad click prediction".

Each weight solves argmin_w G w + l1 |w| + l2/2 w^2 + 1/2 sum_s sigma_s (w - w_s)^2.
"""

from libc.math cimport sqrt

from sklearn_recsys._core.simd cimport vectorized_void
from sklearn_recsys.linear._rule cimport Clock, Rule, soft_threshold


cdef class FTRL(Rule):
    """The slots are z and sqrt(n). Keeping the root saves two square roots an update."""

    def __cinit__(self):
        self.n_slots = 2

    cdef vectorized_void weigh(self, double* state, Py_ssize_t n, const Clock* clock,
                               double* weights) noexcept nogil:
        cdef const double* z = state
        cdef const double* root = state + n
        cdef double inverse_rate = self.inverse_rate, l1 = self.l1
        cdef double floor = self.beta * inverse_rate + self.l2
        cdef Py_ssize_t j
        for j in range(n):
            weights[j] = -soft_threshold(z[j], l1) / (floor + root[j] * inverse_rate)

    cdef vectorized_void update(self, double* state, Py_ssize_t n, const Clock* clock,
                                const double* weights, const double* gradients) noexcept nogil:
        cdef double* z = state
        cdef double* root = state + n
        cdef double new_root, inverse_rate = self.inverse_rate
        cdef Py_ssize_t j
        for j in range(n):
            new_root = sqrt(root[j] * root[j] + gradients[j] * gradients[j])
            z[j] += gradients[j] - (new_root - root[j]) * inverse_rate * weights[j]
            root[j] = new_root
