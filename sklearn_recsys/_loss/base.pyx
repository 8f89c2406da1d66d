"""What every loss answers, and the loops over rows that it gets in return."""

from cython.parallel cimport prange
from libc.math cimport INFINITY

from sklearn_recsys._core.simd cimport vectorized_void

import numpy as np

LARGEST_LOG_MEAN = 300.0  # under a log link; a larger score would overflow the loss

cdef enum:
    MIN_ROWS_FOR_THREADS = 8 * BLOCK


cdef vectorized_void interleave(const double* gradients, const double* hessians,
                                const double* weights, Py_ssize_t n, double* pairs) noexcept nogil:
    """`hessians` or `weights` may be NULL, for ones."""
    cdef Py_ssize_t i
    cdef double weight
    for i in range(n):
        weight = 1 if weights == NULL else weights[i]
        pairs[2 * i] = weight * gradients[i]
        pairs[2 * i + 1] = weight if hessians == NULL else weight * hessians[i]


cdef vectorized_void sum_weighted(double* values, const double* weights, Py_ssize_t n,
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
    """A new loss sets the attributes that differ from these, and writes `row`.

    Other code asks these questions, and never compares a loss's name.
    """

    name = ""
    label = None  # on a plot, if the name will not do
    link = "identity"  # from a prediction to its score; or "log", "logit" or "softmax"
    families = ("boosting",)  # that offer it; "online" is the linear models and online FMs
    needs = None  # what y must satisfy, in words. `accepts` is the test.
    center = None  # the quantile that a constant or a refitted leaf takes, in place of a mean
    has_curvature = True  # otherwise the loss is made of straight lines
    is_quadratic = False  # a least-squares tree or sweep then has the best step already
    max_step = INFINITY  # the default bound on Newton's step
    keeps_total = False  # whether a booster's predictions should add up to the targets

    def __cinit__(self):
        self.n_outputs = 1
        self.delta = INFINITY  # the residual past which the loss is linear

    def __init__(self, objective):
        pass

    @staticmethod
    def accepts(y):
        return True

    def typical_hessian(self, mean):
        """Of a row, when every prediction is the mean target."""
        return 1.0

    def leaf_step(self, gradients, hessians, weights):
        """The best change of score for rows with these sums."""
        return -ratios(gradients, hessians)

    def largest_step(self, learning_rate, rarest_share):
        """The most that a tree may add to a score, before the learning rate.

        `rarest_share` is that of the rarest class, or of the rarer outcome behind rates.
        """
        return INFINITY

    def prepare(self, residuals):
        """Look at the residuals of the baseline, before anything is measured."""

    def measure(self, residuals):
        """What `adapt` needs to know of all rows' residuals before a round, or None."""

    def adapt(self, measured):
        pass

    cdef double row(self, const double* scores, double y, double* gradients,
                    double* hessian) noexcept nogil:
        """Return the loss. Write its gradient for each score and, if there is one, its Hessian."""
        return 0

    cdef void evaluate(self, const Block* block, double* losses) noexcept nogil:
        """Write each row's loss. Override this and `differentiate` only to vectorize them."""
        cdef double gradient, hessian
        cdef Py_ssize_t i
        for i in range(block.size):
            losses[i] = self.row(block.scores + i, block.targets[i], &gradient, &hessian)

    cdef void differentiate(self, const Block* block, double* gradients,
                            double* hessians) noexcept nogil:
        """Write each row's derivatives with respect to the score of `block.output`."""
        cdef Py_ssize_t i
        for i in range(block.size):
            self.row(block.scores + i, block.targets[i], gradients + i, hessians + i)

    cdef void sum_block(self, Block block, const double* weights, double* total) noexcept nogil:
        cdef double[BLOCK] losses
        self.evaluate(&block, losses)
        sum_weighted(losses, weights, block.size, total)

    cdef void sum_and_differentiate(self, Block block, const double* weights, double* total,
                                    double* gradients, double* hessians) noexcept nogil:
        """Override this if the two can share work."""
        self.sum_block(block, weights, total)
        self.differentiate(&block, gradients, hessians)

    cdef void write_block(self, Block block, const double* weights, bint with_hessians,
                          double* pairs) noexcept nogil:
        cdef double[BLOCK] gradients
        cdef double[BLOCK] hessians
        self.differentiate(&block, gradients, hessians)
        interleave(gradients, &hessians[0] if with_hessians else NULL, weights, block.size, pairs)

    def total(self, const double[:, ::1] scores, const double[::1] targets,
              const double[::1] weights, int n_threads):
        """The weighted sum of the losses, from a row of scores per output.

        Call it before `derivatives` whenever the scores change.
        """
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

    def per_row(self, const double[:, ::1] scores, const double[::1] targets):
        """Each row's loss, gradients and Hessian, from a column of scores per output."""
        cdef Py_ssize_t i, n = targets.shape[0]
        result = np.empty(n), np.empty((n, self.n_outputs)), np.zeros(n)
        cdef double[::1] losses = result[0], hessians = result[2]
        cdef double[:, ::1] gradients = result[1]
        with nogil:
            for i in range(n):
                losses[i] = self.row(&scores[i, 0], targets[i], &gradients[i, 0], &hessians[i])
        return result

    def mean(self, scores, targets, weights):
        return float(np.average(self.per_row(scores, targets)[0], weights=weights))

    def newton_terms(self, scores, targets):
        """`per_row` for a vector of scores. The losses may be off by a constant."""
        losses, gradients, hessians = self.per_row(scores.reshape(-1, 1), targets)
        return losses, gradients[:, 0], hessians


def ratios(numerators, denominators):
    """Zero where the denominator is."""
    return numerators / np.where(denominators > 0, denominators, np.inf)
