"""The rules of a model that forgets, and of one that no longer learns."""

from libc.string cimport memcpy

from sklearn_recsys._core.simd cimport vector_expm1, vectorized_void
from sklearn_recsys.linear._rule cimport Clock, Rule


cdef class Fading(Rule):
    """Another rule, under which a gradient counts half after each half-life.

    It adds a last slot: the row count at the weight's last gradient step. All the fading since then
    is applied on reading, so a row costs nothing for the features that it lacks.
    """

    cdef Rule inner

    def __init__(self, Rule inner, double decay):
        self.inner, self.n_slots = inner, inner.n_slots + 1
        self.decay = inner.decay = decay

    cdef vectorized_void weigh(self, double* state, Py_ssize_t n, const Clock* clock,
                               double* weights) noexcept nogil:
        cdef double* stamps = state + self.inner.n_slots * n
        cdef double now = clock.n_rows, decay = self.decay
        cdef Py_ssize_t j
        for j in range(n):  # each becomes the share that is left, until `update` stamps it again
            stamps[j] = 1 + vector_expm1(decay * min(stamps[j] - now, 0.0))
        self.inner.fade(state, n, clock, stamps, weights)
        self.inner.weigh(state, n, clock, weights)

    cdef void update(self, double* state, Py_ssize_t n, const Clock* clock, const double* weights,
                     const double* gradients) noexcept nogil:
        cdef double* stamps = state + self.inner.n_slots * n
        cdef Py_ssize_t j
        self.inner.update(state, n, clock, weights, gradients)
        for j in range(n):
            stamps[j] = clock.n_rows

    cdef void tick(self, Clock* clock) noexcept nogil:
        self.inner.tick(clock)


cdef class Fixed(Rule):
    """The one slot is the weight."""

    def __init__(self):
        self.n_slots = 1

    cdef void weigh(self, double* state, Py_ssize_t n, const Clock* clock,
                    double* weights) noexcept nogil:
        memcpy(weights, state, n * sizeof(double))
