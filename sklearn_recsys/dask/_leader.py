"""`Rounds` and `Targets`, for rows that are known only by the answers of their shards."""

import math

import numpy as np

from ..boosting._rounds import _made_monotonic
from ..boosting._targets import (
    LEAST_CURVATURE,
    LOWEST_POISSON_STEP,
    MANY_EXACT,
    OUTLIERS_START_AT,
    _ratios,
    quantile_of,
)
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
        self.quantile = 0.5 if self.is_huber else quantile_of(setup.objective)
        features, rules = own.summer.flat_features, setup.method.rules
        self.n_features = len(features)
        directions = np.zeros(len(features), np.int8)
        for column, direction in setup.directions.items():
            directions[features["column"] == column] = direction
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
        setup, team = self.setup, self.team
        rng = setup.generator(index, setup.n_rows if setup.subsample < 1 else 0)
        if setup.subsample < 1:
            team.tell("sample", index)
        if self.is_huber:
            self.delta = self._delta(None)
            team.tell("set_loss", "delta", self.delta)
        elif self.quantile:
            exact, total = team.ask("exact_weight")
            team.tell("set_loss", "is_flat_at_zero", bool(exact / total > MANY_EXACT))
        trees, allowed = [], np.ones(self.n_features, np.uint8)
        for output in range(setup.objective.n_outputs):
            if setup.colsample < 1:
                n_chosen = max(1, round(setup.colsample * self.n_features))
                allowed = (rng.permutation(self.n_features) < n_chosen).view(np.uint8)
            trees.append(self._grow_tree(output, allowed))
        losses = self.losses(trees)
        if not losses[0] < 1e300:
            raise ValueError("Training diverged. Scale y down, or lower learning_rate.")
        return trees, losses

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
        setup, team, rules = self.setup, self.team, self.setup.method.rules
        scales = scales_for(team.ask("differentiate", output, combine=np.maximum), setup.n_rows)
        tree, known_as = Growth(team, self.chooser, rules, setup.n_rows).tree(scales, allowed)
        nodes = tree.nodes
        team.tell("label_rows", known_as[nodes["left"] == 0].astype(np.int32))
        values = nodes["value"]
        if setup.method.refits_leaves:
            steps = self._best_steps(output, _spread(nodes["weight"], known_as))[known_as]
            values = steps.clip(-rules.largest_value, rules.largest_value)
            if setup.directions:
                values = _made_monotonic(nodes, values, setup.directions)
        nodes["value"] = values * setup.learning_rate
        team.tell("add_leaf_values", output, _spread(nodes["value"], known_as))
        return tree

    def _best_steps(self, output: int, weights: np.ndarray) -> np.ndarray:
        team = self.team
        if self.quantile:
            team.tell("offer", None, False, True)
            steps = find_quantiles(team, len(weights), self.quantile)
            if self.is_huber:
                steps += _ratios(*team.ask("sum_deviations", steps, self.delta))
            return steps
        gradients, hessians = team.ask("sum_derivatives", output, len(weights))
        if self.setup.objective.name == "poisson":
            ratios = 1 - _ratios(gradients, hessians)
            return np.log(np.maximum(ratios, math.exp(LOWEST_POISSON_STEP)))
        return -_ratios(gradients, np.maximum(hessians, LEAST_CURVATURE * weights))


def _spread(values: np.ndarray, known_as: np.ndarray) -> np.ndarray:
    """From the tree's numbering of nodes to the shards'."""
    return np.bincount(known_as, values)
