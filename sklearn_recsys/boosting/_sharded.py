"""`Shard` and `Shards` for rows on many workers. How calls travel is left to the caller."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.limits import MAX_ROWS
from .._core.sharded_quantiles import Candidates, Workers, find_quantiles
from .._data.dataset import Dataset, joined
from .._loss.objective import Objective
from ..tree._forest import Tree
from ..tree._layout import Layout
from ..tree._rules import Draw
from ..tree._scales import Magnitudes, Scales
from ..tree._sharded import Chooser, Summer
from ..tree._waves import Growth, Histograms, room_for
from ._bound_loss import BoundLoss
from ._round import RoundParams, Rounds
from ._shard import Shard


class Setup(NamedTuple):
    """What all workers know. `n_rows` counts the training rows of them all."""

    layout: Layout
    objective: Objective
    params: RoundParams
    n_rows: int


class Piece(NamedTuple):
    """A binned partition. `first_row` is its place among all training rows."""

    first_row: int
    training: Dataset
    validation: Dataset
    scores: tuple[np.ndarray, ...]  # of both, if there are trees already


class WorkerShard(Shard):
    """It follows splits that the coordinator decides, and sums histograms for it."""

    def __init__(self, setup: Setup, pieces: list[Piece], n_threads: int) -> None:
        self.setup, (layout, objective, params, n_rows) = setup, setup
        data = joined([piece.training for piece in pieces if len(piece.training.y)])
        if len(data.y) > MAX_ROWS:
            raise ValueError(f"A worker can hold {MAX_ROWS:,} rows. Add workers.")
        validation = [piece.validation for piece in pieces if len(piece.validation.y)]
        super().__init__(
            params,
            BoundLoss(objective, data, params.hessian_factor, n_threads),
            joined(validation) if validation else None,
            [np.concatenate(side) for side in zip(*(p.scores for p in pieces), strict=True)],
            [(piece.first_row, len(piece.training.y)) for piece in pieces],
        )
        bins = layout.hold(data.X, len(data.y))
        room = room_for(params.rules, n_rows)
        self.summer = Summer(bins, room, params.rules.counting, data.weights, n_threads)

    def differentiate(self, output: int) -> Magnitudes:
        self.bound.offer(self.scores, output, self.params.uses_hessians, self.summer.row_sums)
        return self.summer.row_sums.measure()

    def start_tree(self, scales: Scales, allowed: np.ndarray) -> None:
        self.summer.start(scales, self.left_out, allowed)

    def split(self, node: int, left: int, feature: int, goes_right: bytes) -> None:
        """`goes_right` has a bit for each bin."""
        self.summer.split(node, left, feature, np.unpackbits(np.frombuffer(goes_right, np.uint8)))

    def histograms(self, nodes: list[int]) -> Histograms:
        histograms = np.zeros((len(nodes), self.summer.flat_size, 2), np.int64)
        for node, zeros in zip(nodes, histograms, strict=True):
            self.summer.sum_into(node, zeros)
        return Histograms(histograms)

    def label_rows(self, output: int, leaves: np.ndarray, labels: np.ndarray) -> None:
        self.summer.label_rows(leaves, labels)
        self.leaves[output] = self.summer.leaf_of_row, self.summer.row_sums.derivatives

    def offer(self, *which: Any) -> None:
        self.candidates = Candidates(*self.residuals(*which))

    def next_digits(self, chosen: np.ndarray | None, n_groups: int) -> np.ndarray:
        return self.candidates.next_digits(chosen, n_groups)


class Coordinator:
    """It knows the rows only by the answers of their shards."""

    def __init__(self, workers: Workers, own: WorkerShard) -> None:
        layout, objective, params, self.n_rows = own.setup
        self.workers = workers
        features, rules = own.summer.flat_features, params.rules
        self.rules, self.n_features, self.n_outputs = rules, len(features), objective.n_outputs
        limits = rules.shape_for(self.n_rows)[0], room_for(rules, self.n_rows)
        directions = params.directions_of(features)
        self.chooser = Chooser(
            features, layout.bounds, layout.is_sparse, rules, directions, *limits
        )

    def broadcast(self, name: str, *args: Any) -> None:
        self.workers.broadcast(name, *args)

    def reduce(self, name: str, *args: Any, op: Callable[..., Any] = np.add) -> Any:
        return self.workers.reduce(name, *args, op=op)

    def quantiles(self, quantile: float, n_groups: int, *which: Any) -> np.ndarray:
        self.broadcast("offer", *which)
        return find_quantiles(self.workers, n_groups, quantile)

    def map_outputs(self, function: Callable[[int], Tree]) -> list[Tree]:
        return [function(output) for output in range(self.n_outputs)]

    def grow_tree(self, output: int, draw: Draw) -> Tree:
        scales = self.reduce("differentiate", output, op=Magnitudes.joined).scales(self.n_rows)
        growth = Growth(self.workers, self.chooser, self.rules, self.n_rows)
        tree, known_as = growth.tree(scales, draw)
        leaves = np.flatnonzero(tree.nodes["left"] == 0).astype(np.int32)
        self.broadcast("label_rows", output, known_as[leaves].astype(np.int32), leaves)
        return tree


def coordinated_rounds(workers: Workers, own: WorkerShard) -> Rounds:
    return Rounds(Coordinator(workers, own), own.setup.objective, own.setup.params)
