"""A loss bound to the rows that it is measured on."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.quantiles import group_quantiles, weighted_quantile
from .._loss.objective import Objective
from . import _losses
from ._leaves import sum_by_leaf

OUTLIERS_START_AT = 0.9  # the quantile of the residuals that Friedman's Huber loss takes as delta
LEAST_CURVATURE = 1e-5  # of the log loss; Newton's step knows no bounds as a leaf nears certainty
MANY_EXACT = 0.1  # as a share of the rows
LOWEST_POISSON_STEP = -5.0  # the best step of a leaf without counts would be minus infinity


def quantile_of(objective: Objective) -> float | None:
    """The quantile that the loss estimates, if it is one of those without curvature."""
    return {"absolute_error": 0.5, "quantile": objective.quantile}.get(objective.name)


def center_of(objective: Objective) -> float | None:
    """The quantile that a constant or a refitted leaf takes, if it does not take a mean."""
    return 0.5 if objective.name == "huber" else quantile_of(objective)


def best_constant(objective: Objective, targets: np.ndarray, weights: Any) -> np.ndarray:
    quantile = center_of(objective)
    if quantile is None:
        return objective.constant_scores(targets, weights)
    return np.array([weighted_quantile(targets, weights, quantile)])


def huber_delta(objective: Objective, residuals: np.ndarray, weights: Any) -> float:
    if objective.huber_delta is not None:
        return objective.huber_delta
    return weighted_quantile(np.abs(residuals), weights, OUTLIERS_START_AT) or math.inf


class Targets:
    """`delta` is the Huber loss's for reporting, and stays fixed so that rounds can be compared."""

    def __init__(
        self,
        objective: Objective,
        values: np.ndarray,
        weights: np.ndarray | None,
        delta: float,
        hessian_factor: float,
        n_threads: int,
    ) -> None:
        self.objective = objective
        self.values = values
        self.weights = weights
        self.n_threads = n_threads
        self.total_weight = len(values) if weights is None else weights.sum()
        self._reported = self._kernel(delta, hessian_factor)
        self._stepped: Any = self._reported
        self._constants = delta, hessian_factor

    def for_data(self, data: Any) -> "Targets":
        """The reported loss, on other rows."""
        return Targets(self.objective, data.targets, data.weights, *self._constants, self.n_threads)

    def _kernel(self, delta: float, hessian_factor: float) -> _losses.Loss:
        objective = self.objective
        if objective.n_classes > 2:
            return _losses.MultinomialLogLoss(len(self.values), objective.n_classes, hessian_factor)
        if objective.n_classes:
            return _losses.BinaryLogLoss()
        if quantile := quantile_of(objective):
            return _losses.PinballLoss(quantile, 2 if objective.name == "absolute_error" else 1)
        if objective.name == "poisson":
            return _losses.PoissonLoss()
        return _losses.HuberLoss(delta if objective.name == "huber" else math.inf)

    def mean_loss(self, scores: np.ndarray) -> float:
        """Call it once the scores of a round are known, and before the next round's derivatives."""
        total = self._reported.total(scores, self.values, self.weights, self.n_threads)
        return total / self.total_weight

    def start_round(self, scores: np.ndarray, sampled_weights: np.ndarray | None) -> None:
        if self.objective.name == "huber":
            self.set_delta(huber_delta(self.objective, self.values - scores[0], sampled_weights))
        elif quantile_of(self.objective):
            self.set_exact_share(self.exact_share(scores))

    def set_delta(self, delta: float) -> None:
        self._stepped = _losses.HuberLoss(delta)

    def exact_share(self, scores: np.ndarray) -> float:
        return np.average(self.values == scores[0], weights=self.weights)

    def set_exact_share(self, share: float) -> None:
        """Any slope between the two sides' is valid at zero.

        scikit-learn's choice leaves a mostly-zero target with one gradient for all rows, and
        nothing to split on.
        """
        self._stepped.is_flat_at_zero = bool(share > MANY_EXACT)

    def derivatives(
        self, scores: np.ndarray, output: int, with_hessians: bool, pairs: np.ndarray
    ) -> None:
        self._stepped.derivatives(
            scores, self.values, self.weights, output, with_hessians, pairs, self.n_threads
        )

    def best_steps(
        self,
        scores: np.ndarray,
        output: int,
        weights: np.ndarray | None,
        leaf_of_row: np.ndarray,
        nodes: np.ndarray,
        scratch: np.ndarray,
    ) -> np.ndarray:
        """The loss's own step in each leaf, as Friedman (2001) gives it."""
        if not (quantile := center_of(self.objective)):
            sums = self.sum_derivatives(scores, output, weights, leaf_of_row, len(nodes), scratch)
            return steps_from(self.objective, sums, nodes["weight"])
        steps = group_quantiles(self.values - scores[0], weights, leaf_of_row, len(nodes), quantile)
        if self.objective.name == "huber":
            steps += ratios(*self.sum_deviations(scores, steps, weights, leaf_of_row, scratch))
        return steps

    def sum_derivatives(
        self,
        scores: np.ndarray,
        output: int,
        weights: np.ndarray | None,
        leaf_of_row: np.ndarray,
        n_nodes: int,
        scratch: np.ndarray,
    ) -> np.ndarray:
        self._stepped.derivatives(
            scores, self.values, weights, output, True, scratch, self.n_threads
        )
        return sum_by_leaf(scratch, leaf_of_row, n_nodes)

    def sum_deviations(
        self,
        scores: np.ndarray,
        centers: np.ndarray,
        weights: np.ndarray | None,
        leaf_of_row: np.ndarray,
        scratch: np.ndarray,
    ) -> np.ndarray:
        """By leaf, Huber's clipped distances from its center, and their weight."""
        deviations, delta = self.values - scores[0] - centers[leaf_of_row], self._stepped.delta
        scratch[:, 1] = 1 if weights is None else weights
        scratch[:, 0] = deviations.clip(-delta, delta) * scratch[:, 1]
        return sum_by_leaf(scratch, leaf_of_row, len(centers))


def steps_from(objective: Objective, sums: np.ndarray, leaf_weights: np.ndarray) -> np.ndarray:
    """The best steps of a smooth loss, from what `sum_derivatives` gives."""
    gradients, hessians = sums
    if objective.name == "poisson":
        return np.log(np.maximum(1 - ratios(gradients, hessians), math.exp(LOWEST_POISSON_STEP)))
    return -ratios(gradients, np.maximum(hessians, LEAST_CURVATURE * leaf_weights))


def ratios(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return numerators / np.where(denominators > 0, denominators, np.inf)


class CustomTargets(Targets):
    """Derivatives come from a user's function, and the loss that is reported from the task."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        super().__init__(*args)
        self.function = function

    def start_round(self, scores: np.ndarray, sampled_weights: np.ndarray | None) -> None:
        given = scores.T.copy() if len(scores) > 1 else scores[0].copy()
        result = [np.asarray(part, float) for part in self.function(self.values.copy(), given)]
        if [part.shape for part in result] != [given.shape] * 2:
            raise ValueError(f"loss must return (gradient, hessian), each of shape {given.shape}.")
        self._pairs = np.stack(result, axis=-1).reshape(len(self.values), len(scores), 2)
        if not np.isfinite(self._pairs).all() or self._pairs[..., 1].min() < 0:
            raise ValueError(
                "loss returned NaN, infinity or a negative Hessian. Clip the Hessian to a small "
                "positive number."
            )

    def derivatives(
        self, scores: np.ndarray, output: int, with_hessians: bool, pairs: np.ndarray
    ) -> None:
        weights = 1 if self.weights is None else self.weights[:, None]
        np.multiply(self._pairs[:, output], weights, out=pairs)
