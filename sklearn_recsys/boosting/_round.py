"""One round of boosting after another, for rows in this process or on many workers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np

from .._core.sharded_quantiles import Workers
from .._loss.base import LARGEST_LOG_MEAN, ratios
from .._loss.objective import Objective
from ..tree._forest import Tree
from ..tree._rules import Draw, GrowthRules, directions_by_feature


@dataclass(frozen=True)
class RoundParams:
    """The first six tell one way of boosting from another."""

    rules: GrowthRules
    uses_hessians: bool = True  # otherwise trees fit the gradient by least squares
    refits_leaves: bool = False  # with the loss's own step
    cuts_steps: bool = False  # to the loss's largest; after the search, which a limit would slow
    hessian_factor: float = 1.0  # on the softmax's p (1 - p)
    prunes_below: float = 0.0  # the gain that a split must have, checked once the tree is grown
    learning_rate: float = 1.0
    directions: dict[int, int] = field(default_factory=dict)  # monotonic constraints, by column
    subsample: float = 1.0
    colsample: float = 1.0
    seed: int = 0

    def generator(self, index: int, n_drawn: int = 0) -> Any:
        """A round's, as it is after sampling so many rows. None if nothing is sampled.

        It depends on the seed and `index` alone, so a resumed fit equals an unbroken one.
        """
        if self.subsample == self.colsample == 1 and self.rules.max_features is None:
            return None
        bits = np.random.PCG64([self.seed, index])
        generator = np.random.Generator(bits.advance(n_drawn // 2))  # a draw takes half a step
        generator.random(n_drawn % 2, np.float32)
        return generator

    def left_out(self, index: int, first_row: int, n_rows: int) -> np.ndarray:
        return self.generator(index, first_row).random(n_rows, np.float32) >= self.subsample

    def draw(self, rng: np.random.Generator, n_features: int) -> Draw:
        key = 0 if self.rules.max_features is None else int(rng.integers(2**63))
        if self.colsample == 1:
            return Draw(np.ones(n_features, np.uint8), key)
        n_chosen = max(1, round(self.colsample * n_features))
        return Draw((rng.permutation(n_features) < n_chosen).view(np.uint8), key)

    def directions_of(self, features: np.ndarray) -> np.ndarray:
        return directions_by_feature(self.directions, features)

    def penalized(self, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Shrink refitted leaves as the penalties would shrink those of the squared error."""
        sizes = np.maximum(np.abs(steps) - ratios(self.rules.l1, weights), 0)
        return np.copysign(sizes, steps) * ratios(weights, weights + self.rules.l2)

    def bounded(self, nodes: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Hold refitted leaves to the limits that the grower's own values keep."""
        largest = self.rules.largest_value
        steps = steps.clip(-largest, largest)
        return _made_monotonic(nodes, steps, self.directions) if self.directions else steps


def _made_monotonic(
    nodes: np.ndarray, values: np.ndarray, directions: dict[int, int]
) -> np.ndarray:
    """Refitted leaves may break the order that the splits kept, so bound each side again."""
    splits, values = np.flatnonzero(nodes["left"]), values.copy()
    for node in splits[::-1]:
        children = nodes["left"][node] + np.arange(2)
        values[node] = np.average(values[children], weights=nodes["weight"][children])
    limits = np.tile([-np.inf, np.inf], (len(nodes), 1))
    for node in splits:
        children = nodes["left"][node] + np.arange(2)
        limits[children] = limits[node]
        if direction := directions.get(int(nodes["column"][node])):
            lower, upper = children[::direction]
            limits[lower, 1] = limits[upper, 0] = values[children].clip(*limits[node]).mean()
    return values.clip(*limits.T)


class Shards(Workers, Protocol):
    """All training rows, each in some `Shard`."""

    n_rows: int
    n_features: int

    def quantiles(self, quantile: float, n_groups: int, *which: Any) -> np.ndarray:
        """Of the values that `Shard.residuals(*which)` gives, by group."""

    def grow_tree(self, output: int, draw: Draw) -> Tree:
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
        exact, total = self.shards.reduce("exact_weight", self.center)
        return exact / total


class Rounds:
    """Losses come as a list: that of the training rows, and then that of any validation rows."""

    def __init__(self, shards: Shards, objective: Objective, params: RoundParams) -> None:
        self.shards, self.objective, self.params = shards, objective, params
        self.loss, self.largest_step = objective.loss(), math.inf

    def best_constant(self) -> np.ndarray:
        if self.loss.center:
            return self.shards.quantiles(self.loss.center, 1, 0.0, False)
        if self.shards.reduce("has_offset"):
            return self.objective.constant_beside(partial(self.shards.reduce, "sums_at"))
        totals = self.shards.reduce("totals")
        if self.objective.n_classes:
            return self.objective.constant_scores(np.arange(len(totals)), totals)
        return self.objective.constant_scores(totals[1:] / totals[0], None)

    def begin(self, baseline: np.ndarray) -> list[float]:
        """Return the losses before any new round."""
        self.shards.broadcast("begin", baseline)
        if self.params.cuts_steps:
            self.largest_step = self.loss.largest_step(self.params.learning_rate, self._rarest())
        self.loss.prepare(Residuals(self.shards, baseline[0]))
        self.shards.broadcast("report_with", self.loss.measure(Residuals(self.shards, baseline[0])))
        return self._losses([])

    def grow(self, index: int) -> tuple[list[Tree], list[float]]:
        params, shards = self.params, self.shards
        rng = params.generator(index, shards.n_rows if params.subsample < 1 else 0)
        if params.subsample < 1:
            shards.broadcast("sample", index)
        shards.broadcast("start_round", self.loss.measure(Residuals(shards, None)))
        outputs = range(self.objective.n_outputs)
        draws = [params.draw(rng, shards.n_features) for _ in outputs]
        trees = shards.map_outputs(lambda output: self._grow_tree(output, draws[output]))
        return trees, self._losses(trees)

    def close(self) -> None:
        """Rounds on a cluster have workers to release."""

    def _rarest(self) -> float:
        """The share of the rarest class. It is rounded, so that the order of sums does not show."""
        totals = self.shards.reduce("totals")
        if self.objective.n_classes:
            return round(float(totals.min() / totals.sum()), 6)
        return round(float(min(totals[1], totals[0] - totals[1]) / totals[0]), 6)

    def _losses(self, trees: list[Tree]) -> list[float]:
        sums = self.shards.reduce("losses", trees).tolist()
        return [total / weight for total, weight in sums if weight]

    def _grow_tree(self, output: int, draw: Draw) -> Tree:
        tree = self.shards.grow_tree(output, draw)
        values = tree.nodes["value"]
        if self.params.refits_leaves:
            values = self.params.bounded(tree.nodes, self._best_steps(output, tree.nodes))
        values = values.clip(-self.largest_step, self.largest_step) * self.params.learning_rate
        if self.loss.keeps_total:
            values += self._shift_to_total(values)
        tree.nodes["value"] = values
        self.shards.broadcast("add_leaf_values", output, values)
        return tree

    def _shift_to_total(self, values: np.ndarray) -> float:
        """What to add to all leaves, so that the predicted total moves toward the observed one.

        Under a log link, shrunken steps take more from the leaves without events than they give
        to the others. It is rounded, so that the order of the sums does not show.
        """
        predicted, observed = self.shards.reduce("sum_means", len(values))
        rate = min(self.params.learning_rate, 1)
        wanted = (1 - rate) * predicted.sum() + rate * observed.sum()
        reached = predicted @ np.exp(np.minimum(values, LARGEST_LOG_MEAN))
        return round(math.log(wanted) - math.log(reached), 7) if wanted and reached else 0.0

    def _best_steps(self, output: int, nodes: np.ndarray) -> np.ndarray:
        """The loss's own step in each leaf, as Friedman (2001) gives it."""
        if not self.loss.center:
            gradients, hessians = self.shards.reduce("sum_derivatives", output, len(nodes))
            return self.loss.leaf_step(gradients, hessians, nodes["weight"])
        steps = self.shards.quantiles(self.loss.center, len(nodes), None, False, True)
        if self.loss.has_curvature:
            steps += ratios(*self.shards.reduce("sum_deviations", steps))
            return self.params.penalized(steps, nodes["weight"])
        return steps
