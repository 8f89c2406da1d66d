"""The rows that one process boosts on: their bins, scores and loss."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.quantiles import group_quantiles
from .._core.threads import map_in_threads
from .._data.dataset import Dataset
from ..tree._bins import Bins
from ..tree._forest import Tree
from ..tree._grower import Grower
from ..tree._rules import Draw
from ._bound_loss import BoundLoss
from ._leaves import add_leaf_values, aim_at_line, renumber, sum_by_leaf
from ._linear_start import Term
from ._model import add_trees
from ._round import RoundParams

ROWS_PER_DRAW = 2**16  # that one thread samples at a time


class Shard:
    """What its methods return adds up over shards. A subclass grows the trees.

    The X of `validation` is a list of matrices. `scores` has those of the training rows and of the
    validation rows, if there are trees already. `stretches` has the first row and the length of
    each run of these rows among all training rows.
    """

    def __init__(
        self,
        params: RoundParams,
        bound: BoundLoss,
        validation: Dataset | None,
        scores: Sequence[np.ndarray],
        stretches: list[tuple[int, int]],
    ) -> None:
        self.params, self.bound, self.stretches = params, bound, stretches
        self.validation = validation and bound.on(validation)
        self.validation_parts = validation.X if validation else []
        self.has_scores = bool(scores)
        if scores:
            self.scores = np.ascontiguousarray(scores[0].T)
            self.validation_scores = scores[1] if validation else np.empty(0)
        self.sampled_weights = bound.weights
        self.left_out: np.ndarray | None = None
        # For the tree of each output: every row's leaf, and room for two numbers a row.
        self.leaves: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def totals(self) -> np.ndarray:
        """The weight of each class, or else the total weight and the sum of the targets."""
        y, weights = self.bound.y, self.bound.weights
        if (n_classes := self.bound.objective.n_classes) == 2 and weights is None:
            return np.array([len(y) - (n_ones := y.sum()), n_ones])
        if n_classes:
            return np.bincount(y.astype(np.intp), weights, n_classes).astype(float)
        return np.array([self.bound.total_weight, (y if weights is None else weights * y).sum()])

    def has_offset(self) -> int:
        return int(self.bound.offset is not None)

    def sums_at(self, constant: np.ndarray) -> np.ndarray:
        """The gradients, Hessians and weights by output, if scores were offset plus `constant`."""
        bound, pairs = self.bound, np.empty((len(self.bound.y), 2))
        scores = np.ascontiguousarray((bound.offset + constant).T)
        bound.total(scores)
        sums = np.full((3, len(constant)), float(bound.total_weight))
        for output in range(len(constant)):
            bound.loss.derivatives(scores, bound.y, bound.weights, output, True, pairs, 1)
            sums[:2, output] = pairs.sum(axis=0)
        return sums

    def begin(self, baseline: np.ndarray) -> None:
        if not self.has_scores:
            n_rows = len(self.validation.y) if self.validation else 0
            self.scores = baseline[:, None].repeat(len(self.bound.y), axis=1)
            self.validation_scores = baseline[None].repeat(n_rows, axis=0)
        if self.bound.offset is not None:
            self.scores += self.bound.offset.T
        if self.validation and self.validation.offset is not None:
            self.validation_scores += self.validation.offset

    def report_with(self, measured: Any) -> None:
        self.bound.reported = measured
        if self.validation:
            self.validation.reported = measured

    def training_loss(self) -> float:
        return self.bound.total(self.scores)

    def losses(self, trees: list[Tree]) -> np.ndarray:
        """Take in a round. Return the summed loss and weight, of training and validation rows."""
        sums, start = np.zeros((2, 2)), 0
        sums[0] = self.training_loss(), self.bound.total_weight
        if self.validation:
            for X in self.validation_parts if trees else ():
                scores = self.validation_scores[start : start + X.shape[0]]
                add_trees(trees, X, scores, self.bound.n_threads)
                start += X.shape[0]
            scores = np.ascontiguousarray(self.validation_scores.T)
            sums[1] = self.validation.total(scores), self.validation.total_weight
        return sums

    def sample(self, index: int) -> None:
        runs = [
            (first + start, min(ROWS_PER_DRAW, n_rows - start))
            for first, n_rows in self.stretches
            for start in range(0, n_rows, ROWS_PER_DRAW)
        ]
        n_threads = min(self.bound.n_threads, len(self.bound.y) // ROWS_PER_DRAW or 1)
        left_out = np.concatenate(
            map_in_threads(lambda run: self.params.left_out(index, *run), runs, n_threads)
        )
        self.left_out, weights = left_out.view(np.uint8), self.bound.weights
        if self.params.refits_leaves or self.bound.loss.center:  # or only the grower looks at it
            self.sampled_weights = np.where(left_out, 0.0, 1.0 if weights is None else weights)

    def exact_weight(self, center: float | None) -> np.ndarray:
        """The weight of the rows whose residual is zero, and that of all."""
        is_exact, weights = self.residuals(center, False)[0] == 0, self.bound.weights
        return np.array(
            [np.sum(is_exact * (1 if weights is None else weights)), self.bound.total_weight]
        )

    def residuals(
        self, center: float | None, absolute: bool, by_leaf: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """The targets less `center` or else less the scores, their weights, and their groups."""
        offset = 0 if self.bound.offset is None else self.bound.offset[:, 0]
        residuals = self.bound.y - (self.scores[0] if center is None else center + offset)
        groups = self.leaves[0][0] if by_leaf else np.zeros(len(residuals), np.int32)
        return np.abs(residuals) if absolute else residuals, self.sampled_weights, groups

    def start_round(self, measured: Any) -> None:
        self.bound.start_round(self.scores, measured)

    def sum_derivatives(self, output: int, n_nodes: int) -> np.ndarray:
        bound, (leaf_of_row, pairs) = self.bound, self.leaves[output]
        bound.loss.derivatives(
            self.scores, bound.y, self.sampled_weights, output, True, pairs, bound.n_threads
        )
        return sum_by_leaf(pairs, leaf_of_row, n_nodes, bound.n_threads)

    def sum_means(self, n_nodes: int) -> np.ndarray:
        """By leaf, the weighted sums of the predictions and of the targets."""
        bound, (leaf_of_row, pairs) = self.bound, self.leaves[0]
        pairs[:, 0], pairs[:, 1] = bound.objective.values(self.scores.T), bound.y
        if bound.weights is not None:
            pairs *= bound.weights[:, None]
        return sum_by_leaf(pairs, leaf_of_row, n_nodes, bound.n_threads)

    def sum_deviations(self, centers: np.ndarray) -> np.ndarray:
        """By leaf, the clipped distances of the residuals from its center, and their weight."""
        (leaf_of_row, pairs), delta = self.leaves[0], self.bound.loss.delta
        deviations = self.bound.y - self.scores[0] - centers[leaf_of_row]
        pairs[:, 1] = 1 if self.sampled_weights is None else self.sampled_weights
        pairs[:, 0] = deviations.clip(-delta, delta) * pairs[:, 1]
        return sum_by_leaf(pairs, leaf_of_row, len(centers), self.bound.n_threads)

    def add_leaf_values(self, output: int, values: np.ndarray) -> None:
        add_leaf_values(self.scores[output], values, self.leaves[output][0], self.bound.n_threads)


class LocalShard(Shard):
    """It has all rows, so it is its own `Shards`, and grows a whole tree without the GIL."""

    def __init__(
        self,
        params: RoundParams,
        bins: Bins,
        bound: BoundLoss,
        validation: Dataset | None = None,
        scores: Sequence[np.ndarray] = (),
    ) -> None:
        n_at_once = 1
        if bound.objective.n_outputs >= 2 * bound.n_threads and _is_small(bins):
            n_at_once, bound.n_threads = bound.n_threads, 1
        super().__init__(params, bound, validation, scores, [(0, bins.n_rows)])
        directions = params.directions_of(np.asarray(bins.features))
        self.n_rows, self.n_features = bins.n_rows, len(directions)
        self.columns = np.asarray(bins.features)["column"]
        self._idle = [
            Grower(bins, params.rules, directions, bound.weights, bound.n_threads)
            for _ in range(n_at_once)
        ]
        self._busy: dict[int, Grower] = {}

    def broadcast(self, name: str, *args: Any) -> None:
        getattr(self, name)(*args)

    def reduce(self, name: str, *args: Any, op: Callable[..., Any] = np.add) -> Any:
        return getattr(self, name)(*args)

    def quantiles(self, quantile: float, n_groups: int, *which: Any) -> np.ndarray:
        return group_quantiles(*self.residuals(*which), n_groups, quantile)

    def map_outputs(self, function: Callable[[int], Tree]) -> list[Tree]:
        def with_grower(output: int) -> Tree:
            self._busy[output] = self._idle.pop()
            try:
                return function(output)
            finally:
                self._idle.append(self._busy.pop(output))

        return map_in_threads(with_grower, range(len(self.scores)), len(self._idle))

    def training_loss(self) -> float:
        """If nothing will change the loss before the next tree, one pass serves both."""
        bound, row_sums = self.bound, self._idle[0].row_sums
        if len(self.scores) > 1 or bound.has_own_derivatives or bound.reported is not None:
            return super().training_loss()
        bound.offer(self.scores, 0, self.params.uses_hessians, row_sums)
        return row_sums.total()

    def add_term(self, term: Term) -> Tree:
        """Grow a tree on one column that follows the term, and add it to the scores."""
        grower, n_threads = self._idle[0], self.bound.n_threads
        pairs, allowed = grower.row_sums.derivatives, (self.columns == term.column).view(np.uint8)
        grower.row_sums.forget()
        self.bound.derivatives(self.scores, 0, self.params.uses_hessians, pairs)
        if term.values is not None:
            aim_at_line(pairs, term.values, term.rows, term.intercept, term.slope, n_threads)
        tree = grower.grow(None, Draw(allowed, 0))
        add_leaf_values(self.scores[0], tree.nodes["value"].copy(), grower.leaf_of_row, n_threads)
        return tree

    def grow_tree(self, output: int, draw: Draw) -> Tree:
        grower = self._busy[output]
        if not grower.row_sums.is_measured:
            self.bound.offer(self.scores, output, self.params.uses_hessians, grower.row_sums)
        tree, leaf_of_row = grower.grow(self.left_out, draw), grower.leaf_of_row
        if self.params.prunes_below:
            tree, new_index = tree.collapsed(_weak_splits(tree.nodes, self.params.prunes_below))
            renumber(leaf_of_row, new_index.astype(np.int32), self.bound.n_threads)
        self.leaves[output] = leaf_of_row, grower.row_sums.derivatives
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
