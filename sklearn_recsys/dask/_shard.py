"""The rows that one worker keeps during boosting, and its answers to the leader."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from distributed import get_worker

from .._base.supervised import Data
from .._core.limits import MAX_ROWS
from .._core.threads import count_threads
from .._data.encoded import as_matrix
from .._loss.objective import Objective
from ..boosting._leaves import add_leaf_values
from ..boosting._model import add_trees
from ..boosting._recipe import Recipe
from ..boosting._targets import Targets
from ..tree._forest import Tree
from ._census import Share
from ._halves import Summer
from ._layout import Layout
from ._partitions import Batch
from ._quantiles import Candidates
from ._waves import Cells, packed, room_for


@dataclass(frozen=True)
class Setup:
    """What the leader and all shards know. `n_rows` counts the training rows of them all."""

    layout: Layout
    objective: Objective
    recipe: Recipe
    n_rows: int
    n_jobs: int | None


class Piece(NamedTuple):
    """A binned partition. `first_row` is its place among all training rows."""

    first_row: int
    training: Data
    held: Data
    scores: tuple[np.ndarray, np.ndarray] | None  # of both, if there are trees already


def bin_partition(batch: Batch, reader: Any, share: Share, layout: Layout, first_row: int) -> Piece:
    data = batch.checked_by(reader)
    rows, held = share.divide(data)
    scores = None
    if reader._model.n_rounds:
        all_scores = reader._model.scores(data.X, 1)
        scores = all_scores[rows], all_scores[held]
    return Piece(
        first_row,
        data.targets_of(rows)._replace(X=layout.bin(data.X, rows) if share.n_training else None),
        data.targets_of(held)._replace(X=as_matrix(data.X, held)),
        scores,
    )


def _joined(parts: list[Data]) -> Data:
    """X becomes the list of the parts' X."""
    targets = np.concatenate([part.targets for part in parts])
    if all(part.weights is None for part in parts):
        return Data([part.X for part in parts], targets, None)
    weights = [np.ones(len(p.targets)) if p.weights is None else p.weights for p in parts]
    return Data([part.X for part in parts], targets, np.concatenate(weights))


class Shard:
    """Does to its own rows what a `LocalStage` does to all. Answers add up over shards."""

    def __init__(self, setup: Setup, pieces: list[Piece]) -> None:
        self.setup, self.method = setup, setup.recipe.method
        self.n_threads = count_threads(setup.n_jobs or get_worker().state.nthreads)
        self.stretches = [(piece.first_row, len(piece.training.targets)) for piece in pieces]
        parts, self.values, self.weights = _joined([piece.training for piece in pieces])
        if len(self.values) > MAX_ROWS:
            raise ValueError(f"A worker can hold {MAX_ROWS:,} rows. Add workers.")
        bins = setup.layout.hold([part for part in parts if part is not None], len(self.values))
        self.summer = Summer(bins, room_for(self.method.rules, setup.n_rows), self.n_threads)
        self.held = _joined([piece.held for piece in pieces])
        self.sampled_weights = self.weights
        self.left_out: np.ndarray | None = None
        known = [piece.scores for piece in pieces if piece.scores]
        self.has_scores = bool(known)
        if known:
            scores, self.held_scores = map(np.concatenate, zip(*known, strict=True))
            self.scores = scores.T.copy()

    def totals(self) -> np.ndarray:
        """The weight of each class, or else the total weight and the sum of the targets."""
        if n_classes := self.setup.objective.n_classes:
            return np.bincount(self.values.astype(np.intp), self.weights, n_classes).astype(float)
        if self.weights is None:
            return np.array([len(self.values), self.values.sum()])
        return np.array([self.weights.sum(), (self.weights * self.values).sum()])

    def begin(self, baseline: np.ndarray, delta: float) -> None:
        if not self.has_scores:
            self.scores = baseline[:, None].repeat(len(self.values), axis=1)
            self.held_scores = baseline[None].repeat(len(self.held.targets), axis=0)
        constants = delta, self.method.hessian_factor, self.n_threads
        self.targets = Targets(self.setup.objective, self.values, self.weights, *constants)
        self.held_targets = self.targets.for_data(self.held)

    def losses(self, trees: list[Tree]) -> np.ndarray:
        """Take in a round. Return the summed loss and weight of the training and held-out rows."""
        sums, start = np.zeros((2, 2)), 0
        for X in self.held.X if trees else ():
            if X.shape[0]:
                add_trees(trees, X, self.held_scores[start : start + X.shape[0]], self.n_threads)
            start += X.shape[0]
        pairs = (self.targets, self.scores), (self.held_targets, self.held_scores.T)
        for row, (targets, scores) in zip(sums, pairs, strict=True):
            if weight := targets.total_weight:
                row[:] = targets.mean_loss(np.ascontiguousarray(scores)) * weight, weight
        return sums

    def sample(self, index: int) -> None:
        recipe, objective = self.setup.recipe, self.setup.objective
        left_out = np.concatenate(
            [recipe.leave_out(recipe.generator(index, start), n) for start, n in self.stretches]
        )
        self.left_out = left_out.view(np.uint8)
        self.sampled_weights = recipe.sampled_weights(objective, self.weights, left_out)

    def exact_weight(self) -> np.ndarray:
        """The weight of the rows whose score is their target, and that of all."""
        return np.array([self.targets.exact_share(self.scores), 1]) * self.targets.total_weight

    def set_exact_share(self, share: float) -> None:
        self.targets.set_exact_share(share)

    def set_delta(self, delta: float) -> None:
        self.targets.set_delta(delta)

    def differentiate(self, output: int) -> np.ndarray:
        """Return the largest gradient and Hessian."""
        with_hessians = self.method.uses_hessians
        self.targets.derivatives(self.scores, output, with_hessians, self.summer.derivatives)
        return np.array(self.summer.largest())

    def start_tree(self, scales: tuple[float, float]) -> None:
        self.summer.start(scales, self.left_out)

    def split(self, node: int, left: int, feature: int, goes_right: bytes) -> None:
        self.summer.split(node, left, feature, goes_right)

    def histograms(self, nodes: list[int]) -> np.ndarray | Cells:
        histograms = np.zeros((len(nodes), self.summer.flat_size, 2), np.int64)
        for node, zeros in zip(nodes, histograms, strict=True):
            self.summer.sum_into(node, zeros)
        return packed(histograms)

    def label_rows(self, leaves: np.ndarray) -> None:
        self.summer.label_rows(leaves)

    def sum_derivatives(self, output: int, n_nodes: int) -> np.ndarray:
        weights, leaves, scratch = self._by_leaf()
        return self.targets.sum_derivatives(self.scores, output, weights, leaves, n_nodes, scratch)

    def sum_deviations(self, centers: np.ndarray) -> np.ndarray:
        return self.targets.sum_deviations(self.scores, centers, *self._by_leaf())

    def _by_leaf(self) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
        return self.sampled_weights, self.summer.leaf_of_row, self.summer.derivatives

    def add_leaf_values(self, output: int, values: np.ndarray) -> None:
        add_leaf_values(self.scores[output], values, self.summer.leaf_of_row, self.n_threads)

    def offer(self, center: float | None, absolute: bool, by_leaf: bool) -> None:
        """Prepare for a quantile of the targets less `center`, or by default less the scores."""
        residuals = self.values - (self.scores[0] if center is None else center)
        groups = self.summer.leaf_of_row if by_leaf else np.zeros(len(residuals), np.int32)
        residuals = np.abs(residuals) if absolute else residuals
        self.candidates = Candidates(residuals, self.sampled_weights, groups)

    def next_digits(self, chosen: np.ndarray | None, n_groups: int) -> np.ndarray:
        return self.candidates.next_digits(chosen, n_groups)
