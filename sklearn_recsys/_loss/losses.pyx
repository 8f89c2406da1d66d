"""Every loss, a class each. Online models call `row`, and boosters its vectorized twins."""

from libc.math cimport INFINITY, exp, fabs, log, pow

from sklearn_recsys._core.simd cimport vector_exp, vector_log1p, vectorized_void
from sklearn_recsys._core.simd512 cimport widely_vectorized_void
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys._loss.base cimport BLOCK, Block, Loss, sum_weighted

import numpy as np
from scipy.special import expit

from .base import LARGEST_LOG_MEAN, ratios

cdef double LARGEST = LARGEST_LOG_MEAN
LEAST_CURVATURE = 1e-5  # of the log loss; Newton's step knows no bounds as a leaf nears certainty
LOWEST_LOG_STEP = -5.0
STEP_WITHOUT_EVENTS = -1.0  # Newton's; the best would be minus infinity, and mostly fit chance
OUTLIERS_START_AT = 0.9  # the quantile of the residuals that Friedman's Huber loss takes as delta
MANY_EXACT = 0.1  # as a share of the rows
# Newton's step for a leaf of a rare class is about 1 / p, where the best one is log(1 / p).
LARGEST_LOGIT_STEP, LARGEST_CHANGE = 10.0, 2.0  # before and after the learning rate


def tie_width(residuals):
    """Half the usual distance from the baseline to another target, or 0 unless many are tied."""
    share = residuals.share_of_zeros()
    return residuals.quantile_of_sizes((1 + share) / 2) / 2 if share > MANY_EXACT else 0.0


cdef vectorized_void write_chances(const double* scores, Py_ssize_t n,
                                   double* pairs) noexcept nogil:
    cdef Py_ssize_t i
    cdef double tail, likely
    for i in range(n):
        tail = 0 if fabs(scores[i]) > 700 else vector_exp(-fabs(scores[i]))
        likely = 1 / (1 + tail)
        pairs[2 * i] = tail * likely if scores[i] > 0 else likely
        pairs[2 * i + 1] = likely if scores[i] > 0 else tail * likely


def chances_of(const double[::1] log_odds):
    """The probabilities of both classes. SciPy's `expit` takes as long as a small forest."""
    result = np.empty((log_odds.shape[0], 2))
    cdef double[:, ::1] pairs = result
    with nogil:
        write_chances(<double*>address_of(log_odds), log_odds.shape[0], <double*>address_of(pairs))
    return result


cdef widely_vectorized_void write_tails(const Block* block, double* tails) noexcept nogil:
    """The odds of each row's less likely class."""
    cdef Py_ssize_t i
    for i in range(block.size):
        tails[i] = vector_exp(-fabs(block.scores[i]))


cdef widely_vectorized_void derive_log_loss(const Block* block, const double* tails,
                                            double* gradients, double* hessians) noexcept nogil:
    cdef Py_ssize_t i
    cdef double likely, unlikely, target
    for i in range(block.size):
        likely = 1 / (1 + tails[i])
        unlikely, target = tails[i] * likely, block.targets[i]
        gradients[i] = (1 - target) - unlikely if block.scores[i] > 0 else unlikely - target
        hessians[i] = max(likely * unlikely, 1e-16)


cdef widely_vectorized_void sum_log_loss(const Block* block, double* tails,
                                         double* total) noexcept nogil:
    """log(1 + a) + log(1 + b) = log(1 + (a + b + a b)), so eight rows need one logarithm.

    It uses up `tails`.
    """
    cdef double[BLOCK] losses
    cdef Py_ssize_t i, _, half, n = block.size
    for i in range(n):
        losses[i] = max(block.scores[i], 0.0) - block.targets[i] * block.scores[i]
    for _ in range(3):
        half = n // 2
        n -= half
        for i in range(half):
            tails[i] += tails[n + i] + tails[i] * tails[n + i]
    for i in range(n):
        losses[i] += vector_log1p(tails[i])
    sum_weighted(losses, NULL, block.size, total)


cdef class LogLoss(Loss):
    """The score is the log-odds of target 1. A regressor's targets are rates."""

    name = "log_loss"
    link = "logit"
    families = ("boosting", "online")
    needs = "0 <= y <= 1. Divide the clicks by the impressions, and pass those as sample_weight"

    @staticmethod
    def accepts(y):
        return y.min() >= 0 and y.max() <= 1

    def typical_hessian(self, mean):
        return mean * (1 - mean)

    def largest_step(self, learning_rate, rarest_share):
        imbalance = (1 - 2 * rarest_share) ** 2  # even classes can take long steps
        return 1 / max(1 / LARGEST_LOGIT_STEP, learning_rate * imbalance / LARGEST_CHANGE)

    def leaf_step(self, gradients, hessians, weights):
        return -ratios(gradients, np.maximum(hessians, LEAST_CURVATURE * weights))

    def newton_terms(self, scores, targets):
        means = expit(scores)
        return np.logaddexp(0, scores) - targets * scores, means - targets, means * (1 - means)

    cdef double row(self, const double* scores, double y, double* gradients,
                    double* hessian) noexcept nogil:
        cdef double score = scores[0], tail = exp(-fabs(score))
        cdef double chance = (1 if score > 0 else tail) / (1 + tail)
        gradients[0], hessian[0] = chance - y, chance * (1 - chance)
        return max(score, 0) - y * score + vector_log1p(tail)  # libm's has branches

    cdef void sum_block(self, Block block, const double* weights, double* total) noexcept nogil:
        cdef double[BLOCK] tails
        if weights == NULL:
            write_tails(&block, tails)
            sum_log_loss(&block, tails, total)
        else:
            Loss.sum_block(self, block, weights, total)

    cdef widely_vectorized_void evaluate(self, const Block* block, double* losses) noexcept nogil:
        cdef Py_ssize_t i
        write_tails(block, losses)  # two loops, as each has a long chain of dependencies
        for i in range(block.size):
            losses[i] = vector_log1p(losses[i]) + (
                max(block.scores[i], 0.0) - block.targets[i] * block.scores[i]
            )

    cdef void differentiate(self, const Block* block, double* gradients,
                            double* hessians) noexcept nogil:
        cdef double[BLOCK] tails
        write_tails(block, tails)
        derive_log_loss(block, tails, gradients, hessians)

    cdef void sum_and_differentiate(self, Block block, const double* weights, double* total,
                                    double* gradients, double* hessians) noexcept nogil:
        cdef double[BLOCK] tails
        if weights != NULL or self.n_outputs > 1:
            Loss.sum_and_differentiate(self, block, weights, total, gradients, hessians)
            return
        write_tails(&block, tails)
        derive_log_loss(&block, tails, gradients, hessians)
        sum_log_loss(&block, tails, total)


cdef class MultinomialLogLoss(LogLoss):
    """A score per class. The Hessian is the diagonal, times `hessian_factor`.

    `total` keeps each row's normalizer, so all trees of a round see the same probabilities.
    """

    link = "softmax"

    cdef public double hessian_factor
    cdef double[::1] normalizers

    def __init__(self, objective):
        self.n_outputs, self.hessian_factor = objective.n_classes, 1

    def total(self, scores, targets, weights, n_threads):
        self.normalizers = np.empty(len(targets))
        return Loss.total(self, scores, targets, weights, n_threads)

    cdef double row(self, const double* scores, double y, double* gradients,
                    double* hessian) noexcept nogil:
        cdef Py_ssize_t k
        cdef double highest = scores[0], total = 0
        for k in range(1, self.n_outputs):
            highest = max(highest, scores[k])
        for k in range(self.n_outputs):
            gradients[k] = exp(scores[k] - highest)
            total += gradients[k]
        for k in range(self.n_outputs):
            gradients[k] /= total
        gradients[<Py_ssize_t>y] -= 1
        return log(total) + (highest - scores[<Py_ssize_t>y])

    cdef void sum_block(self, Block block, const double* weights, double* total) noexcept nogil:
        Loss.sum_block(self, block, weights, total)

    cdef widely_vectorized_void evaluate(self, const Block* block, double* losses) noexcept nogil:
        cdef double* normalizers = &self.normalizers[block.start]
        cdef const double* scores = block.scores
        cdef Py_ssize_t i, k, stride = block.stride
        for i in range(block.size):
            normalizers[i], losses[i] = scores[i], 0
        for k in range(1, self.n_outputs):
            for i in range(block.size):
                normalizers[i] = max(normalizers[i], scores[k * stride + i])
        for k in range(self.n_outputs):
            for i in range(block.size):
                losses[i] += vector_exp(scores[k * stride + i] - normalizers[i])
        for i in range(block.size):
            normalizers[i] += vector_log1p(losses[i] - 1)
            losses[i] = normalizers[i] - scores[<Py_ssize_t>block.targets[i] * stride + i]

    cdef widely_vectorized_void differentiate(self, const Block* block, double* gradients,
                                              double* hessians) noexcept nogil:
        cdef const double* normalizers = &self.normalizers[block.start]
        cdef const double* scores = block.scores + block.output * block.stride
        cdef double p, output = block.output, factor = self.hessian_factor
        cdef Py_ssize_t i
        for i in range(block.size):
            p = vector_exp(scores[i] - normalizers[i])
            gradients[i] = p - (1.0 if block.targets[i] == output else 0.0)
            hessians[i] = max(factor * p * (1 - p), 1e-16)


cdef class SquaredError(Loss):
    """Half the squared residual up to `delta`, which is infinite here, and linear beyond.

    Past `delta` the true Hessian is zero. This is that of the tightest parabola above the loss.
    """

    name = "squared_error"
    families = ("boosting", "online")
    is_quadratic = True

    cdef double row(self, const double* scores, double y, double* gradients,
                    double* hessian) noexcept nogil:
        cdef double residual = scores[0] - y
        gradients[0] = max(-self.delta, min(residual, self.delta))
        hessian[0] = self.delta / fabs(residual) if fabs(residual) > self.delta else 1.0
        return gradients[0] * (residual - 0.5 * gradients[0])

    cdef vectorized_void evaluate(self, const Block* block, double* losses) noexcept nogil:
        cdef Py_ssize_t i
        cdef double size, clipped, delta = self.delta
        for i in range(block.size):
            size = fabs(block.scores[i] - block.targets[i])
            clipped = min(size, delta)
            losses[i] = clipped * (size - 0.5 * clipped)

    cdef vectorized_void differentiate(self, const Block* block, double* gradients,
                                       double* hessians) noexcept nogil:
        cdef Py_ssize_t i
        cdef double residual, delta = self.delta
        for i in range(block.size):
            residual = block.scores[i] - block.targets[i]
            gradients[i] = max(-delta, min(residual, delta))
            hessians[i] = delta / fabs(residual) if fabs(residual) > delta else 1.0


cdef class HuberLoss(SquaredError):
    """Without a given `delta`, it follows the residuals."""

    name = "huber"
    center = 0.5
    is_quadratic = False

    cdef object given
    cdef double least  # among tied targets, most residuals shrink to nothing

    def __init__(self, objective):
        self.given = objective.huber_delta
        self.delta = self.given or INFINITY

    def prepare(self, residuals):
        self.least = tie_width(residuals)

    def measure(self, residuals):
        if self.given:
            return self.given
        return max(residuals.quantile_of_sizes(OUTLIERS_START_AT), self.least) or INFINITY

    def adapt(self, measured):
        self.delta = measured


cdef class PoissonLoss(Loss):
    """Half the Poisson deviance."""

    name = "poisson"
    link = "log"
    families = ("boosting", "online")
    needs = "y >= 0. Use another loss for negative targets"
    max_step = 0.7  # Newton's step overshoots badly where the counts far exceed their mean
    keeps_total = True

    @staticmethod
    def accepts(y):
        return y.min() >= 0

    def typical_hessian(self, mean):
        return mean

    def leaf_step(self, gradients, hessians, weights):
        return np.log(np.maximum(1 - ratios(gradients, hessians), exp(STEP_WITHOUT_EVENTS)))

    def newton_terms(self, scores, targets):
        means = np.exp(np.minimum(scores, LARGEST))
        return means - targets * scores, means - targets, means

    cdef double row(self, const double* scores, double y, double* gradients,
                    double* hessian) noexcept nogil:
        hessian[0] = exp(min(scores[0], LARGEST))
        gradients[0] = hessian[0] - y
        return gradients[0] + (y * (log(y) - scores[0]) if y > 0 else 0)

    cdef void evaluate(self, const Block* block, double* losses) noexcept nogil:
        cdef Py_ssize_t i
        cdef double target
        for i in range(block.size):
            target = block.targets[i]
            losses[i] = vector_exp(min(block.scores[i], LARGEST)) - target
            if target > 0:
                losses[i] += target * (log(target) - block.scores[i])

    cdef vectorized_void differentiate(self, const Block* block, double* gradients,
                                       double* hessians) noexcept nogil:
        cdef Py_ssize_t i
        cdef double largest = LARGEST
        for i in range(block.size):
            hessians[i] = vector_exp(min(block.scores[i], largest))
            gradients[i] = hessians[i] - block.targets[i]


cdef class TweedieLoss(Loss):
    """Half the Tweedie deviance, for amounts that are often zero, such as spending.

    The gradient is `predicted - observed`, which are mean^(2 - power) and y mean^(1 - power).
    """

    name = "tweedie"
    link = "log"
    families = ("boosting", "online")
    needs = PoissonLoss.needs
    keeps_total = True

    cdef double power

    def __init__(self, objective):
        self.power = objective.tweedie_power
        if not 1 < self.power < 2:
            raise ValueError("tweedie_power is out of range")

    @staticmethod
    def accepts(y):
        return y.min() >= 0

    def typical_hessian(self, mean):
        return pow(mean, 2 - self.power)

    def largest_step(self, learning_rate, rarest_share):
        """Newton's step nears 1 / (power - 1) or -1 / (2 - power), which can be huge."""
        return min(-LOWEST_LOG_STEP, LARGEST_CHANGE / learning_rate)

    def leaf_step(self, gradients, hessians, weights):
        predicted = hessians + (self.power - 1) * gradients
        return np.log(np.maximum(1 - ratios(gradients, predicted), exp(STEP_WITHOUT_EVENTS)))

    cdef double row(self, const double* scores, double y, double* gradients,
                    double* hessian) noexcept nogil:
        cdef double score = max(-LARGEST, min(scores[0], LARGEST))
        cdef double a = 2 - self.power, b = self.power - 1
        cdef double predicted = exp(a * score), observed = y * exp(-b * score) if y > 0 else 0
        gradients[0], hessian[0] = predicted - observed, a * predicted + b * observed
        return predicted / a + (observed / b - pow(y, a) / (a * b) if y > 0 else 0)


cdef class GammaLoss(Loss):
    """Half the gamma deviance, for positive targets whose spread grows with their mean."""

    name = "gamma"
    link = "log"
    needs = "y > 0. Use another loss for targets that can be zero or negative"
    max_step = 0.7  # the Hessian vanishes where the targets are far below their prediction

    @staticmethod
    def accepts(y):
        return y.min() > 0

    def leaf_step(self, gradients, hessians, weights):
        """The log of the mean ratio of y to its prediction."""
        return np.log(np.maximum(ratios(hessians, gradients + hessians), exp(LOWEST_LOG_STEP)))

    cdef double row(self, const double* scores, double y, double* gradients,
                    double* hessian) noexcept nogil:
        cdef double log_ratio = min(log(y) - scores[0], LARGEST)
        hessian[0] = exp(log_ratio)
        gradients[0] = 1 - hessian[0]
        return hessian[0] - 1 - log_ratio


cdef class QuantileLoss(Loss):
    """The pinball loss, whose minimum is the quantile `center`."""

    name = "quantile"
    has_curvature = False

    cdef readonly double center
    cdef double above, below, at_zero  # the gradient, by the sign of the residual
    cdef double width  # of the ramp that the gradient takes from zero to either of those

    def __init__(self, objective):
        self.center = objective.quantile
        self.above = 1 - self.center
        self.below = self.at_zero = -self.center

    def prepare(self, residuals):
        self.width = tie_width(residuals)

    def measure(self, residuals):
        return residuals.share_of_zeros(), self.width

    def adapt(self, measured):
        """Any gradient between the two sides' is valid at zero.

        scikit-learn's choice leaves a mostly-zero target with one gradient for all rows, and
        nothing to split on. Scores also creep toward a tied target without ever passing it. By
        their signs alone, no tree could tell those rows from the ones that lie far beyond.
        """
        share_of_zeros, self.width = measured
        self.at_zero = 0 if share_of_zeros > MANY_EXACT else self.below

    cdef vectorized_void evaluate(self, const Block* block, double* losses) noexcept nogil:
        cdef Py_ssize_t i
        cdef double residual
        for i in range(block.size):
            residual = block.scores[i] - block.targets[i]
            losses[i] = max(self.above * residual, self.below * residual)

    cdef vectorized_void differentiate(self, const Block* block, double* gradients,
                                       double* hessians) noexcept nogil:
        cdef Py_ssize_t i
        cdef double above = self.above, below = self.below, at_zero = self.at_zero
        for i in range(block.size):
            gradients[i] = above if block.scores[i] > block.targets[i] else below
            gradients[i] = at_zero if block.scores[i] == block.targets[i] else gradients[i]
            hessians[i] = 1
        if self.width:
            for i in range(block.size):
                gradients[i] *= min(fabs(block.scores[i] - block.targets[i]) / self.width, 1.0)


cdef class AbsoluteError(QuantileLoss):
    name = "absolute_error"

    def __init__(self, objective):
        self.center, self.above = 0.5, 1
        self.below = self.at_zero = -1


cdef class LambdaMART(Loss):
    """The ranker's. Rows count in pairs, so boosting/_lambdas.pyx has the formulas."""

    name = "lambdamart"
    label = "1 - NDCG"
    families = ()

    def typical_hessian(self, mean):
        return 0.1


cdef class SampledSoftmax(Loss):
    """For implicit feedback. The kernel that draws the negatives has the formulas."""

    name = "softmax"
    families = ()


LOSSES = {
    loss.name: loss
    for loss in (LogLoss, SquaredError, PoissonLoss, TweedieLoss, GammaLoss, HuberLoss,
                 AbsoluteError, QuantileLoss, LambdaMART, SampledSoftmax)
}


def names_for(family, *, classifies):
    offered = [loss for loss in LOSSES.values() if family in loss.families]
    return [loss.name for loss in offered if loss.link == "logit" or not classifies]
