"""The interaction term of one row, and its gradient step, for the online solvers.

A term's factors enter as `a = scale * x * factors`. `learn` uses the sums that `score` left.
"""

from libc.math cimport sqrtf
from libc.stdlib cimport free
from libc.string cimport memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.simd cimport vectorized_void
from sklearn_recsys.fm._entry cimport N_LANES, SGD, lane_sum, splat, step_factors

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

    cdef void score(self, const Term* terms, Py_ssize_t n, float scale, Py_ssize_t output,
                    double* total) noexcept nogil:
        """Add the interactions to `total`."""

    cdef void learn(self, const Term* terms, Py_ssize_t n, float scale, Py_ssize_t output,
                    float slope, float row_weight, const Steps* steps, float* moved) noexcept nogil:
        """Step the factors, and add the squared length of the steps to `moved`."""


cdef inline float learn_pairs(const Term* terms, Py_ssize_t n, float scale, const Lanes* sums,
                              Py_ssize_t width, float slope, float row_weight,
                              Steps steps) noexcept nogil:
    """`step_factors` for a batch of terms in stages, so that roots and divisions vectorize.

    A term's gradient is `slope * x * (sums - its own part)`. Its AdaGrad sum ignores that last
    part, so that one length serves the whole row.
    """
    cdef float[BATCH] rates
    cdef float[BATCH] towards
    cdef float[BATCH] decays
    cdef Lanes toward, decay, lane_norms = splat(<float>0)
    cdef Lanes* factors
    cdef Py_ssize_t j, c
    cdef float x, norm, rate, penalty = row_weight * steps.factor_l2
    for c in range(width):
        lane_norms = lane_norms + sums[c] * sums[c]
    norm = lane_sum(lane_norms) * (slope * scale) * (slope * scale)
    cdef float gain = 0 if steps.solver == SGD else norm
    for j in range(n):
        decays[j] = x = terms[j].x
        rates[j] = terms[j].entry.factor_squares = terms[j].entry.factor_squares + gain * x * x
    for j in range(n):
        x, rate = scale * decays[j], steps.rate / (steps.factor_beta + sqrtf(rates[j]))
        towards[j] = rate * slope * x
        decays[j] = rate * penalty - towards[j] * x
    for j in range(n):
        factors, toward, decay = terms[j].factors, splat(towards[j]), splat(decays[j])
        for c in range(width):
            factors[c] -= toward * sums[c] + decay * factors[c]
    return steps.rate * steps.rate * norm / (1 + gain)  # about the longest step, squared


cdef class Pairs(Interactions):
    """Degree 2: each term meets the sum of those before it (Rendle 2010)."""

    cdef vectorized_void score(self, const Term* terms, Py_ssize_t n, float scale,
                               Py_ssize_t output, double* total) noexcept nogil:
        cdef Lanes a, singles, pairs = splat(<float>0)
        cdef Py_ssize_t j, c
        for c in range(self.width):
            singles = splat(<float>0)
            for j in range(n):
                a = splat(scale * terms[j].x) * terms[j].factors[c]
                pairs = pairs + a * singles
                singles = singles + a
            self.sums[output * self.room + c] = singles
        total[0] += lane_sum(pairs)

    cdef vectorized_void learn(self, const Term* terms, Py_ssize_t n, float scale,
                               Py_ssize_t output, float slope, float row_weight,
                               const Steps* steps, float* moved) noexcept nogil:
        cdef const Lanes* sums = self.sums + output * self.room
        cdef Py_ssize_t size
        while n:
            size = min(n, BATCH)
            if self.width == 1:  # constants let the loops unroll
                moved[0] += learn_pairs(terms, size, scale, sums, 1, slope, row_weight, steps[0])
            elif self.width == 2:
                moved[0] += learn_pairs(terms, size, scale, sums, 2, slope, row_weight, steps[0])
            else:
                moved[0] += learn_pairs(terms, size, scale, sums, self.width, slope, row_weight,
                                        steps[0])
            terms += size
            n -= size


cdef class Anova(Interactions):
    """All sets of 2 to `order` terms, by the recursion of Blondel et al. (2016).

    `sums[t]` totals the products of t + 1 distinct terms.
    """

    cdef vectorized_void score(self, const Term* terms, Py_ssize_t n, float scale,
                               Py_ssize_t output, double* total) noexcept nogil:
        cdef Lanes* sums = self.sums + output * self.room
        cdef Lanes a
        cdef Py_ssize_t j, c, t
        memset(sums, 0, self.room * sizeof(Lanes))
        for c in range(self.width):
            for j in range(n):
                a = splat(scale * terms[j].x) * terms[j].factors[c]
                for t in range(self.order - 1, 0, -1):
                    sums[t] = sums[t] + a * sums[t - 1]
                sums[0] = sums[0] + a
            for t in range(1, self.order):
                total[0] += lane_sum(sums[t])
            sums += self.order

    cdef vectorized_void learn(self, const Term* terms, Py_ssize_t n, float scale,
                               Py_ssize_t output, float slope, float row_weight,
                               const Steps* steps, float* moved) noexcept nogil:
        cdef const Lanes* sums = self.sums + output * self.room
        cdef Lanes a, without, derivative
        cdef Py_ssize_t j, c, t
        for j in range(n):
            for c in range(self.width):
                a = splat(scale * terms[j].x) * terms[j].factors[c]
                without, derivative = splat(<float>1), splat(<float>0)
                for t in range(min(self.order, n) - 1):  # the sums as if this term were absent
                    without = sums[c * self.order + t] - a * without
                    derivative = derivative + without
                self.gradient[c] = splat(slope * scale * terms[j].x) * derivative
            moved[0] += step_factors(terms[j].factors, &terms[j].entry.factor_squares,
                                     self.gradient, self.width, row_weight, steps)


cdef class FieldPairs(Interactions):
    """Each term has a vector for every field (Juan et al. 2016).

    `sums[f, g]` totals the vectors that the terms of field f hold for field g, so a row costs
    its terms times its fields.
    """

    cdef Py_ssize_t list_fields(self, const Term* terms, Py_ssize_t n) noexcept nogil:
        """Write the fields of the row to `present`, and count them."""
        cdef Py_ssize_t j, count = 0
        memset(self.present, 0, self.order * sizeof(int))
        for j in range(n):
            self.present[terms[j].entry.field] = True
        for j in range(self.order):
            if self.present[j]:
                self.present[count] = j
                count += 1
        return count

    cdef vectorized_void score(self, const Term* terms, Py_ssize_t n, float scale,
                               Py_ssize_t output, double* total) noexcept nogil:
        cdef Lanes* sums = self.sums + output * self.room
        cdef Lanes a, pairs = splat(<float>0)
        cdef Py_ssize_t i, j, c, f, g, width = self.width, n_present = self.list_fields(terms, n)
        for i in range(n_present):
            memset(sums + self.present[i] * self.order * width, 0,
                   self.order * width * sizeof(Lanes))
        for j in range(n):
            f = terms[j].entry.field
            for c in range(width):
                for i in range(n_present):
                    g = self.present[i]
                    a = splat(scale * terms[j].x) * terms[j].factors[g * width + c]
                    pairs = pairs + a * sums[(g * self.order + f) * width + c]
                    sums[(f * self.order + g) * width + c] += a
        total[0] += lane_sum(pairs)

    cdef vectorized_void learn(self, const Term* terms, Py_ssize_t n, float scale,
                               Py_ssize_t output, float slope, float row_weight,
                               const Steps* steps, float* moved) noexcept nogil:
        cdef const Lanes* sums = self.sums + output * self.room
        cdef Lanes* factors
        cdef Py_ssize_t i, j, c, f, g, width = self.width, n_present = self.list_fields(terms, n)
        cdef float x
        for j in range(n):
            f, x = terms[j].entry.field, scale * terms[j].x
            for i in range(n_present):
                g = self.present[i]
                factors = terms[j].factors + g * width
                for c in range(width):
                    self.gradient[c] = splat(slope * x) * (
                        sums[(g * self.order + f) * width + c]
                        - splat(x if f == g else <float>0) * factors[c]
                    )
                moved[0] += step_factors(factors, &terms[j].entry.factor_squares + g,
                                         self.gradient, width, row_weight, steps)
