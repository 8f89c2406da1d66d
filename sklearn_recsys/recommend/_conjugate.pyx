"""One side of weighted matrix factorization, by preconditioned conjugate gradients.

A row's factors x solve (D + penalty + sum w y y') x = sum (1 + w) y, over the factors y and the
weights w of its interactions (Hu, Koren and Volinsky 2008; Takacs, Pilaszy and Tikk 2011). D is the
Gram matrix of all y. The caller has turned the factors so that it is diagonal.
"""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.simd cimport prefetch_span, vectorized_void
from sklearn_recsys._core.views cimport address_of


cdef extern from "../fm/lanes.h" nogil:
    ctypedef float Lanes
    enum:
        N_LANES
    Lanes splat(float x)
    float lane_sum(Lanes v)


cdef struct Row:
    const Lanes* others
    const int32_t* indices
    const float* weights
    Py_ssize_t size, width  # the width counts lanes


cdef inline float dot(const Lanes* a, const Lanes* b, Py_ssize_t width) noexcept nogil:
    cdef Lanes total = splat(0)
    cdef Py_ssize_t f
    for f in range(width):
        total = total + a[f] * b[f]
    return lane_sum(total)


cdef inline void add_products(Row row, const Lanes* x, float target, Lanes* out) noexcept nogil:
    """Add (w x'y - target (1 + w)) y for each interaction, four at a time to hide latency."""
    cdef const Lanes* y[4]
    cdef Lanes sums[4]
    cdef Lanes factor
    cdef Py_ssize_t i = 0, j, f, width = row.width
    cdef float w
    while i + 4 <= row.size:
        if target and i + 8 <= row.size:  # the first pass finds nothing in the cache
            for j in range(4, 8):
                prefetch_span(row.others + row.indices[i + j] * width, width * sizeof(Lanes))
        for j in range(4):
            y[j], sums[j] = row.others + row.indices[i + j] * width, splat(0)
        for f in range(width):
            for j in range(4):
                sums[j] = sums[j] + x[f] * y[j][f]
        for j in range(4):
            w = row.weights[i + j]
            sums[j] = splat(w * lane_sum(sums[j]) - target * (w + <float>1))
        for f in range(width):
            out[f] = out[f] + ((sums[0] * y[0][f] + sums[1] * y[1][f])
                               + (sums[2] * y[2][f] + sums[3] * y[3][f]))
        i += 4
    for j in range(i, row.size):
        y[0], w = row.others + row.indices[j] * width, row.weights[j]
        factor = splat(w * dot(x, y[0], width) - target * (w + <float>1))
        for f in range(width):
            out[f] = out[f] + factor * y[0][f]


cdef vectorized_void descend(Row row, const Lanes* gram, float penalty, float share, int n_steps,
                             Lanes* x, Lanes* scratch) noexcept nogil:
    """The preconditioner takes the sum of w y y' for `share` times D."""
    cdef Py_ssize_t f, width = row.width
    cdef Lanes* gradient = scratch
    cdef Lanes* direction = scratch + width
    cdef Lanes* product = scratch + 2 * width
    cdef Lanes* inverse = scratch + 3 * width
    cdef float size, curvature, last = 0, first = 0
    cdef Lanes ratio
    cdef int step
    for f in range(width):
        gradient[f], direction[f] = (gram[f] + splat(penalty)) * x[f], splat(0)
        inverse[f] = splat(1) / (gram[f] * splat(share + <float>1) + splat(penalty))
    add_products(row, x, 1, gradient)
    for step in range(n_steps):
        for f in range(width):
            product[f] = inverse[f] * gradient[f]
        size = dot(product, gradient, width)
        if not size > 1e-12 * first + 1e-25:
            return
        ratio, first = splat(size / last if step else 0), first if step else size
        for f in range(width):
            direction[f] = product[f] + ratio * direction[f]
            product[f] = (gram[f] + splat(penalty)) * direction[f]
        add_products(row, direction, 0, product)
        curvature = dot(direction, product, width)
        if not curvature > 0:
            return
        ratio, last = splat(size / curvature), size
        for f in range(width):
            x[f] = x[f] - ratio * direction[f]
            gradient[f] = gradient[f] - ratio * product[f]


def solve_rows(float[:, ::1] factors, const int64_t[::1] starts, const int32_t[::1] indices,
               const float[::1] weights, const float[::1] penalties, const float[:, ::1] others,
               const float[::1] gram, const float[::1] shares, int n_steps):
    """Improve `factors` in place. Their width is a multiple of 8.

    `shares` holds each of the others' part of the trace of D.
    """
    cdef Py_ssize_t i, entry
    cdef float share
    cdef Row row
    cdef Lanes* scratch = <Lanes*>allocate(4 * factors.shape[1] * sizeof(float))
    row.others, row.width = <Lanes*>address_of(others), factors.shape[1] // N_LANES
    with nogil:
        for i in range(factors.shape[0]):
            row.indices = <int32_t*>address_of(indices) + starts[i]
            row.weights = <float*>address_of(weights) + starts[i]
            row.size, share = starts[i + 1] - starts[i], 0
            for entry in range(row.size):
                share += row.weights[entry] * shares[row.indices[entry]]
            if row.size:
                descend(row, <Lanes*>&gram[0], penalties[i], share, n_steps,
                        <Lanes*>&factors[i, 0], scratch)
            else:
                for entry in range(factors.shape[1]):
                    factors[i, entry] = 0
    free(scratch)
