"""The losses of boosting, over all rows at once. Scores have a row per output."""

from cython.parallel cimport prange
from libc.math cimport fabs, log

from sklearn_recsys._core.simd cimport vector_exp, vector_log1p, vectorized_void

import numpy as np

from .._loss.losses import LARGEST_LOG_MEAN

cdef enum:
    BLOCK = 1024  # rows; sums are taken by block, so the number of threads cannot change them
    MIN_ROWS_FOR_THREADS = 8 * BLOCK


cdef struct Block:
    Py_ssize_t start, size, stride, output
    const double* scores  # of output 0; the next output's are `stride` further on
    const double* targets


cdef vectorized_void interleave(const double* gradients, const double* hessians,
                                const double* weights, Py_ssize_t n, double* pairs) noexcept nogil:
    """`hessians` or `weights` may be NULL, for ones."""
    cdef Py_ssize_t i
    cdef double weight
    for i in range(n):
        weight = 1 if weights == NULL else weights[i]
        pairs[2 * i] = weight * gradients[i]
        pairs[2 * i + 1] = weight if hessians == NULL else weight * hessians[i]


cdef vectorized_void weighted_sum(double* values, const double* weights, Py_ssize_t n,
                                  double* total) noexcept nogil:
    """Adds halves onto each other, which vectorizes. It uses up `values`."""
    cdef Py_ssize_t i, half
    if weights != NULL:
        for i in range(n):
            values[i] *= weights[i]
    while n > 1:
        half = n // 2
        n -= half
        for i in range(half):
            values[i] += values[n + i]
    total[0] = values[0]


cdef inline const double* weights_from(const double[::1] weights, Py_ssize_t start) noexcept nogil:
    if weights is None:
        return NULL
    return &weights[start]


cdef class Loss:
    cdef void evaluate(self, const Block* block, double* losses) noexcept nogil:
        """Write each row's loss."""

    cdef void differentiate(self, const Block* block, double* gradients,
                            double* hessians) noexcept nogil:
        """Write each row's derivatives with respect to the score of `block.output`."""

    cdef void sum_block(self, Block block, const double* weights, double* total) noexcept nogil:
        cdef double[BLOCK] losses
        self.evaluate(&block, losses)
        weighted_sum(losses, weights, block.size, total)

    cdef void write_block(self, Block block, const double* weights, bint with_hessians,
                          double* pairs) noexcept nogil:
        cdef double[BLOCK] gradients
        cdef double[BLOCK] hessians
        self.differentiate(&block, gradients, hessians)
        interleave(gradients, &hessians[0] if with_hessians else NULL, weights, block.size, pairs)

    def total(self, const double[:, ::1] scores, const double[::1] targets,
              const double[::1] weights, int n_threads):
        """The weighted sum of the losses. Call it before `derivatives` whenever scores change."""
        cdef Py_ssize_t i, start, n = targets.shape[0]
        sums = np.empty((n + BLOCK - 1) // BLOCK)
        cdef double[::1] totals = sums
        for i in prange(totals.shape[0], num_threads=n_threads, nogil=True, schedule="static",
                        use_threads_if=n * scores.shape[0] >= MIN_ROWS_FOR_THREADS):
            start = i * BLOCK
            self.sum_block(
                Block(start, min(BLOCK, n - start), n, 0, &scores[0, start], &targets[start]),
                weights_from(weights, start), &totals[i],
            )
        return float(sums.sum())

    def derivatives(self, const double[:, ::1] scores, const double[::1] targets,
                    const double[::1] weights, Py_ssize_t output, bint with_hessians,
                    double[:, ::1] pairs, int n_threads):
        """Write each row's weighted gradient, beside its weighted Hessian or its plain weight."""
        cdef Py_ssize_t i, start, n = targets.shape[0]
        for i in prange((n + BLOCK - 1) // BLOCK, num_threads=n_threads, nogil=True,
                        schedule="static", use_threads_if=n >= MIN_ROWS_FOR_THREADS):
            start = i * BLOCK
            self.write_block(
                Block(start, min(BLOCK, n - start), n, output, &scores[0, start], &targets[start]),
                weights_from(weights, start), with_hessians, &pairs[start, 0],
            )


cdef vectorized_void sum_log_loss(const Block* block, double* total) noexcept nogil:
    """log(1 + a) + log(1 + b) = log(1 + (a + b + a b)), so eight rows need one logarithm."""
    cdef double[BLOCK] tails
    cdef double[BLOCK] losses
    cdef Py_ssize_t i, _, half, n = block.size
    for i in range(n):
        tails[i] = vector_exp(-fabs(block.scores[i]))
        losses[i] = max(block.scores[i], 0.0) - block.targets[i] * block.scores[i]
    for _ in range(3):
        half = n // 2
        n -= half
        for i in range(half):
            tails[i] += tails[n + i] + tails[i] * tails[n + i]
    for i in range(n):
        losses[i] += vector_log1p(tails[i])
    weighted_sum(losses, NULL, block.size, total)


cdef class BinaryLogLoss(Loss):
    cdef void sum_block(self, Block block, const double* weights, double* total) noexcept nogil:
        if weights == NULL:
            sum_log_loss(&block, total)
        else:
            Loss.sum_block(self, block, weights, total)

    cdef vectorized_void evaluate(self, const Block* block, double* losses) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(block.size):  # two loops, as each has a long chain of dependencies
            losses[i] = vector_exp(-fabs(block.scores[i]))
        for i in range(block.size):
            losses[i] = vector_log1p(losses[i]) + (
                max(block.scores[i], 0.0) - block.targets[i] * block.scores[i]
            )

    cdef vectorized_void differentiate(self, const Block* block, double* gradients,
                                       double* hessians) noexcept nogil:
        cdef Py_ssize_t i
        cdef double likely, unlikely, target
        for i in range(block.size):
            hessians[i] = vector_exp(-fabs(block.scores[i]))
        for i in range(block.size):
            likely = 1 / (1 + hessians[i])
            unlikely, target = hessians[i] * likely, block.targets[i]
            gradients[i] = (1 - target) - unlikely if block.scores[i] > 0 else unlikely - target
            hessians[i] = max(likely * unlikely, 1e-16)


cdef class MultinomialLogLoss(Loss):
    """The Hessian is the diagonal, times `hessian_factor`.

    `evaluate` keeps each row's normalizer, so all trees of a round see the same probabilities.
    """

    cdef Py_ssize_t n_classes
    cdef double hessian_factor
    cdef double[::1] normalizers

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t n_classes, double hessian_factor):
        self.n_classes, self.hessian_factor = n_classes, hessian_factor
        self.normalizers = np.zeros(n_rows)

    cdef vectorized_void evaluate(self, const Block* block, double* losses) noexcept nogil:
        cdef double* normalizers = &self.normalizers[block.start]
        cdef const double* scores = block.scores
        cdef Py_ssize_t i, k, stride = block.stride
        for i in range(block.size):
            normalizers[i], losses[i] = scores[i], 0
        for k in range(1, self.n_classes):
            for i in range(block.size):
                normalizers[i] = max(normalizers[i], scores[k * stride + i])
        for k in range(self.n_classes):
            for i in range(block.size):
                losses[i] += vector_exp(scores[k * stride + i] - normalizers[i])
        for i in range(block.size):
            normalizers[i] += vector_log1p(losses[i] - 1)
            losses[i] = normalizers[i] - scores[<Py_ssize_t>block.targets[i] * stride + i]

    cdef vectorized_void differentiate(self, const Block* block, double* gradients,
                                       double* hessians) noexcept nogil:
        cdef const double* normalizers = &self.normalizers[block.start]
        cdef const double* scores = block.scores + block.output * block.stride
        cdef double p, output = block.output, factor = self.hessian_factor
        cdef Py_ssize_t i
        for i in range(block.size):
            p = vector_exp(scores[i] - normalizers[i])
            gradients[i] = p - (1.0 if block.targets[i] == output else 0.0)
            hessians[i] = max(factor * p * (1 - p), 1e-16)


cdef class HuberLoss(Loss):
    """Half the squared residual up to `delta`, which may be infinite, and linear beyond.

    Past `delta` the true Hessian is zero. This is that of the tightest parabola above the loss.
    """

    cdef public double delta

    def __init__(self, double delta):
        self.delta = delta

    cdef vectorized_void evaluate(self, const Block* block, double* losses) noexcept nogil:
        cdef Py_ssize_t i
        cdef double size, slope, delta = self.delta
        for i in range(block.size):
            size = fabs(block.scores[i] - block.targets[i])
            slope = min(size, delta)
            losses[i] = slope * (size - 0.5 * slope)

    cdef vectorized_void differentiate(self, const Block* block, double* gradients,
                                       double* hessians) noexcept nogil:
        cdef Py_ssize_t i
        cdef double residual, delta = self.delta
        for i in range(block.size):
            residual = block.scores[i] - block.targets[i]
            gradients[i] = max(-delta, min(residual, delta))
            hessians[i] = delta / fabs(residual) if fabs(residual) > delta else 1.0


cdef class PoissonLoss(Loss):
    """Half the Poisson deviance. The score is the log of the mean."""

    cdef double largest_score

    def __init__(self):
        self.largest_score = LARGEST_LOG_MEAN

    cdef void evaluate(self, const Block* block, double* losses) noexcept nogil:
        cdef Py_ssize_t i
        cdef double target
        for i in range(block.size):
            target = block.targets[i]
            losses[i] = vector_exp(min(block.scores[i], self.largest_score)) - target
            if target > 0:
                losses[i] += target * (log(target) - block.scores[i])

    cdef vectorized_void differentiate(self, const Block* block, double* gradients,
                                       double* hessians) noexcept nogil:
        cdef Py_ssize_t i
        cdef double largest = self.largest_score
        for i in range(block.size):
            hessians[i] = vector_exp(min(block.scores[i], largest))
            gradients[i] = hessians[i] - block.targets[i]


cdef class PinballLoss(Loss):
    """`scale` times the loss whose minimum is the `quantile`. One stands in for its Hessian."""

    cdef double above, below
    cdef public bint is_flat_at_zero  # otherwise a residual of zero counts as a negative one

    def __init__(self, double quantile, double scale):
        self.above, self.below = scale * (1 - quantile), -scale * quantile

    cdef vectorized_void evaluate(self, const Block* block, double* losses) noexcept nogil:
        cdef Py_ssize_t i
        cdef double residual
        for i in range(block.size):
            residual = block.scores[i] - block.targets[i]
            losses[i] = max(self.above * residual, self.below * residual)

    cdef vectorized_void differentiate(self, const Block* block, double* gradients,
                                       double* hessians) noexcept nogil:
        cdef Py_ssize_t i
        cdef double above = self.above, below = self.below
        cdef double at_zero = 0 if self.is_flat_at_zero else below
        for i in range(block.size):
            gradients[i] = above if block.scores[i] > block.targets[i] else below
            gradients[i] = at_zero if block.scores[i] == block.targets[i] else gradients[i]
            hessians[i] = 1
