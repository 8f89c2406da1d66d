"""The interaction term of one row, and its gradient step, for the online solvers.

A term's factors enter as `a = scale * x * factors`. `learn` uses the sums that `score` left.
"""

from libc.math cimport sqrtf
from libc.stdlib cimport free
from libc.string cimport memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.rows cimport padded
from sklearn_recsys._core.simd cimport vectorized_void
from sklearn_recsys.fm._entry cimport (
    N_LANES,
    SGD,
    Lanes,
    entry_of,
    factors_of,
    lane_sum,
    prefetch_rest,
    splat,
    step_factors,
)

cdef enum:
    BATCH = 64


cdef class Interactions:
    cdef void score(self, const Terms* terms, float scale, Py_ssize_t output,
                    double* total) noexcept nogil:
        """Add the interactions to `total`."""

    cdef void learn(self, const Terms* terms, float scale, Py_ssize_t output, float dloss,
                    float row_weight, const Steps* steps, float* moved) noexcept nogil:
        """Step the factors, and add the squared length of the steps to `moved`."""


cdef class OneVector(Interactions):
    """A feature has one vector for all others. `room` counts the sums of one output."""

    cdef Py_ssize_t width, degree, room
    cdef Lanes* sums
    cdef Lanes* gradient

    def __init__(self, Py_ssize_t n_padded_factors, Py_ssize_t degree, Py_ssize_t n_outputs):
        self.width, self.degree = n_padded_factors // N_LANES, degree
        self.room = self.width * degree
        self.sums = <Lanes*>allocate((self.room * n_outputs + self.width) * sizeof(Lanes))
        self.gradient = self.sums + self.room * n_outputs

    def __dealloc__(self):
        free(self.sums)


cdef inline float score_pairs(Terms terms, float scale, Py_ssize_t first, Py_ssize_t n,
                              Lanes* sums) noexcept nogil:
    """The pairs in `n` vectors of factors, one or two, from the `first` on."""
    cdef Lanes a, x
    cdef Lanes[2] singles, pairs
    cdef Py_ssize_t j, c
    for c in range(2):
        singles[c] = pairs[c] = splat(<float>0)
    for j in range(terms.size):
        x = splat(terms.x[j])
        for c in range(n):
            a = x * factors_of(&terms, j)[first + c]
            pairs[c] = pairs[c] + a * singles[c]
            singles[c] = singles[c] + a
    for c in range(n):
        sums[first + c] = splat(scale) * singles[c]
    a = pairs[0] + pairs[1]
    return scale * (scale * lane_sum(a))


cdef inline float learn_pairs(Terms terms, float scale, const Lanes* sums, Py_ssize_t width,
                              float dloss, float row_weight, Steps steps) noexcept nogil:
    """`step_factors` for all terms in stages, so that roots and divisions vectorize.

    A term's gradient is `dloss * x * (sums - its own part)`. Its AdaGrad sum ignores that last
    part, so that one length serves the whole row.
    """
    cdef float[BATCH] squares
    cdef float[BATCH] towards
    cdef float[BATCH] keeps
    cdef Lanes toward, keep, lane_norms = splat(<float>0)
    cdef Lanes* factors
    cdef Py_ssize_t j, c, size, first = 0
    cdef float x, norm, rate, moved = 0, penalty = row_weight * steps.factor_l2
    for c in range(width):
        lane_norms = lane_norms + sums[c] * sums[c]
    norm = lane_sum(lane_norms) * (dloss * scale) * (dloss * scale)
    cdef float gain = 0 if steps.solver == SGD else norm
    while first < terms.size:
        size = min(terms.size - first, BATCH)
        for j in range(padded(size, 8)):
            x = terms.x[first + j]
            squares[j] = terms.factor_squares[first + j] + gain * x * x
            x, rate = scale * x, steps.rate / (steps.factor_beta + sqrtf(squares[j]))
            towards[j] = rate * dloss * x
            keeps[j] = 1 - (rate * penalty - towards[j] * x)
        for j in range(size):
            if width * N_LANES > 16:
                prefetch_rest(&terms, first + j)
            factors = factors_of(&terms, first + j)
            entry_of(&terms, first + j).factor_squares = squares[j]
            toward, keep = splat(towards[j]), splat(keeps[j])
            for c in range(width):
                factors[c] = keep * factors[c] - toward * sums[c]
        moved += steps.rate * steps.rate * norm / (1 + gain)  # about the longest step, squared
        first += size
    return moved


cdef class Pairs(OneVector):
    """Degree 2: each term meets the sum of those before it (Rendle 2010)."""

    cdef vectorized_void score(self, const Terms* terms, float scale, Py_ssize_t output,
                               double* total) noexcept nogil:
        cdef Lanes* sums = self.sums + output * self.room
        cdef Py_ssize_t c
        for c in range(self.width // 2):
            total[0] += score_pairs(terms[0], scale, 2 * c, 2, sums)
        if self.width % 2:
            total[0] += score_pairs(terms[0], scale, self.width - 1, 1, sums)

    cdef vectorized_void learn(self, const Terms* terms, float scale, Py_ssize_t output,
                               float dloss, float row_weight, const Steps* steps,
                               float* moved) noexcept nogil:
        cdef const Lanes* sums = self.sums + output * self.room
        cdef Lanes[2] few  # which can stay in registers, as constant widths let the loops unroll
        if self.width == 1:
            few[0] = sums[0]
            moved[0] += learn_pairs(terms[0], scale, few, 1, dloss, row_weight, steps[0])
        elif self.width == 2:
            few[0], few[1] = sums[0], sums[1]
            moved[0] += learn_pairs(terms[0], scale, few, 2, dloss, row_weight, steps[0])
        else:
            moved[0] += learn_pairs(terms[0], scale, sums, self.width, dloss, row_weight, steps[0])


cdef class Anova(OneVector):
    """All sets of 2 to `degree` terms, by the recursion of Blondel et al. (2016).

    `sums[t]` totals the products of t + 1 distinct terms.
    """

    cdef vectorized_void score(self, const Terms* terms, float scale, Py_ssize_t output,
                               double* total) noexcept nogil:
        cdef Lanes* sums = self.sums + output * self.room
        cdef Lanes a
        cdef Py_ssize_t j, c, t
        memset(sums, 0, self.room * sizeof(Lanes))
        for c in range(self.width):
            for j in range(terms.size):
                a = splat(scale * terms.x[j]) * factors_of(terms, j)[c]
                for t in range(self.degree - 1, 0, -1):
                    sums[t] = sums[t] + a * sums[t - 1]
                sums[0] = sums[0] + a
            for t in range(1, self.degree):
                total[0] += lane_sum(sums[t])
            sums += self.degree

    cdef vectorized_void learn(self, const Terms* terms, float scale, Py_ssize_t output,
                               float dloss, float row_weight, const Steps* steps,
                               float* moved) noexcept nogil:
        cdef const Lanes* sums = self.sums + output * self.room
        cdef Lanes a, without, derivative
        cdef Py_ssize_t j, c, t, n_degrees = min(self.degree, terms.size) - 1
        for j in range(terms.size):
            prefetch_rest(terms, j)
            for c in range(self.width):
                a = splat(scale * terms.x[j]) * factors_of(terms, j)[c]
                without, derivative = splat(<float>1), splat(<float>0)
                for t in range(n_degrees):  # the sums as if this term were absent
                    without = sums[c * self.degree + t] - a * without
                    derivative = derivative + without
                self.gradient[c] = splat(dloss * scale * terms.x[j]) * derivative
            moved[0] += step_factors(factors_of(terms, j), &entry_of(terms, j).factor_squares,
                                     self.gradient, self.width, row_weight, steps)
