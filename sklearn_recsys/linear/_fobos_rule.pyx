"""Forward-backward splitting (Duchi and Singer 2009), and its AdaGrad form.

Every row shrinks every weight: w = soft(w - step g, step l1) / (1 + step l2). Here the state holds
a weight as it was after its last gradient step, and all the shrinking since is applied on reading.

Until w reaches zero, a row divides |w| + l1 / l2 by 1 + step l2, whatever the step. Many rows
therefore act through one number, the sum of log(1 + step l2) / l2, called the elapsed time. It
tends to the sum of the steps as l2 vanishes and, unlike a running product, it never overflows.
"""

from libc.math cimport copysign, fabs, sqrt
from libc.string cimport memcpy

from sklearn_recsys._core.simd cimport vector_expm1, vector_log1p, vectorized_void
from sklearn_recsys.linear._rule cimport Clock, Rule, soft_threshold


cdef inline void shrink(const double* stale, Py_ssize_t n, double l1, double l2,
                        double* weights) noexcept nogil:
    """On entry, `weights` holds the time that has elapsed for each stale weight."""
    cdef Py_ssize_t j
    cdef double size, offset
    if l2 == 0:
        for j in range(n):
            weights[j] = soft_threshold(stale[j], weights[j] * l1)
    else:
        offset = min(l1 / l2, 1e300)
        for j in range(n):
            size = fabs(stale[j])
            size += (size + offset) * vector_expm1(-l2 * weights[j])
            weights[j] = copysign(max(size, 0.0), stale[j])


cdef inline double duration(double step, double l2) noexcept nogil:
    return vector_log1p(min(step * l2, 1e300)) * (1 / l2) if l2 > 1e-300 else step


cdef class PlainFOBOS(Rule):
    """The slots are the stale weight and the elapsed time at its last gradient step."""

    def __cinit__(self):
        self.n_slots = 2

    cdef vectorized_void weigh(self, double* state, Py_ssize_t n, const Clock* clock,
                               double* weights) noexcept nogil:
        cdef double now = clock.elapsed
        cdef Py_ssize_t j
        for j in range(n):
            weights[j] = now - state[n + j]
        shrink(state, n, self.l1, self.l2, weights)

    cdef vectorized_void update(self, double* state, Py_ssize_t n, const Clock* clock,
                                const double* weights, const double* gradients) noexcept nogil:
        cdef double now = clock.elapsed, step = self.step_at(clock.n_rows + 1)
        cdef Py_ssize_t j
        for j in range(n):
            state[j] = weights[j] - step * gradients[j]
            state[n + j] = now

    cdef void fade(self, double* state, Py_ssize_t n, const Clock* clock, const double* shares,
                   double* scratch) noexcept nogil:
        """It keeps no sums. Its steps stay large through `step_at`."""

    cdef void tick(self, Clock* clock) noexcept nogil:
        clock.n_rows += 1
        clock.elapsed += duration(self.step_at(clock.n_rows), self.l2)


cdef class AdaptiveFOBOS(Rule):
    """The slots are the stale weight, the row count at its last gradient step, and sqrt(n).

    A weight's step is constant while its feature is absent.
    """

    def __cinit__(self):
        self.n_slots = 3

    cdef vectorized_void weigh(self, double* state, Py_ssize_t n, const Clock* clock,
                               double* weights) noexcept nogil:
        cdef const double* root = state + 2 * n
        cdef double now = clock.n_rows, rate = self.learning_rate, beta = self.beta, l2 = self.l2
        cdef Py_ssize_t j
        if self.l1 == 0 and l2 == 0:  # saves a division a weight
            memcpy(weights, state, n * sizeof(double))
            return
        for j in range(n):
            weights[j] = (now - state[n + j]) * duration(rate / (beta + root[j]), l2)
        shrink(state, n, self.l1, l2, weights)

    cdef vectorized_void update(self, double* state, Py_ssize_t n, const Clock* clock,
                                const double* weights, const double* gradients) noexcept nogil:
        cdef double* root = state + 2 * n
        cdef double now = clock.n_rows, rate = self.learning_rate, beta = self.beta
        cdef Py_ssize_t j
        for j in range(n):
            root[j] = sqrt(root[j] * root[j] + gradients[j] * gradients[j])
            state[j] = weights[j] - rate * gradients[j] / (beta + root[j])
        for j in range(n):
            state[n + j] = now

    cdef void fade(self, double* state, Py_ssize_t n, const Clock* clock, const double* shares,
                   double* scratch) noexcept nogil:
        """The weight fades as FTRL's does, whose z is a multiple of w (beta + sqrt(n))."""
        cdef double* root = state + 2 * n
        cdef double beta = self.beta
        cdef Py_ssize_t j
        self.weigh(state, n, clock, scratch)
        for j in range(n):
            state[j] = scratch[j] * (shares[j] * (beta + root[j]) / (beta + shares[j] * root[j]))
            state[n + j] = clock.n_rows
            root[j] *= shares[j]
