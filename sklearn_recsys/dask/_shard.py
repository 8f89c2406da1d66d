"""The rows that one worker keeps during boosting, and its answers to the leader."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from distributed import get_worker

from .._core.limits import MAX_ROWS
from .._core.objective import Objective
from .._core.tasks import Data
from .._core.threads import count_threads
from ..boosting import _losses
from ..boosting._leaves import add_leaf_values, sum_by_leaf
from ..boosting._model import add_trees
from ..boosting._rounds import Method
from ..boosting._targets import Targets
from ..tree._forest import Tree
from ..tree._table import as_matrix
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
    method: Method
    n_rows: int
    directions: dict[int, int]
    learning_rate: float
    subsample: float
    colsample: float
    seed: int
    n_jobs: int | None

    def generator(self, index: int, n_draws: int) -> np.random.Generator:
        """The generator of a local fit's round, as it is after sampling that many rows."""
        bits = np.random.PCG64([self.seed, index])
        generator = np.random.Generator(bits.advance(n_draws // 2))  # a draw takes half a step
        generator.random(n_draws % 2, np.float32)
        return generator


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
        self.setup = setup
        self.n_threads = count_threads(setup.n_jobs or get_worker().state.nthreads)
        self.stretches = [(piece.first_row, len(piece.training.targets)) for piece in pieces]
        parts, self.values, self.weights = _joined([piece.training for piece in pieces])
        if len(self.values) > MAX_ROWS:
            raise ValueError(f"A worker can hold {MAX_ROWS:,} rows. Add workers.")
        bins = setup.layout.hold([part for part in parts if part is not None], len(self.values))
        self.summer = Summer(bins, room_for(setup.method.rules, setup.n_rows), self.n_threads)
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
        constants = delta, self.setup.method.hessian_factor, self.n_threads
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
        setup = self.setup
        draws = [setup.generator(index, start).random(n, np.float32) for start, n in self.stretches]
        left_out = np.concatenate(draws) >= setup.subsample
        self.left_out = left_out.view(np.uint8)
        if setup.method.refits_leaves or setup.objective.name == "huber":
            weights = 1.0 if self.weights is None else self.weights
            self.sampled_weights = np.where(left_out, 0.0, weights)

    def exact_weight(self) -> np.ndarray:
        """The weight of the rows whose score is their target, and that of all."""
        share = np.average(self.values == self.scores[0], weights=self.weights)
        return np.array([share, 1]) * self.targets.total_weight

    def set_loss(self, name: str, value: Any) -> None:
        if name == "delta":
            self.targets._stepped = _losses.HuberLoss(value)
        setattr(self.targets._stepped, name, value)

    def differentiate(self, output: int) -> np.ndarray:
        """Return the largest gradient and Hessian."""
        with_hessians = self.setup.method.uses_hessians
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
        scratch, loss = self.summer.derivatives, self.targets._stepped
        loss.derivatives(
            self.scores, self.values, self.sampled_weights, output, True, scratch, self.n_threads
        )
        return sum_by_leaf(scratch, self.summer.leaf_of_row, n_nodes)

    def sum_deviations(self, centers: np.ndarray, delta: float) -> np.ndarray:
        scratch, leaves = self.summer.derivatives, self.summer.leaf_of_row
        scratch[:, 1] = 1 if self.sampled_weights is None else self.sampled_weights
        deviations = self.values - self.scores[0] - centers[leaves]
        scratch[:, 0] = deviations.clip(-delta, delta) * scratch[:, 1]
        return sum_by_leaf(scratch, leaves, len(centers))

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
