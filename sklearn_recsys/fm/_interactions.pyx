"""The interaction term of one row, and its gradient step, for the online solvers.

A term's factors enter as `a = scale * x * factors`. `learn` uses the sums that `score` left.

`score` also prefetches the entries of the following row, one for each term. Asked for all at once,
they would fill the queue of cache misses and stall.
"""

from libc.math cimport sqrtf
from libc.stdlib cimport free
from libc.string cimport memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.rows cimport padded
from sklearn_recsys._core.simd cimport prefetch_far, vectorized_void
from sklearn_recsys.fm._entry cimport (
    N_LANES,
    SGD,
    factors_of,
    lane_sum,
    prefetch_following,
    splat,
    step_factors,
)

cdef enum:
    BATCH = 64


cdef class Interactions:
    """`order` is the degree, or the number of fields. `room` counts the sums of one output."""

    def __init__(self, Py_ssize_t n_padded_factors, Py_ssize_t order, Py_ssize_t n_vectors,
                 Py_ssize_t n_outputs):
        self.width, self.order = n_padded_factors // N_LANES, order
        self.room = self.width * order * n_vectors
        self.sums = <Lanes*>allocate((self.room * n_outputs + self.width) * sizeof(Lanes))
        self.gradient = self.sums + self.room * n_outputs
        self.present = <int*>allocate(order * sizeof(int))

    def __dealloc__(self):
        free(self.sums)
        free(self.present)

    cdef void score(self, const Terms* terms, float scale, Py_ssize_t output,
                    double* total) noexcept nogil:
        """Add the interactions to `total`."""

    cdef void learn(self, const Terms* terms, float scale, Py_ssize_t output, float dloss,
                    float row_weight, const Steps* steps, float* moved) noexcept nogil:
        """Step the factors, and add the squared length of the steps to `moved`."""


cdef inline float learn_pairs(Terms terms, float scale, const Lanes* sums, Py_ssize_t width,
                              float dloss, float row_weight, Steps steps) noexcept nogil:
    """`step_factors` for all terms in stages, so that roots and divisions vectorize.

    A term's gradient is `dloss * x * (sums - its own part)`. Its AdaGrad sum ignores that last
    part, so that one length serves the whole row.
    """
    cdef float[BATCH] squares
    cdef float[BATCH] towards
    cdef float[BATCH] decays
    cdef Lanes toward, decay, lane_norms = splat(<float>0)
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
            decays[j] = rate * penalty - towards[j] * x
        for j in range(size):
            factors = factors_of(&terms, first + j)
            terms.entries[first + j].factor_squares = squares[j]
            toward, decay = splat(towards[j]), splat(decays[j])
            for c in range(width):
                factors[c] -= toward * sums[c] + decay * factors[c]
        moved += steps.rate * steps.rate * norm / (1 + gain)  # about the longest step, squared
        first += size
    return moved


cdef class Pairs(Interactions):
    """Degree 2: each term meets the sum of those before it (Rendle 2010)."""

    cdef vectorized_void score(self, const Terms* terms, float scale, Py_ssize_t output,
                               double* total) noexcept nogil:
        cdef Lanes a, singles, pairs = splat(<float>0)
        cdef Py_ssize_t j, c, offset
        for c in range(self.width):
            singles = splat(<float>0)
            offset = terms.factors_at + c * sizeof(Lanes) if c else 0  # together, every cache line
            for j in range(terms.size):
                prefetch_far(<char*>terms.following[j] + offset)
                a = splat(scale * terms.x[j]) * factors_of(terms, j)[c]
                pairs = pairs + a * singles
                singles = singles + a
            self.sums[output * self.room + c] = singles
        total[0] += lane_sum(pairs)

    cdef vectorized_void learn(self, const Terms* terms, float scale, Py_ssize_t output,
                               float dloss, float row_weight, const Steps* steps,
                               float* moved) noexcept nogil:
        cdef const Lanes* sums = self.sums + output * self.room
        if self.width == 1:  # constants let the loops unroll
            moved[0] += learn_pairs(terms[0], scale, sums, 1, dloss, row_weight, steps[0])
        elif self.width == 2:
            moved[0] += learn_pairs(terms[0], scale, sums, 2, dloss, row_weight, steps[0])
        else:
            moved[0] += learn_pairs(terms[0], scale, sums, self.width, dloss, row_weight, steps[0])


cdef class Anova(Interactions):
    """All sets of 2 to `order` terms, by the recursion of Blondel et al. (2016).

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
                if c == 0:
                    prefetch_following(terms, j)
                a = splat(scale * terms.x[j]) * factors_of(terms, j)[c]
                for t in range(self.order - 1, 0, -1):
                    sums[t] = sums[t] + a * sums[t - 1]
                sums[0] = sums[0] + a
            for t in range(1, self.order):
                total[0] += lane_sum(sums[t])
            sums += self.order

    cdef vectorized_void learn(self, const Terms* terms, float scale, Py_ssize_t output,
                               float dloss, float row_weight, const Steps* steps,
                               float* moved) noexcept nogil:
        cdef const Lanes* sums = self.sums + output * self.room
        cdef Lanes a, without, derivative
        cdef Py_ssize_t j, c, t, n_degrees = min(self.order, terms.size) - 1
        for j in range(terms.size):
            for c in range(self.width):
                a = splat(scale * terms.x[j]) * factors_of(terms, j)[c]
                without, derivative = splat(<float>1), splat(<float>0)
                for t in range(n_degrees):  # the sums as if this term were absent
                    without = sums[c * self.order + t] - a * without
                    derivative = derivative + without
                self.gradient[c] = splat(dloss * scale * terms.x[j]) * derivative
            moved[0] += step_factors(factors_of(terms, j), &terms.entries[j].factor_squares,
                                     self.gradient, self.width, row_weight, steps)


cdef class FieldPairs(Interactions):
    """Each term has a vector for every field (Juan et al. 2016).

    `sums[f, g]` totals the vectors that the terms of field f hold for field g, so a row costs
    its terms times its fields.
    """

    cdef Py_ssize_t list_fields(self, const Terms* terms) noexcept nogil:
        """Write the fields of the row to `present`, and count them."""
        cdef Py_ssize_t j, count = 0
        memset(self.present, 0, self.order * sizeof(int))
        for j in range(terms.size):
            self.present[terms.entries[j].field] = True
        for j in range(self.order):
            if self.present[j]:
                self.present[count] = j
                count += 1
        return count

    cdef vectorized_void score(self, const Terms* terms, float scale, Py_ssize_t output,
                               double* total) noexcept nogil:
        cdef Lanes* sums = self.sums + output * self.room
        cdef Lanes a, pairs = splat(<float>0)
        cdef Py_ssize_t i, j, c, f, g, width = self.width, n_present = self.list_fields(terms)
        for i in range(n_present):
            memset(sums + self.present[i] * self.order * width, 0,
                   self.order * width * sizeof(Lanes))
        for j in range(terms.size):
            prefetch_following(terms, j)
            f = terms.entries[j].field
            for c in range(width):
                for i in range(n_present):
                    g = self.present[i]
                    a = splat(scale * terms.x[j]) * factors_of(terms, j)[g * width + c]
                    pairs = pairs + a * sums[(g * self.order + f) * width + c]
                    sums[(f * self.order + g) * width + c] += a
        total[0] += lane_sum(pairs)

    cdef vectorized_void learn(self, const Terms* terms, float scale, Py_ssize_t output,
                               float dloss, float row_weight, const Steps* steps,
                               float* moved) noexcept nogil:
        cdef const Lanes* sums = self.sums + output * self.room
        cdef Lanes* factors
        cdef Py_ssize_t i, j, c, f, g, width = self.width, n_present = self.list_fields(terms)
        cdef float x
        for j in range(terms.size):
            f, x = terms.entries[j].field, scale * terms.x[j]
            for i in range(n_present):
                g = self.present[i]
                factors = factors_of(terms, j) + g * width
                for c in range(width):
                    self.gradient[c] = splat(dloss * x) * (
                        sums[(g * self.order + f) * width + c]
                        - splat(x if f == g else <float>0) * factors[c]
                    )
                moved[0] += step_factors(factors, &terms.entries[j].factor_squares + g,
                                         self.gradient, width, row_weight, steps)
