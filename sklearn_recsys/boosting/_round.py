"""One round of boosting after another, for rows in this process or on many workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._core.sharded_quantiles import Workers
from .._loss.base import ratios
from .._loss.objective import Objective
from ..tree._forest import Tree
from ._round_params import RoundParams


class Shards(Workers, Protocol):
    """All training rows, each in some `Shard`."""

    n_rows: int
    n_features: int

    def quantiles(self, quantile: float, n_groups: int, *which: Any) -> np.ndarray:
        """Of the values that `Shard.residuals(*which)` gives, by group."""

    def grow_tree(self, output: int, allowed: np.ndarray) -> Tree:
        """Fit a tree to the derivatives. Each shard then knows the leaves of its rows."""

    def map_outputs(self, function: Callable[[int], Tree]) -> list[Tree]: ...


@dataclass
class Residuals:
    """The targets less `center` or, if that is None, less the scores."""

    shards: Shards
    center: float | None

    def quantile_of_sizes(self, quantile: float) -> float:
        return float(self.shards.quantiles(quantile, 1, self.center, True)[0])

    def share_of_zeros(self) -> float:
        exact, total = self.shards.reduce("exact_weight")
        return exact / total


class Rounds:
    """Losses come as a list: that of the training rows, and then that of any validation rows."""

    def __init__(self, shards: Shards, objective: Objective, params: RoundParams) -> None:
        self.shards, self.objective, self.params = shards, objective, params
        self.loss = objective.loss()

    def best_constant(self) -> np.ndarray:
        if self.loss.center:
            return self.shards.quantiles(self.loss.center, 1, 0.0, False)
        totals = self.shards.reduce("totals")
        if self.objective.n_classes:
            return self.objective.constant_scores(np.arange(len(totals)), totals)
        return self.objective.constant_scores(totals[1:] / totals[0], None)

    def begin(self, baseline: np.ndarray) -> list[float]:
        """Return the losses before any new round."""
        self.shards.broadcast("begin", baseline)
        self.shards.broadcast("report_with", self.loss.measure(Residuals(self.shards, baseline[0])))
        return self._losses([])

    def grow(self, index: int) -> tuple[list[Tree], list[float]]:
        params, shards = self.params, self.shards
        rng = params.generator(index, shards.n_rows if params.subsample < 1 else 0)
        if params.subsample < 1:
            shards.broadcast("sample", index)
        shards.broadcast("start_round", self.loss.measure(Residuals(shards, None)))
        outputs = range(self.objective.n_outputs)
        allowed = [params.allowed_features(rng, shards.n_features) for _ in outputs]
        trees = shards.map_outputs(lambda output: self._grow_tree(output, allowed[output]))
        return trees, self._losses(trees)

    def close(self) -> None:
        """Rounds on a cluster have workers to release."""

    def _losses(self, trees: list[Tree]) -> list[float]:
        sums = self.shards.reduce("losses", trees).tolist()
        return [total / weight for total, weight in sums if weight]

    def _grow_tree(self, output: int, allowed: np.ndarray) -> Tree:
        tree = self.shards.grow_tree(output, allowed)
        values = tree.nodes["value"]
        if self.params.refits_leaves:
            values = self.params.bounded(tree.nodes, self._best_steps(output, tree.nodes))
        tree.nodes["value"] = values = values * self.params.learning_rate
        self.shards.broadcast("add_leaf_values", output, values)
        return tree

    def _best_steps(self, output: int, nodes: np.ndarray) -> np.ndarray:
        """The loss's own step in each leaf, as Friedman (2001) gives it."""
        if not self.loss.center:
            gradients, hessians = self.shards.reduce("sum_derivatives", output, len(nodes))
            return self.loss.leaf_step(gradients, hessians, nodes["weight"])
        steps = self.shards.quantiles(self.loss.center, len(nodes), None, False, True)
        if self.loss.has_curvature:
            steps += ratios(*self.shards.reduce("sum_deviations", steps))
        return steps
