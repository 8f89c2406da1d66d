"""`Rounds` and `Targets`, for rows that are known only by the answers of their shards."""

import math

import numpy as np

from ..boosting._targets import OUTLIERS_START_AT, center_of, ratios, steps_from
from ..tree._fixed_point import scales_for
from ..tree._forest import Tree
from ._crew import Team
from ._halves import Chooser
from ._quantiles import find_quantiles
from ._shard import Shard
from ._waves import Growth, room_for


class Leader:
    def __init__(self, team: Team, own: Shard) -> None:
        self.team = team
        self.setup = setup = own.setup
        self.is_huber = setup.objective.name == "huber"
        self.quantile = center_of(setup.objective)
        features, rules = own.summer.flat_features, setup.recipe.method.rules
        self.n_features, directions = len(features), setup.recipe.directions_of(features)
        limits = rules.shape_for(setup.n_rows)[0], room_for(rules, setup.n_rows)
        bounds, is_sparse = setup.layout.bounds, setup.layout.is_sparse
        self.chooser = Chooser(features, bounds, is_sparse, rules, directions, *limits)

    def summary(self) -> tuple[np.ndarray, np.ndarray | None]:
        """A few targets and weights that have the same best constant as all rows."""
        if self.quantile:
            self.team.tell("offer", 0.0, False, False)
            return find_quantiles(self.team, 1, self.quantile), None
        totals = self.team.ask("totals")
        if self.setup.objective.n_classes:
            return np.arange(len(totals), dtype=np.float64), totals
        return totals[1:] / totals[0], None

    def begin(self, baseline: np.ndarray) -> None:
        self.team.tell("begin", baseline, self._delta(baseline[0]) if self.is_huber else 0.0)
        self.losses([])  # which a round's derivatives rely on

    def grow(self, index: int) -> tuple[list[Tree], list[float]]:
        """Return a round's trees, and then the training loss and any held-out loss."""
        setup, recipe, team = self.setup, self.setup.recipe, self.team
        rng = recipe.generator(index, setup.n_rows if recipe.subsample < 1 else 0)
        if recipe.subsample < 1:
            team.tell("sample", index)
        if self.is_huber:
            team.tell("set_delta", self._delta(None))
        elif self.quantile:
            exact, total = team.ask("exact_weight")
            team.tell("set_exact_share", exact / total)
        trees = [
            self._grow_tree(output, recipe.allowed_features(rng, self.n_features))
            for output in range(setup.objective.n_outputs)
        ]
        return trees, self.losses(trees)

    def losses(self, trees: list[Tree]) -> list[float]:
        return [
            total / weight for total, weight in self.team.ask("losses", trees).tolist() if weight
        ]

    def _delta(self, center: float | None) -> float:
        if (given := self.setup.objective.huber_delta) is not None:
            return given
        self.team.tell("offer", center, True, False)
        return float(find_quantiles(self.team, 1, OUTLIERS_START_AT)[0]) or math.inf

    def _grow_tree(self, output: int, allowed: np.ndarray) -> Tree:
        recipe, team, n_rows = self.setup.recipe, self.team, self.setup.n_rows
        scales = scales_for(team.ask("differentiate", output, combine=np.maximum), n_rows)
        growth = Growth(team, self.chooser, recipe.method.rules, n_rows)
        tree, known_as = growth.tree(scales, allowed)
        nodes = tree.nodes
        team.tell("label_rows", known_as[nodes["left"] == 0].astype(np.int32))
        if recipe.method.refits_leaves:
            steps = self._best_steps(output, _spread(nodes["weight"], known_as))
            nodes["value"] = recipe.bounded(nodes, steps[known_as])
        nodes["value"] *= recipe.learning_rate
        team.tell("add_leaf_values", output, _spread(nodes["value"], known_as))
        return tree

    def _best_steps(self, output: int, weights: np.ndarray) -> np.ndarray:
        if not self.quantile:
            sums = self.team.ask("sum_derivatives", output, len(weights))
            return steps_from(self.setup.objective, sums, weights)
        self.team.tell("offer", None, False, True)
        steps = find_quantiles(self.team, len(weights), self.quantile)
        if self.is_huber:
            steps += ratios(*self.team.ask("sum_deviations", steps))
        return steps


def _spread(values: np.ndarray, known_as: np.ndarray) -> np.ndarray:
    """From the tree's numbering of nodes to the shards'."""
    return np.bincount(known_as, values)
