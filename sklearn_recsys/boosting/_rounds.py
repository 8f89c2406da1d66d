"""One round of boosting after another, on binned rows."""

from dataclasses import dataclass

import numpy as np

from ..tree._bins import Bins
from ..tree._forest import Tree
from ..tree._grower import Grower
from ..tree._rules import GrowthRules
from ._leaves import add_leaf_values
from ._targets import Targets


@dataclass(frozen=True)
class Method:
    """What tells one way of boosting from another."""

    rules: GrowthRules
    uses_hessians: bool  # otherwise trees fit the gradient by least squares
    refits_leaves: bool  # with the loss's own step
    hessian_factor: float  # on the softmax's p (1 - p)
    prunes_below: float = 0.0  # the gain that a split must have, judged once the tree is grown


@dataclass
class Rounds:
    """`scores` has a row per output, and is kept up to date. `directions` is by column of X."""

    method: Method
    bins: Bins
    targets: Targets
    scores: np.ndarray
    directions: dict[int, int]
    learning_rate: float
    subsample: float
    colsample: float
    seed: int

    def __post_init__(self) -> None:
        columns = np.asarray(self.bins.features)["column"]
        directions = np.zeros(len(columns), np.int8)
        for column, direction in self.directions.items():
            directions[columns == column] = direction
        self._grower = Grower(self.bins, self.method.rules, directions, self.targets.n_threads)
        self._all_features = np.ones(len(columns), np.uint8)
        self.loss = self.targets.mean_loss(self.scores)

    def grow(self, index: int) -> list[Tree]:
        """Samples depend on the seed and `index` alone, so a resumed fit equals an unbroken one."""
        left_out, weights, features = None, self.targets.weights, self._all_features
        if self.subsample < 1 or self.colsample < 1:
            rng = np.random.default_rng([self.seed, index])
        if self.subsample < 1:
            left_out = rng.random(self.bins.n_rows, np.float32) >= self.subsample
            if self.method.refits_leaves or self.targets.objective.name == "huber":
                weights = np.where(left_out, 0.0, 1.0 if weights is None else weights)
        self.targets.start_round(self.scores, weights)
        trees = []
        for output in range(len(self.scores)):
            if self.colsample < 1:
                n_chosen = max(1, round(self.colsample * len(features)))
                features = (rng.permutation(len(features)) < n_chosen).view(np.uint8)
            trees.append(self._grow_tree(output, left_out, weights, features))
        self.loss = self.targets.mean_loss(self.scores)
        if not self.loss < 1e300:
            raise ValueError("Training diverged. Scale y down, or lower learning_rate.")
        return trees

    def _grow_tree(
        self,
        output: int,
        left_out: np.ndarray | None,
        weights: np.ndarray | None,
        features: np.ndarray,
    ) -> Tree:
        method, grower = self.method, self._grower
        self.targets.derivatives(self.scores, output, method.uses_hessians, grower.derivatives)
        tree = grower.grow(None if left_out is None else left_out.view(np.uint8), features)
        leaf_of_row = grower.leaf_of_row
        if method.prunes_below:
            tree, new_index = tree.collapsed(_weak_splits(tree.nodes, method.prunes_below))
            leaf_of_row = new_index.astype(np.int32)[leaf_of_row]
        values = tree.nodes["value"]
        if method.refits_leaves:
            values = self.targets.best_steps(
                self.scores, output, weights, leaf_of_row, tree.nodes, grower.derivatives
            ).clip(-method.rules.largest_value, method.rules.largest_value)
            if self.directions:
                values = _made_monotonic(tree.nodes, values, self.directions)
        tree.nodes["value"] = values = values * self.learning_rate
        add_leaf_values(self.scores[output], values, leaf_of_row, self.targets.n_threads)
        return tree


def _weak_splits(nodes: np.ndarray, min_gain: float) -> np.ndarray:
    """The splits below `min_gain` that lead to no stronger one."""
    weak = np.ones(len(nodes), bool)
    for node in np.flatnonzero(nodes["left"])[::-1]:
        left = nodes["left"][node]
        weak[node] = nodes["gain"][node] < min_gain and weak[left] and weak[left + 1]
    return weak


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
