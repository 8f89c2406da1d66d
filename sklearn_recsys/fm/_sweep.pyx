"""One sweep of coordinate descent, or of Gibbs sampling, over an FM of degree 2.

The score is linear in any one parameter, with slope h in a row (Rendle et al. 2011). With each
row's error e and precision p, the best value is (value * sum(p h h) - sum(p h e)) / (sum(p h h) +
penalty), and that is the mean of its conditional normal. Each row caches its error and, per factor,
the sum of x * factor.

A feature's rows are gathered once for all its parameters, whose slopes do not depend on each other.
The sums then run over contiguous arrays, and a row is fetched once, and not once per factor.
"""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from sklearn_recsys._core.rows cimport Row, RowReader, Rows
from sklearn_recsys._core.simd cimport prefetch_far, vectorized_void
from sklearn_recsys._core.views cimport address_of

import numpy as np

cdef enum:
    ERROR = 0  # the columns of the cache, before the sums of the factors
    PRECISION = 1
    SUMS = 2
    MIN_ENTRIES_FOR_THREADS = 5000
    AHEAD = 16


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
                                const double* noise, double precision, double* cache,
                                double* scratch) noexcept nogil:
        cdef const int32_t* rows = &self.rows[0] + self.starts[column]
        cdef const double* values = &self.values[0] + self.starts[column]
        cdef Py_ssize_t i, f, n = self.starts[column + 1] - self.starts[column]
        cdef Py_ssize_t k = self.n_parameters - 1, width = SUMS + k, padded = (n + 3) // 4 * 4
        cdef Py_ssize_t stride = padded | 4  # no power of two, which would crowd one cache set
        cdef double* errors = scratch
        cdef double* precisions = scratch + stride
        cdef double* slopes = scratch + 2 * stride
        cdef double* changes = slopes + (k + 1) * stride
        cdef double* cached
        cdef double x, hessian, gradient, change
        for i in range(n):
            if i + AHEAD < n:
                prefetch_far(cache + rows[i + AHEAD] * width)
                prefetch_far(cache + rows[i + AHEAD] * width + width - 1)
            cached, x = cache + rows[i] * width, values[i]
            errors[i], precisions[i], slopes[i] = cached[ERROR], precision * cached[PRECISION], x
            for f in range(k):
                slopes[(f + 1) * stride + i] = x * (cached[SUMS + f] - x * parameters[f + 1])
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
        for i in range(n):
            cached, x = cache + rows[i] * width, values[i]
            cached[ERROR] = errors[i]
            for f in range(k):
                cached[SUMS + f] += x * changes[f + 1]

    def sweep(self, Py_ssize_t first_run, Py_ssize_t last_run, double[:, ::1] parameters,
              const int32_t[::1] groups, const double[:, ::1] penalties,
              const double[:, ::1] centers, const double[::1] sizes, const double[:, ::1] noise,
              double precision, double[:, ::1] cache):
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
                        precision, &cache[0, 0], &self.scratch[threadid(), 0],
                    )


def exclusive_runs(Rows rows, const int64_t[::1] order):
    """The first column of each run of columns that never share a row, as one-hot columns do.

    There are as few runs as the given rows allow.
    """
    cdef RowReader reader = RowReader(rows, order)
    cdef Row* row
    cdef Py_ssize_t j, _
    cdef int32_t column, start = 0
    # For each column, one more than the nearest lower column that shares a row with it.
    cdef int32_t[::1] barriers = np.zeros(rows.n_features, np.int32)
    with nogil:
        for _ in range(order.shape[0]):
            row = reader.next()
            for j in range(1, row.size):
                column = row.columns[j]
                barriers[column] = max(barriers[column], row.columns[j - 1] + 1)
    starts = [0]
    for column in np.sort(rows.used_columns()).tolist():
        if barriers[column] > start:
            start = column
            starts.append(start)
    return np.array(starts)
