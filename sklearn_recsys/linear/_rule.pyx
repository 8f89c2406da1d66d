"""The interface of an update rule."""

from libc.math cimport expm1, sqrt


cdef class Rule:
    """How weights follow from their state, and how a gradient changes that state.

    Each weight has `n_slots` numbers of state, all zero at first. A rule sees only the `n` weights
    of one row, gathered slot by slot: `state[slot * n + j]`. Its loops can therefore be vectorized,
    and it never deals with storage, classes or losses.
    """

    def __init__(self, double learning_rate, double beta, double l1, double l2, bint decays):
        self.learning_rate, self.inverse_rate = learning_rate, 1 / learning_rate
        self.beta = max(beta, 1e-100)  # so that a feature without gradients never divides 0 by 0
        self.l1 = l1
        self.l2 = l2
        self.decays = decays

    cdef double counted(self, double t) noexcept nogil:
        """What t rows count for, after fading."""
        return -expm1(-self.decay * t) / expm1(self.decay) if self.decay else t

    cdef double step_at(self, double t) noexcept nogil:
        """The step of row t, counted from 1, under a schedule that all weights share."""
        if not self.decays:
            return self.learning_rate
        return self.learning_rate / sqrt(max(self.counted(t), 1.0))

    cdef void weigh(self, double* state, Py_ssize_t n, const Clock* clock,
                    double* weights) noexcept nogil:
        """Write the current weights, with all the regularization that is due.

        `state` is a copy, which a rule may bring up to date for `update`.
        """

    cdef void update(self, double* state, Py_ssize_t n, const Clock* clock, const double* weights,
                     const double* gradients) noexcept nogil:
        """Learn one row. The clock does not count it yet."""

    cdef void fade(self, double* state, Py_ssize_t n, const Clock* clock, const double* shares,
                   double* scratch) noexcept nogil:
        """Make each weight's past gradients count for a share of what they did."""
        cdef Py_ssize_t slot, j
        for slot in range(self.n_slots):
            for j in range(n):
                state[slot * n + j] *= shares[j]

    cdef void tick(self, Clock* clock) noexcept nogil:
        """Count a learned row."""
        clock.n_rows += 1

    def advance(self, double[::1] clock, Py_ssize_t n_rows):
        """Count rows that were learned elsewhere."""
        with nogil:
            for _ in range(n_rows):
                self.tick(<Clock*>&clock[0])
