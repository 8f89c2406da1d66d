"""The settings of a round, and the steps that need no rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..tree._rules import GrowthRules


@dataclass(frozen=True)
class RoundParams:
    """The first five tell one way of boosting from another."""

    rules: GrowthRules
    uses_hessians: bool = True  # otherwise trees fit the gradient by least squares
    refits_leaves: bool = False  # with the loss's own step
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
        if self.subsample == self.colsample == 1:
            return None
        bits = np.random.PCG64([self.seed, index])
        generator = np.random.Generator(bits.advance(n_drawn // 2))  # a draw takes half a step
        generator.random(n_drawn % 2, np.float32)
        return generator

    def left_out(self, index: int, first_row: int, n_rows: int) -> np.ndarray:
        return self.generator(index, first_row).random(n_rows, np.float32) >= self.subsample

    def allowed_features(self, rng: np.random.Generator, n_features: int) -> np.ndarray:
        if self.colsample == 1:
            return np.ones(n_features, np.uint8)
        n_chosen = max(1, round(self.colsample * n_features))
        return (rng.permutation(n_features) < n_chosen).view(np.uint8)

    def directions_of(self, features: np.ndarray) -> np.ndarray:
        directions = np.zeros(len(features), np.int8)
        for column, direction in self.directions.items():
            directions[features["column"] == column] = direction
        return directions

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
