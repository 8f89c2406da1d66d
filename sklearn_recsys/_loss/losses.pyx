"""Losses of one row, as functions of a model's raw scores."""

from libc.math cimport INFINITY, exp, fabs, log, log1p

import numpy as np

LARGEST_LOG_MEAN = 300.0


cdef class Loss:
    """A score past `largest_score` would overflow the loss."""

    def __cinit__(self):
        self.n_outputs = 1
        self.largest_score = INFINITY

    cdef double evaluate(self, const double* scores, double target, double* slopes) noexcept nogil:
        """Return the loss, and write its derivative with respect to each score."""
        return 0

    def per_row(self, const double[:, ::1] scores, const double[::1] targets):
        """The loss of each row, and its derivatives."""
        cdef Py_ssize_t i
        result = np.empty(targets.shape[0]), np.empty((targets.shape[0], self.n_outputs))
        cdef double[::1] losses = result[0]
        cdef double[:, ::1] slopes = result[1]
        with nogil:
            for i in range(targets.shape[0]):
                losses[i] = self.evaluate(&scores[i, 0], targets[i], &slopes[i, 0])
        return result

    def mean(self, scores, targets, weights):
        """The weighted mean loss."""
        return float(np.average(self.per_row(scores, targets)[0], weights=weights))


cdef class BinaryLogLoss(Loss):
    """The score is the log-odds of target 1."""

    cdef double evaluate(self, const double* scores, double target, double* slopes) noexcept nogil:
        cdef double score = scores[0], tail = exp(-fabs(score))
        slopes[0] = (1 if score > 0 else tail) / (1 + tail) - target
        return max(score, 0) - target * score + log1p(tail)


cdef class MultinomialLogLoss(Loss):
    """A score per class, through the softmax. The target is the index of a class."""

    def __init__(self, Py_ssize_t n_classes):
        self.n_outputs = n_classes

    cdef double evaluate(self, const double* scores, double target, double* slopes) noexcept nogil:
        cdef Py_ssize_t k
        cdef double highest = scores[0], total = 0
        for k in range(1, self.n_outputs):
            highest = max(highest, scores[k])
        for k in range(self.n_outputs):
            slopes[k] = exp(scores[k] - highest)
            total += slopes[k]
        for k in range(self.n_outputs):
            slopes[k] /= total
        slopes[<Py_ssize_t>target] -= 1
        return log(total) + (highest - scores[<Py_ssize_t>target])


cdef class SquaredError(Loss):
    """Half the squared residual."""

    cdef double evaluate(self, const double* scores, double target, double* slopes) noexcept nogil:
        slopes[0] = scores[0] - target
        return 0.5 * slopes[0] * slopes[0]


cdef class HuberLoss(Loss):
    """Half the squared residual up to `delta`, and linear beyond."""

    cdef double delta

    def __init__(self, double delta):
        self.delta = delta

    cdef double evaluate(self, const double* scores, double target, double* slopes) noexcept nogil:
        cdef double residual = scores[0] - target
        slopes[0] = max(-self.delta, min(residual, self.delta))
        return slopes[0] * (residual - 0.5 * slopes[0])


cdef class PoissonLoss(Loss):
    """Half the Poisson deviance. The score is the log of the mean."""

    def __init__(self):
        self.largest_score = LARGEST_LOG_MEAN

    cdef double evaluate(self, const double* scores, double target, double* slopes) noexcept nogil:
        slopes[0] = exp(min(scores[0], self.largest_score)) - target
        return slopes[0] + (target * (log(target) - scores[0]) if target > 0 else 0)
