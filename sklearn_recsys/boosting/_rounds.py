"""One round of boosting after another, on binned rows."""

from dataclasses import dataclass

import numpy as np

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
        self._grower = Grower(self.bins, rules, directions, self.targets.n_threads)
        self._n_features = len(directions)
        self.loss = self.targets.mean_loss(self.scores)

    def grow(self, index: int) -> list[Tree]:
        recipe, left_out, weights = self.recipe, None, self.targets.weights
        rng = recipe.generator(index)
        if recipe.subsample < 1:
            left_out = recipe.leave_out(rng, self.bins.n_rows)
            weights = recipe.sampled_weights(self.targets.objective, weights, left_out)
        self.targets.start_round(self.scores, weights)
        trees = []
        for output in range(len(self.scores)):
            features = recipe.allowed_features(rng, self._n_features)
            trees.append(self._grow_tree(output, left_out, weights, features))
        self.loss = self.targets.mean_loss(self.scores)
        return trees

    def _grow_tree(
        self,
        output: int,
        left_out: np.ndarray | None,
        weights: np.ndarray | None,
        features: np.ndarray,
    ) -> Tree:
        method, grower = self.recipe.method, self._grower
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


def _weak_splits(nodes: np.ndarray, min_gain: float) -> np.ndarray:
    """The splits below `min_gain` that lead to no stronger one."""
    weak = np.ones(len(nodes), bool)
    for node in np.flatnonzero(nodes["left"])[::-1]:
        left = nodes["left"][node]
        weak[node] = nodes["gain"][node] < min_gain and weak[left] and weak[left + 1]
    return weak
