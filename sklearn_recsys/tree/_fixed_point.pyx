"""Turns each row's gradient and Hessian into the integers that histograms add up."""

cimport cython
from cython.parallel cimport prange
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t

from sklearn_recsys._core.simd cimport bits_of, double_of, vector_round, vectorized_void
from sklearn_recsys._core.simd512 cimport widely_vectorized_void
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys._loss.base cimport BLOCK, Block, Loss
from sklearn_recsys.tree._sums cimport pack

import numpy as np

from ._scales import Magnitudes

cdef enum:
    MIN_ROWS_FOR_THREADS = 8 * BLOCK


cdef widely_vectorized_void measure(const double* values, Py_ssize_t n,
                                    int64_t* sizes) noexcept nogil:
    """The largest size and the sum of the exponents. Bits vectorize, and NaN comes out on top."""
    cdef Py_ssize_t i
    cdef int64_t bits, largest = 0, exponents = 0
    for i in range(n):
        bits = bits_of(values[i]) & INT64_MAX
        largest = max(largest, bits)
        exponents += <int64_t>(<uint64_t>bits >> 52)
    sizes[0], sizes[1] = largest, exponents - 1022 * n  # as frexp counts them


cdef vectorized_void multiply(double* values, const double* factors, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        values[i] *= factors[i]


cdef widely_vectorized_void write_packed(const double* gradients, const double* hessians,
                                         Py_ssize_t n, Conversion how,
                                         int32_t* packed) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        packed[i] = pack(vector_round(gradients[i] * how.gradient_scale),
                         vector_round(max(hessians[i] * how.hessian_scale, 1.0)))


cdef widely_vectorized_void write_sums(const double* gradients, const double* hessians,
                                       Py_ssize_t n, Conversion how, const int64_t* counts,
                                       int n_bits, Sums* sums) noexcept nogil:
    """With counts, Hessians are rounded to make room for them in the lowest `n_bits`."""
    cdef Py_ssize_t i
    cdef int64_t hessian, unit = <int64_t>1 << n_bits
    for i in range(n):
        hessian = vector_round(max(hessians[i] * how.hessian_scale, 1.0))
        if how.counts:  # without a sign, as a wrong guess of the scale may overflow
            hessian = max(<int64_t>(<uint64_t>hessian + unit // 2) & -unit, unit)
            hessian |= counts[i]
        sums[i] = Sums(vector_round(gradients[i] * how.gradient_scale), hessian)


@cython.final
cdef class RowSums:
    """For each tree, fill `derivatives` or call `follow`. Then call `measure`, and `convert`."""

    def __init__(self, Py_ssize_t n_rows, counting, weights, bint may_pack, int n_threads):
        self.n_rows, self.may_pack, self.n_threads = n_rows, may_pack, n_threads
        self.derivatives = np.empty((n_rows, 2))  # what stays unused costs no memory
        self.packed_room = np.empty(n_rows, np.int32)
        cdef double[:, ::1] pairs = self.derivatives
        self.sums = <Sums*>address_of(pairs)
        self.n_count_bits, self.has_equal_counts = counting.n_bits, weights is None
        self.counts = counts = counting.counts(weights, BLOCK)
        self.needs_counts = counts is not None and (counts < counting.min_count).any()
        self.last_scales = {}

    def follow(self, Loss loss, scores, targets, weights, Py_ssize_t output, bint with_hessians):
        """Take the next derivatives from a loss, a block at a time, as `Loss.derivatives` would."""
        self.loss, self.scores, self.targets, self.weights = loss, scores, targets, weights
        self.output, self.with_hessians, self.magnitudes = output, with_hessians, None

    def forget(self):
        """Take the next derivatives from `derivatives`."""
        self.loss = self.magnitudes = None

    @property
    def is_measured(self):
        return self.magnitudes is not None

    def total(self):
        """As `Loss.total`, of what it follows. The same pass does the work of `measure`."""
        cdef double[::1] totals = np.empty((self.n_rows + BLOCK - 1) // BLOCK)
        self.magnitudes = self.pass_rows(self.last_scales.get(self.output), &totals[0])
        return float(np.sum(totals))

    def measure(self):
        """Also converts what it follows, in the hope that the scales stay as they were."""
        guess = None if self.loss is None else self.last_scales.get(self.output)
        found = self.magnitudes or self.pass_rows(guess, NULL)
        if not (found.largest_gradient < 1e250 and found.largest_hessian < 1e250):
            raise ValueError(
                "Training diverged: a gradient overflowed. Scale y and the weights down, or lower "
                "learning_rate."
            )
        return found

    def convert(self, scales):
        """This uses up `derivatives`."""
        if self.loss is None or scales != self.last_scales.get(self.output):
            self.pass_rows(scales, NULL)
        self.last_scales[self.output] = scales
        self.packed = &self.packed_room[0] if scales.is_short and self.may_pack else NULL
        self.forget()

    cdef void read_block(self, Py_ssize_t start, Py_ssize_t n, double* gradients,
                         double* hessians, double* total) noexcept nogil:
        cdef const double* weights = NULL
        cdef const double* pairs = <double*>(self.sums + start)
        cdef Py_ssize_t i
        cdef Block block
        if self.loss is None:
            for i in range(n):
                gradients[i], hessians[i] = pairs[2 * i], pairs[2 * i + 1]
            return
        block = Block(start, n, self.n_rows, self.output, &self.scores[0, start],
                      &self.targets[start])
        if self.weights is not None:
            weights = &self.weights[start]
        if total == NULL:
            self.loss.differentiate(&block, gradients, hessians)
        else:
            self.loss.sum_and_differentiate(block, weights, total, gradients, hessians)
        if not self.with_hessians:
            for i in range(n):
                hessians[i] = 1
        if weights != NULL:
            multiply(gradients, weights, n)
            multiply(hessians, weights, n)

    cdef void pass_block(self, Py_ssize_t start, Conversion how, int64_t* sizes,
                         double* total) noexcept nogil:
        cdef double[BLOCK] gradients
        cdef double[BLOCK] hessians
        cdef Py_ssize_t n = min(BLOCK, self.n_rows - start)
        cdef const int64_t* counts = NULL
        self.read_block(start, n, gradients, hessians, total)
        measure(gradients, n, sizes)
        measure(hessians, n, sizes + 2)
        if how.counts:
            counts = &self.counts[0 if self.has_equal_counts else start]
        if how.packs:
            write_packed(gradients, hessians, n, how, &self.packed_room[start])
        elif how.gradient_scale:
            write_sums(gradients, hessians, n, how, counts, self.n_count_bits, self.sums + start)

    cdef object pass_rows(self, scales, double* totals):
        cdef Conversion how = Conversion(0, 0, False, False)
        if scales is not None:
            how = Conversion(scales.gradient, scales.hessian, scales.is_short and self.may_pack,
                             self.counts is not None and not scales.is_short)
        cdef Py_ssize_t i
        cdef int64_t[:, ::1] sizes = np.empty(((self.n_rows + BLOCK - 1) // BLOCK, 4), np.int64)
        for i in prange(sizes.shape[0], num_threads=self.n_threads, nogil=True, schedule="guided",
                        use_threads_if=self.n_rows >= MIN_ROWS_FOR_THREADS):
            self.pass_block(i * BLOCK, how, &sizes[i, 0], totals + i if totals else totals)
        cdef int64_t gradient = 0, gradient_exponents = 0, hessian = 0, hessian_exponents = 0
        for i in range(sizes.shape[0]):
            gradient, hessian = max(gradient, sizes[i, 0]), max(hessian, sizes[i, 2])
            gradient_exponents += sizes[i, 1]
            hessian_exponents += sizes[i, 3]
        return Magnitudes(double_of(gradient), double_of(hessian), gradient_exponents,
                          hessian_exponents, self.needs_counts)
