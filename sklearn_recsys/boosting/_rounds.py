"""One round of boosting after another, on binned rows."""

from dataclasses import dataclass

import numpy as np

from .._core.threads import map_in_threads
from ..tree._bins import Bins
from ..tree._forest import Tree
from ..tree._grower import Grower
from ._leaves import add_leaf_values
from ._recipe import Recipe
from ._targets import Targets


@dataclass
class Rounds:
    """`scores` has a row per output, and is kept up to date."""

    recipe: Recipe
    bins: Bins
    targets: Targets
    scores: np.ndarray

    def __post_init__(self) -> None:
        rules = self.recipe.method.rules
        directions = self.recipe.directions_of(np.asarray(self.bins.features))
        n_threads, self._n_at_once = self.targets.n_threads, 1
        if len(self.scores) >= 2 * n_threads and _is_small(self.bins):
            self._n_at_once, self.targets.n_threads = n_threads, 1
        self._idle_growers = [
            Grower(self.bins, rules, directions, self.targets.n_threads)
            for _ in range(self._n_at_once)
        ]
        self._n_features = len(directions)
        self.loss = self.targets.mean_loss(self.scores)

    def grow(self, index: int) -> list[Tree]:
        recipe, left_out, weights = self.recipe, None, self.targets.weights
        rng = recipe.generator(index)
        if recipe.subsample < 1:
            left_out = recipe.leave_out(rng, self.bins.n_rows)
            weights = recipe.sampled_weights(self.targets.objective, weights, left_out)
        self.targets.start_round(self.scores, weights)
        outputs = range(len(self.scores))
        features = [recipe.allowed_features(rng, self._n_features) for _ in outputs]

        def grow_tree(output: int) -> Tree:
            grower = self._idle_growers.pop()
            try:
                return self._grow_tree(grower, output, left_out, weights, features[output])
            finally:
                self._idle_growers.append(grower)

        trees = map_in_threads(grow_tree, outputs, self._n_at_once)
        self.loss = self.targets.mean_loss(self.scores)
        return trees

    def _grow_tree(
        self,
        grower: Grower,
        output: int,
        left_out: np.ndarray | None,
        weights: np.ndarray | None,
        features: np.ndarray,
    ) -> Tree:
        method = self.recipe.method
        self.targets.derivatives(self.scores, output, method.uses_hessians, grower.derivatives)
        tree = grower.grow(None if left_out is None else left_out.view(np.uint8), features)
        leaf_of_row = grower.leaf_of_row
        if method.prunes_below:
            tree, new_index = tree.collapsed(_weak_splits(tree.nodes, method.prunes_below))
            leaf_of_row = new_index.astype(np.int32)[leaf_of_row]
        values = tree.nodes["value"]
        if method.refits_leaves:
            steps = self.targets.best_steps(
                self.scores, output, weights, leaf_of_row, tree.nodes, grower.derivatives
            )
            values = self.recipe.bounded(tree.nodes, steps)
        tree.nodes["value"] = values = values * self.recipe.learning_rate
        add_leaf_values(self.scores[output], values, leaf_of_row, self.targets.n_threads)
        return tree


def _is_small(bins: Bins) -> bool:
    """Whether threads that share a tree would mostly wait, so that each should take a class."""
    return bins.n_rows * len(bins.features) <= 2**22 and bins.histogram_size <= 2**15


def _weak_splits(nodes: np.ndarray, min_gain: float) -> np.ndarray:
    """The splits below `min_gain` that lead to no stronger one."""
    weak = np.ones(len(nodes), bool)
    for node in np.flatnonzero(nodes["left"])[::-1]:
        left = nodes["left"][node]
        weak[node] = nodes["gain"][node] < min_gain and weak[left] and weak[left + 1]
    return weak
