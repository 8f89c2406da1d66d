"""Turns each row's gradient and Hessian into the integers that histograms add up."""

from cython.parallel cimport prange
from libc.math cimport frexp, ldexp
from libc.stdint cimport int64_t

from sklearn_recsys._core.simd cimport double_of, vector_round, vectorized_void

import numpy as np

cdef enum:
    MIN_ROWS_FOR_THREADS = 10_000


cdef vectorized_void find_largest(const int64_t* bits, Py_ssize_t n,
                                  int64_t* largest) noexcept nogil:
    """Sizes are compared by their bits: that vectorizes, and NaN comes out on top."""
    cdef Py_ssize_t i, k
    cdef int64_t[8] lanes = [0, 0, 0, 0, 0, 0, 0, 0]
    for i in range(n // 4):
        for k in range(8):
            lanes[k] = max(lanes[k], bits[8 * i + k] & 0x7FFFFFFFFFFFFFFFLL)
    for i in range(2 * (n - n % 4), 2 * n):
        lanes[i % 2] = max(lanes[i % 2], bits[i] & 0x7FFFFFFFFFFFFFFFLL)
    for k in range(8):
        largest[k % 2] = max(largest[k % 2], lanes[k])


cdef vectorized_void convert(int64_t* pairs, Py_ssize_t n, double gradient_scale,
                             double hessian_scale) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        pairs[2 * i] = vector_round(double_of(pairs[2 * i]) * gradient_scale)
        pairs[2 * i + 1] = vector_round(max(double_of(pairs[2 * i + 1]) * hessian_scale, 1.0))


cdef double scale_for(double largest, Py_ssize_t n_rows) noexcept:
    """The power of two that keeps the most digits without letting any sum overflow."""
    cdef int exponent, row_bits
    frexp(largest, &exponent)
    frexp(n_rows, &row_bits)
    return ldexp(1, min(min(50, 62 - row_bits) - exponent, 1000))


def largest_sizes(const int64_t[:, ::1] pairs, int n_threads):
    """The largest gradient and Hessian, of pairs that hold the bits of doubles."""
    cdef Py_ssize_t part, start, stop, n = pairs.shape[0]
    sizes = np.zeros((n_threads, 2), np.int64)
    cdef int64_t[:, ::1] largest = sizes
    cdef bint is_large = n >= MIN_ROWS_FOR_THREADS
    for part in prange(n_threads, num_threads=n_threads, nogil=True, use_threads_if=is_large):
        start, stop = n * part // n_threads, n * (part + 1) // n_threads
        find_largest(&pairs[0, 0] + 2 * start, stop - start, &largest[part, 0])
    cdef int64_t gradient = 0, hessian = 0
    for part in range(n_threads):
        gradient, hessian = max(gradient, largest[part, 0]), max(hessian, largest[part, 1])
    if not (double_of(gradient) < 1e250 and double_of(hessian) < 1e250):
        raise ValueError(
            "Training diverged: a gradient overflowed. Scale y and the weights down, or lower "
            "learning_rate."
        )
    return double_of(gradient), double_of(hessian)


def scales_for(largest, Py_ssize_t n_rows):
    return scale_for(largest[0], n_rows), scale_for(largest[1], n_rows)


def add_counts(int64_t[:, ::1] pairs, const int64_t[::1] counts, int n_bits):
    """Round fixed-point Hessians to make room for the counts of a `Counting`, if there are any."""
    cdef Py_ssize_t i
    cdef int64_t unit = <int64_t>1 << n_bits
    for i in range(0 if counts is None else counts.shape[0]):
        pairs[i, 1] = max((pairs[i, 1] + unit // 2) & -unit, unit) + counts[i]


def to_fixed_point(int64_t[:, ::1] pairs, double gradient_scale, double hessian_scale,
                   int n_threads):
    """Convert, in place, pairs that hold the bits of doubles."""
    cdef Py_ssize_t part, start, stop, n = pairs.shape[0]
    cdef bint is_large = n >= MIN_ROWS_FOR_THREADS
    for part in prange(n_threads, num_threads=n_threads, nogil=True, use_threads_if=is_large):
        start, stop = n * part // n_threads, n * (part + 1) // n_threads
        convert(&pairs[0, 0] + 2 * start, stop - start, gradient_scale, hessian_scale)
