"""Products with a design matrix of bytes, which has a row for each term of the linear start.

Sums are taken in fixed blocks, so their bits do not depend on the threads, as those of a BLAS do.
"""

from cython.parallel cimport prange
from libc.stdint cimport int8_t

from sklearn_recsys._core.simd cimport vectorized_void

import numpy as np

cdef enum:
    BLOCK = 4096  # columns of the design


def scores_of(const int8_t[:, ::1] design, const double[::1] slopes, int n_threads):
    """`slopes @ design`."""
    result = np.zeros(design.shape[1])
    cdef double[::1] scores = result
    cdef Py_ssize_t block, k, i, n = design.shape[1]
    for block in prange((n + BLOCK - 1) // BLOCK, num_threads=n_threads, nogil=True,
                        use_threads_if=n > BLOCK):
        for k in range(design.shape[0]):
            for i in range(block * BLOCK, min((block + 1) * BLOCK, n)):
                scores[i] += slopes[k] * design[k, i]
    return result


def newton_sums(const int8_t[:, ::1] design, const double[:, ::1] pairs, int n_threads):
    """`design @ gradients`, and `(design * hessians) @ design.T`, from each row's pair of those."""
    cdef Py_ssize_t block, n_terms = design.shape[0], n = design.shape[1]
    cdef Py_ssize_t size = max(BLOCK, 64 * n_terms)  # so that the sums take less room than the rows
    result = np.zeros(((n + size - 1) // size, n_terms + 5, n_terms))
    cdef double[:, :, ::1] sums = result
    for block in prange(sums.shape[0], num_threads=n_threads, nogil=True, use_threads_if=n > size):
        add_products(&design[0, block * size], n_terms, n, min(size, n - block * size),
                     &pairs[block * size, 0], &sums[block, 0, 0])
    totals = result.sum(axis=0)
    return totals[n_terms], np.tril(totals[:n_terms]) + np.tril(totals[:n_terms], -1).T


cdef vectorized_void add_products(const int8_t* design, Py_ssize_t n_terms, Py_ssize_t stride,
                                  Py_ssize_t n, const double* pairs, double* sums) noexcept nogil:
    """`sums` has the lower triangle, then the gradient, and then room for four rows at a time."""
    cdef double* gradient = sums + n_terms * n_terms
    cdef double* x = gradient + n_terms
    cdef double[4] weights
    cdef double w0, w1, w2, w3
    cdef Py_ssize_t first, i, a, b
    for first in range(0, n, 4):
        weights[0] = weights[1] = weights[2] = weights[3] = 0
        for i in range(min(4, n - first)):
            weights[i] = pairs[2 * (first + i) + 1]
            for a in range(n_terms):
                x[i * n_terms + a] = design[a * stride + first + i]
                gradient[a] += pairs[2 * (first + i)] * x[i * n_terms + a]
        for a in range(n_terms):
            w0, w1 = weights[0] * x[a], weights[1] * x[n_terms + a]
            w2, w3 = weights[2] * x[2 * n_terms + a], weights[3] * x[3 * n_terms + a]
            for b in range(a + 1):
                sums[a * n_terms + b] += (
                    w0 * x[b] + w1 * x[n_terms + b] + w2 * x[2 * n_terms + b]
                    + w3 * x[3 * n_terms + b]
                )
