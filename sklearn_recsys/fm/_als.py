"""Alternating least squares: coordinate descent on the penalized loss, without a learning rate."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from .._data.duplicates import WeightedRows
from ._batch_model import BatchFM, Prior, Problem

AUTO_FOR_REGRESSION = 3.0, 10.0  # l2 and l2_factors, for rows of two features
AUTO_FOR_CLASSES = 1.0, 2.5


class AlternatingFM(BatchFM):
    """It minimizes the summed loss + l2 |w|^2 / 2 + l2_factors |V|^2 / 2, and yields its mean."""

    def _sweeps(self, problem: Problem, data: WeightedRows, row_size: float) -> Iterator[float]:
        l2, l2_factors = self.settings["l2"], self.settings["l2_factors"]
        auto_l2, auto_factors = (
            AUTO_FOR_CLASSES if self.objective.n_classes else AUTO_FOR_REGRESSION
        )
        auto_l2 *= np.sqrt(row_size / 2)
        auto_factors *= np.sqrt(row_size * (row_size - 1) / 2)
        _, n_seen, width = self.parameters.shape
        # A product of two factors has the unit of y, so their penalty has it too.
        l2_factors = auto_factors * self.units.score if l2_factors == "auto" else l2_factors
        penalties = np.array(
            [[auto_l2 if l2 == "auto" else l2] + [l2_factors] * (width - 1)], float
        )
        prior = Prior(np.zeros(n_seen, np.int32), penalties, 0 * penalties, np.ones(n_seen))
        total_weight = data.weights.sum()
        solve = self._classify if self.objective.n_classes else _regress
        for loss in solve(problem, data, prior):
            penalty = np.einsum("kjf,kjf,f", self.parameters, self.parameters, penalties[0]) / 2
            yield loss + penalty / total_weight

    def _classify(self, problem: Problem, data: WeightedRows, prior: Prior) -> Iterator[float]:
        loss = self.objective.loss()
        while True:
            for output in range(self.objective.n_outputs):
                problem.set_targets(output, *_parabolas(problem.scores, output, data))
                problem.sweep(prior)
            yield loss.mean(np.ascontiguousarray(problem.scores.T), data.targets, data.weights)


def _regress(problem: Problem, data: WeightedRows, prior: Prior) -> Iterator[float]:
    problem.set_targets(0, data.targets, data.weights)
    while True:
        problem.sweep(prior)
        yield problem.squared_errors / (2 * problem.total_weight)


def _parabolas(
    scores: np.ndarray, output: int, data: WeightedRows
) -> tuple[np.ndarray, np.ndarray]:
    """The vertex and Hessian of a parabola that touches each row's log loss from above.

    Lowering these (Jaakkola and Jordan's bound) can never raise the loss.
    """
    others, is_class = 0.0, data.targets
    if len(scores) > 1:
        others, is_class = logsumexp(np.delete(scores, output, 0), axis=0), data.targets == output
    margins = np.maximum(np.abs(scores[output] - others), 1e-8)
    hessians = np.tanh(margins / 2) / (2 * margins)
    return others + (is_class - 0.5) / hessians, data.weights * hessians
