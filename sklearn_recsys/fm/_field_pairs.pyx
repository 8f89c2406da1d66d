"""The interactions of a field-aware machine (Juan et al. 2016), and their gradient step.

A feature's vectors lie factor by factor: the first factor for every field, then the second. So a
lane stands for a field, and a group of N_LANES fields takes its lengths, roots and steps at once.

The terms of a field act as their sum, so a row costs its terms times its fields.
"""

cimport cython
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.simd cimport prefetch_far, vectorized_void
from sklearn_recsys.fm._entry cimport (
    LINE,
    N_LANES,
    SGD,
    Entry,
    Lanes,
    Steps,
    Terms,
    entry_of,
    factors_of,
    lane_roots,
    lane_sum,
    lanes,
    splat,
    transpose,
    upcoming,
)
from sklearn_recsys.fm._interactions cimport Interactions


cdef struct Fields:
    # Those of the current row. Together, the terms of field f hold `scales[f] * vectors[f]`.
    Py_ssize_t size, n_factors  # `size` includes the padding
    Py_ssize_t n_groups
    Py_ssize_t* groups  # the first field of each group that has a term
    float* n_terms
    float* scales
    float** vectors
    float* sums  # room for the vectors of fields with several terms
    float* within  # by such a field and factor: what it holds for itself
    float* facing  # by field f, group, factor and lane: what the others hold for f, unscaled


cdef inline Lanes* facing(const Fields* fields, Py_ssize_t f, Py_ssize_t group) noexcept nogil:
    return lanes(fields.facing + (f * fields.size + group) * fields.n_factors)


cdef inline float* own_lane(const Fields* fields, Py_ssize_t f, Py_ssize_t factor) noexcept nogil:
    """The place in `facing` where field f faces itself."""
    cdef Py_ssize_t lane = f & (N_LANES - 1)
    return <float*>(facing(fields, f, f - lane) + factor) + lane


cdef inline float join_field(Fields fields, Py_ssize_t f, float x, float* own) noexcept nogil:
    """Add a further term to field f, and return its pairs with the earlier ones."""
    cdef Py_ssize_t k, c, length = fields.n_factors * fields.size
    cdef float* earlier = fields.vectors[f]
    cdef float* sums = fields.sums + f * length
    cdef float a, b, scale = fields.scales[f], pairs = 0
    for k in range(fields.n_factors):
        a, b = scale * earlier[k * fields.size + f], x * own[k * fields.size + f]
        fields.within[f * fields.n_factors + k] = a + b
        pairs += a * b
    for c in range(length // N_LANES):
        lanes(sums)[c] = splat(scale) * lanes(earlier)[c] + splat(x) * lanes(own)[c]
    fields.vectors[f], fields.scales[f] = sums, 1
    return pairs


cdef inline float sum_by_field(Fields fields, Terms terms, float scale) noexcept nogil:
    """Return the pairs within fields. A term that is alone in its field is read where it lies."""
    cdef Py_ssize_t j, f
    cdef float* own = <float*>factors_of(&terms, 0)
    cdef float x, pairs = 0
    for f in range(fields.size):  # any vectors will do, at a scale of zero
        fields.vectors[f], fields.scales[f], fields.n_terms[f] = own, 0, 0
    for j in range(terms.size):
        f, x, own = terms.fields[j], scale * terms.x[j], <float*>factors_of(&terms, j)
        if fields.n_terms[f] > 0:
            pairs += join_field(fields, f, x, own)
        else:
            fields.vectors[f], fields.scales[f] = own, x
        fields.n_terms[f] += 1
    return pairs


cdef inline Py_ssize_t list_groups(Fields fields) noexcept nogil:
    cdef Py_ssize_t c, n_groups = 0
    for c in range(fields.size // N_LANES):
        fields.groups[n_groups] = c * N_LANES
        n_groups += lane_sum(lanes(fields.n_terms)[c]) > 0
    return n_groups


cdef inline float pair_fields(Fields fields, Py_ssize_t n_factors) noexcept nogil:
    """Fill `facing`, and return the pairs between fields. Each group meets those before it."""
    cdef Py_ssize_t a, b, first, f, g, k, width = fields.size // N_LANES
    cdef Lanes dots, between, pairs = splat(<float>0)
    cdef const Lanes* own
    cdef const Lanes* others
    fields.n_factors = n_factors
    for a in range(fields.n_groups):
        first = fields.groups[a]
        for b in range(fields.n_groups):
            g = fields.groups[b]
            for k in range(n_factors):
                transpose(<float*>(facing(&fields, first, g) + k), fields.size * n_factors,
                          fields.vectors + g, k * fields.size + first, N_LANES)
        for f in range(first, first + N_LANES):
            for k in range(n_factors):
                own_lane(&fields, f, k)[0] = 0
        for f in range(first, first + N_LANES):
            between = dots = splat(<float>0)
            for b in range(a + 1 if fields.n_terms[f] > 0 else 0):
                g, between = fields.groups[b], between + dots
                own, others = lanes(fields.vectors[f] + g), facing(&fields, f, g)
                dots = own[0] * others[0]
                for k in range(1, n_factors):
                    dots = dots + own[k * width] * others[k]
                dots = dots * lanes(fields.scales + g)[0]
            # In the field's own group, which came last, each pair is met from both sides.
            pairs = pairs + splat(fields.scales[f]) * (between + splat(<float>0.5) * dots)
    return lane_sum(pairs)


cdef inline float step_terms(Fields fields, Py_ssize_t n_factors, Terms terms, float scale,
                             float dloss, const float* penalties, Lanes* work,
                             Steps steps) noexcept nogil:
    """`step_factors` for each term and field. Return the squared length of all gradients.

    A term's rates all come before its steps, so that no step waits for a root and a division.
    """
    cdef Py_ssize_t j, b, f, g, k, width = fields.size // N_LANES
    cdef Lanes toward, penalty, slope, norms, rates, all_norms = splat(<float>0)
    cdef Lanes* gradient  # of a group, followed by its rates
    cdef Lanes* own
    cdef const Lanes* others
    cdef const char* ahead
    cdef float* vectors
    cdef float* squares
    cdef float x
    fields.n_factors = n_factors
    for j in range(terms.size):
        f, x, vectors = terms.fields[j], scale * terms.x[j], <float*>factors_of(&terms, j)
        squares = &entry_of(&terms, j).factor_squares
        if fields.n_terms[f] > 1:  # the term meets the rest of its own field
            for k in range(n_factors):
                own_lane(&fields, f, k)[0] = (
                    fields.within[f * n_factors + k] - x * vectors[k * fields.size + f]
                )
        for b in range(fields.n_groups):
            g, gradient = fields.groups[b], work + b * (n_factors + 1)
            own, others = lanes(vectors + g), facing(&fields, f, g)
            toward = splat(dloss * x) * lanes(fields.scales + g)[0]
            penalty = lanes(penalties + g)[0]
            gradient[0] = slope = toward * others[0] + penalty * own[0]
            norms = slope * slope
            for k in range(1, n_factors):
                gradient[k] = slope = toward * others[k] + penalty * own[k * width]
                norms = norms + slope * slope
            all_norms, rates = all_norms + norms, splat(-steps.rate)
            if steps.solver != SGD:
                lanes(squares + g)[0] = norms = lanes(squares + g)[0] + norms
                rates = rates / (splat(steps.factor_beta) + lane_roots(norms))
            gradient[n_factors] = rates
        ahead = upcoming(&terms, j) + sizeof(Entry)
        for b in range(fields.n_groups):
            own, gradient = lanes(vectors + fields.groups[b]), work + b * (n_factors + 1)
            rates = gradient[n_factors]
            for k in range(n_factors):
                own[k * width] = own[k * width] + rates * gradient[k]
            for k in range(n_factors // 2 + 1):  # as much as a group takes of an entry
                prefetch_far(ahead + k * LINE)
            ahead += (n_factors + 1) * sizeof(Lanes)
    return lane_sum(all_norms)


@cython.final
cdef class FieldPairs(Interactions):
    """The outputs of a row share `fields`, but each has a `facing` and a `within` of its own."""

    cdef Fields fields
    cdef char* scratch
    cdef float* by_output
    cdef float* penalties  # by field; an absent one has none, and so no gradient at all
    cdef Lanes* work

    def __init__(self, Py_ssize_t n_factors, Py_ssize_t n_padded_fields, Py_ssize_t n_outputs):
        cdef Py_ssize_t size = n_padded_fields, room = (size + 1) * n_factors * size
        self.fields.size, self.fields.n_factors = size, n_factors
        self.scratch = <char*>allocate(
            LINE + ((n_outputs + 1) * room + 4 * size) * sizeof(float)
            + size * (sizeof(float*) + sizeof(Py_ssize_t))
        )
        self.by_output = <float*>(self.scratch + LINE - <size_t>self.scratch % LINE)
        self.fields.sums = self.by_output + n_outputs * room
        self.work = lanes(self.fields.sums + size * n_factors * size)
        self.penalties = <float*>self.work + (n_factors + 1) * size
        self.fields.scales = self.penalties + size
        self.fields.n_terms = self.fields.scales + size
        self.fields.vectors = <float**>(self.fields.n_terms + size)
        self.fields.groups = <Py_ssize_t*>(self.fields.vectors + size)

    def __dealloc__(self):
        free(self.scratch)

    cdef inline void turn_to(self, Py_ssize_t output) noexcept nogil:
        cdef Py_ssize_t size = self.fields.size, length = self.fields.n_factors * size
        self.fields.facing = self.by_output + output * (size + 1) * length
        self.fields.within = self.fields.facing + size * length

    cdef vectorized_void score(self, const Terms* terms, float scale, Py_ssize_t output,
                               double* total) noexcept nogil:
        cdef Py_ssize_t n_factors = self.fields.n_factors
        if terms.size == 0 or n_factors == 0:
            return
        self.turn_to(output)
        total[0] += sum_by_field(self.fields, terms[0], scale)
        self.fields.n_groups = list_groups(self.fields)
        if n_factors == 4:  # constants let the loops unroll
            total[0] += pair_fields(self.fields, 4)
        elif n_factors == 8:
            total[0] += pair_fields(self.fields, 8)
        else:
            total[0] += pair_fields(self.fields, n_factors)

    cdef vectorized_void learn(self, const Terms* terms, float scale, Py_ssize_t output,
                               float dloss, float row_weight, const Steps* steps,
                               float* moved) noexcept nogil:
        cdef Py_ssize_t f, n_factors = self.fields.n_factors
        cdef float norm, penalty = row_weight * steps.factor_l2
        if terms.size == 0 or n_factors == 0:
            return
        self.turn_to(output)
        for f in range(self.fields.size):
            self.penalties[f] = penalty if self.fields.n_terms[f] > 0 else 0
        if n_factors == 4:
            norm = step_terms(self.fields, 4, terms[0], scale, dloss, self.penalties, self.work,
                              steps[0])
        elif n_factors == 8:
            norm = step_terms(self.fields, 8, terms[0], scale, dloss, self.penalties, self.work,
                              steps[0])
        else:
            norm = step_terms(self.fields, n_factors, terms[0], scale, dloss, self.penalties,
                              self.work, steps[0])
        # Under AdaGrad, this is about the longest step, squared.
        moved[0] += steps.rate * steps.rate * norm / (1 if steps.solver == SGD else 1 + norm)
