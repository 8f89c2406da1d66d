"""Alternating least squares: coordinate descent on the penalized loss, without a learning rate."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from .._core.grouping import Groups
from ._batch_model import BatchFM, Problem

AUTO_L2 = 3.0
AUTO_L2_FACTORS = 10.0  # times the spread of y, as a pair of factors has its unit


class AlternatingFM(BatchFM):
    """It minimizes the summed loss + l2 |w|^2 / 2 + l2_factors |V|^2 / 2, and yields its mean."""

    def _sweeps(self, problem: Problem, groups: Groups) -> Iterator[float]:
        l2, l2_factors = self.settings["l2"], self.settings["l2_factors"]
        curvature = 0.25 if self.objective.n_classes else 1.0
        penalties = np.empty(self.parameters.shape[1:])
        penalties[:, 0] = AUTO_L2 * curvature if l2 == "auto" else l2
        auto_factors = AUTO_L2_FACTORS * curvature * self.units.score
        penalties[:, 1:] = auto_factors if l2_factors == "auto" else l2_factors
        loss, total_weight = self.objective.loss(), groups.weights.sum()
        while True:
            for output in range(self.objective.n_outputs):
                targets, weights = groups.targets, groups.weights
                if self.objective.n_classes:
                    targets, weights = _parabolas(problem.scores, output, groups)
                problem.sweep(output, targets, weights, penalties)
            scores = np.ascontiguousarray(problem.scores.T)
            penalty = np.einsum("kjf,kjf,jf", self.parameters, self.parameters, penalties) / 2
            yield loss.mean(scores, groups.targets, groups.weights) + penalty / total_weight


def _parabolas(scores: np.ndarray, output: int, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """The vertex and curvature of a parabola that touches each row's log loss from above.

    Lowering these (Jaakkola and Jordan's bound) can never raise the loss.
    """
    rivals, is_class = 0.0, groups.targets
    if len(scores) > 1:
        rivals, is_class = logsumexp(np.delete(scores, output, 0), axis=0), groups.targets == output
    margins = np.maximum(np.abs(scores[output] - rivals), 1e-8)
    curvatures = np.tanh(margins / 2) / (2 * margins)
    return rivals + (is_class - 0.5) / curvatures, groups.weights * curvatures
