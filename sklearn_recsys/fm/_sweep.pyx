"""One sweep of coordinate descent, or of Gibbs sampling, over an FM of degree 2.

The score is linear in any one parameter, with slope h in a row (Rendle et al. 2011). With each
row's error e and precision p, the best value is (value * sum(p h h) - sum(p h e)) / (sum(p h h) +
penalty), and that is the mean of its conditional normal. Each row caches its error and, per factor,
the sum of x * factor. A step of the intercept would touch every row, so the steps are summed in a
`shift`, which all cached errors lack.

A feature's rows are gathered once for all its parameters, whose slopes do not depend on each other.
The sums then run over contiguous arrays, and a row is fetched once, and not once per factor.
"""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from sklearn_recsys._core.simd cimport prefetch_far, vectorized_void
from sklearn_recsys._core.views cimport address_of

import numpy as np

cdef enum:
    ERROR = 0  # the columns of the cache, before the sums of the factors
    PRECISION = 1
    SUMS = 2
    MIN_ENTRIES_FOR_THREADS = 5000
    BLOCK = 2048  # rows that are summed together, however many threads there are
    AHEAD = 16
    USUAL_FACTORS = 8


cdef inline double moments(const double* slopes, const double* precisions, const double* errors,
                           Py_ssize_t n, double* gradient) noexcept nogil:
    """Return sum(p h h), and write sum(p h e). `n` is a multiple of 4."""
    cdef double[4] squares = [0, 0, 0, 0]
    cdef double[4] products = [0, 0, 0, 0]
    cdef Py_ssize_t i, lane
    for i in range(0, n, 4):
        for lane in range(4):
            squares[lane] += precisions[i + lane] * slopes[i + lane] * slopes[i + lane]
            products[lane] += precisions[i + lane] * slopes[i + lane] * errors[i + lane]
    gradient[0] = (products[0] + products[1]) + (products[2] + products[3])
    return (squares[0] + squares[1]) + (squares[2] + squares[3])


cdef inline void gather(const double* cache, const int32_t* rows, const double* values,
                        Py_ssize_t n, Py_ssize_t n_later, Py_ssize_t k, const double* factors,
                        double precision, double shift, double* scratch,
                        Py_ssize_t stride) noexcept nogil:
    """Write a column's errors, precisions, and slopes for each parameter, `stride` apart.

    `n_later` counts the entries of the later columns too, so the next column's first are fetched.
    """
    cdef Py_ssize_t i, f, width = SUMS + k
    cdef const double* cached
    cdef double x
    for i in range(n):
        cached, x = cache + rows[i] * width, values[i]
        scratch[i], scratch[stride + i] = cached[ERROR] + shift, precision * cached[PRECISION]
        scratch[2 * stride + i] = x
        for f in range(k):
            scratch[(f + 3) * stride + i] = x * (cached[SUMS + f] - x * factors[f])
        if i + AHEAD < n_later:
            prefetch_far(cache + rows[i + AHEAD] * width)
            prefetch_far(cache + rows[i + AHEAD] * width + width - 1)


cdef inline void scatter(double* cache, const int32_t* rows, const double* values, Py_ssize_t n,
                         Py_ssize_t k, const double* errors, double shift,
                         const double* changes) noexcept nogil:
    cdef Py_ssize_t i, f
    cdef double* cached
    cdef double x
    for i in range(n):
        cached, x = cache + rows[i] * (SUMS + k), values[i]
        cached[ERROR] = errors[i] - shift
        for f in range(k):
            cached[SUMS + f] += x * changes[f]


@cython.final
cdef class Sweeper:
    """X is CSC. `runs` bounds the runs of columns that share no row, which threads can share."""

    cdef const int64_t[::1] starts, runs
    cdef const int32_t[::1] rows
    cdef const double[::1] values
    cdef double[:, ::1] scratch
    cdef Py_ssize_t n_parameters
    cdef int n_threads

    def __init__(self, X, runs, Py_ssize_t n_factors, int n_threads):
        self.starts, self.runs = X.indptr.astype(np.int64), runs.astype(np.int64)
        self.rows, self.values = X.indices.astype(np.int32, copy=False), X.data
        self.n_parameters, self.n_threads = 1 + n_factors, n_threads
        longest = np.diff(X.indptr).max(initial=0) + 12
        self.scratch = np.empty((n_threads, (longest + 1) * (self.n_parameters + 2)))

    cdef vectorized_void update(self, Py_ssize_t column, double* parameters,
                                const double* penalties, const double* centers, double size,
                                const double* noise, double precision, double shift, double* cache,
                                double* scratch) noexcept nogil:
        cdef const int32_t* rows = &self.rows[0] + self.starts[column]
        cdef const double* values = &self.values[0] + self.starts[column]
        cdef Py_ssize_t i, f, n = self.starts[column + 1] - self.starts[column]
        cdef Py_ssize_t k = self.n_parameters - 1, padded = (n + 3) // 4 * 4
        cdef Py_ssize_t stride = padded | 4  # no power of two, which would crowd one cache set
        cdef double* errors = scratch
        cdef double* precisions = scratch + stride
        cdef double* slopes = scratch + 2 * stride
        cdef double* changes = slopes + (k + 1) * stride
        cdef double[USUAL_FACTORS] few  # a copy can stay in registers
        cdef Py_ssize_t n_later = self.rows.shape[0] - self.starts[column]
        cdef double hessian, gradient, change
        if k == USUAL_FACTORS:  # a constant lets the loops unroll
            memcpy(few, parameters + 1, sizeof(few))
            gather(cache, rows, values, n, n_later, USUAL_FACTORS, few, precision, shift, scratch,
                   stride)
        else:
            gather(cache, rows, values, n, n_later, k, parameters + 1, precision, shift, scratch,
                   stride)
        for f in range(k + 3):
            for i in range(n, padded):
                scratch[f * stride + i] = 0
        for f in range(k + 1):
            hessian = moments(slopes + f * stride, precisions, errors, padded, &gradient)
            hessian += penalties[f] * size * size
            change = 0
            if hessian > 1e-300:
                gradient += penalties[f] * size * (size * parameters[f] - centers[f])
                change = -gradient / hessian
                if noise != NULL:
                    change += noise[f] / sqrt(hessian)
            parameters[f] += change
            changes[f] = change
            for i in range(padded):
                errors[i] += change * slopes[f * stride + i]
        if k == USUAL_FACTORS:
            memcpy(few, changes + 1, sizeof(few))
            scatter(cache, rows, values, n, USUAL_FACTORS, errors, shift, few)
        else:
            scatter(cache, rows, values, n, k, errors, shift, changes + 1)

    def write_scores(self, const double[:, ::1] cache, double shift, const double[:] targets,
                     double[::1] scores):
        """Return the weighted sums of the errors and of their squares."""
        cdef Py_ssize_t block, i, n = scores.shape[0]
        cdef double[:, ::1] sums = np.empty((2, (n + BLOCK - 1) // BLOCK))
        cdef double error, total, squares
        for block in prange(sums.shape[1], nogil=True, num_threads=self.n_threads,
                            schedule="static", use_threads_if=n > MIN_ENTRIES_FOR_THREADS):
            total = squares = 0
            for i in range(block * BLOCK, min((block + 1) * BLOCK, n)):
                error = cache[i, ERROR] + shift
                scores[i] = error + targets[i]
                total = total + cache[i, PRECISION] * error
                squares = squares + cache[i, PRECISION] * error * error
            sums[0, block], sums[1, block] = total, squares
        return sums.base.sum(axis=1)

    def sweep(self, Py_ssize_t first_run, Py_ssize_t last_run, double[:, ::1] parameters,
              const int32_t[::1] groups, const double[:, ::1] penalties,
              const double[:, ::1] centers, const double[::1] sizes, const double[:, ::1] noise,
              double precision, double shift, double[:, ::1] cache):
        """Update some runs' weights and factors. `noise` holds standard normals, or is None.

        A feature's penalty pulls `sizes` times its parameters toward its group's `centers`.
        """
        cdef Py_ssize_t run, j, first, last
        cdef const double* normals = NULL
        if noise is not None:
            normals = <double*>address_of(noise)
        with nogil:
            for run in range(first_run, last_run):
                first, last = self.runs[run], self.runs[run + 1]
                for j in prange(first, last, num_threads=self.n_threads, schedule="dynamic",
                                chunksize=8, use_threads_if=last - first > 8 and (
                                    self.starts[last] - self.starts[first] > MIN_ENTRIES_FOR_THREADS
                                )):
                    self.update(
                        j, &parameters[j, 0], &penalties[groups[j], 0], &centers[groups[j], 0],
                        sizes[j],
                        normals + j * self.n_parameters if normals != NULL else normals,
                        precision, shift, &cache[0, 0], &self.scratch[threadid(), 0],
                    )
