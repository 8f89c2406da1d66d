"""`Shard` and `Shards` for rows on many workers. How calls travel is left to the caller."""

from collections.abc import Callable, Sequence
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
from ._first_rounds import DefaultRounds
from ._leaves import aim_at_line
from ._linear_start import Term
from ._queries import ShardRankingLoss, step_bias
from ._round import RoundParams
from ._shard import Shard


class Ranking(NamedTuple):
    """The arguments of a `RankingLoss`."""

    k: int
    depth: int
    bias: Any


class Setup(NamedTuple):
    """What all workers know. The values of the `terms` are in the pieces."""

    layout: Layout
    objective: Objective
    params: RoundParams
    n_rows: int  # the training rows of them all
    validates: bool
    class_units: np.ndarray | None
    terms: list[Term]
    clocks: Sequence[int]
    ranking: Ranking | None


class Piece(NamedTuple):
    """A binned block of rows. `first_row` is its place among all training rows."""

    first_row: int
    training: Dataset
    validation: Dataset
    scores: tuple[np.ndarray, ...]  # of both, if there are trees already
    term_values: dict[int, np.ndarray]  # by column, for the terms that are still to be added


def _joined(sides: list[Dataset], ranks: bool) -> Dataset:
    sides = [side for side in sides if len(side.y)]
    if not ranks:
        return joined(sides)
    return joined(sides).replace(groups=np.repeat(range(len(sides)), [len(s.y) for s in sides]))


class WorkerShard(Shard):
    """It follows splits that the coordinator decides, and sums histograms for it."""

    bound: Any

    def __init__(self, setup: Setup, pieces: list[Piece], n_threads: int) -> None:
        self.setup, params, ranking = setup, setup.params, setup.ranking
        data = _joined([piece.training for piece in pieces], bool(ranking))
        if len(data.y) > MAX_ROWS:
            raise ValueError(f"A worker can hold {MAX_ROWS:,} rows. Add workers.")
        validation = [piece.validation for piece in pieces if len(piece.validation.y)]
        bound: BoundLoss
        if ranking:
            bound = ShardRankingLoss(data, ranking.k, ranking.depth, n_threads, ranking.bias)
        else:
            bound = BoundLoss(setup.objective, data, params.hessian_factor, n_threads)
        super().__init__(
            params,
            bound,
            _joined(validation, bool(ranking)) if validation else None,
            [np.concatenate(side) for side in zip(*(p.scores for p in pieces), strict=True)],
            [(piece.first_row, len(piece.training.y)) for piece in pieces],
        )
        self.term_values = {j: [p.term_values[j] for p in pieces] for j in pieces[0].term_values}
        bins = setup.layout.hold(data.X, len(data.y))
        room = room_for(params.rules, setup.n_rows)
        self.summer = Summer(bins, room, params.rules.counting, data.weights, n_threads)

    def differentiate(self, output: int, term: Term | None = None) -> Magnitudes:
        """A term's own values replace the gradients."""
        row_sums, uses_hessians = self.summer.row_sums, self.params.uses_hessians
        if term is None:
            self.bound.offer(self.scores, output, uses_hessians, row_sums)
            return row_sums.measure()
        self.bound.derivatives(self.scores, output, uses_hessians, pairs := row_sums.derivatives)
        if term.values is not None:
            values = np.concatenate(self.term_values.pop(term.column))
            aim_at_line(pairs, values, None, term.intercept, term.slope, self.bound.n_threads)
        return row_sums.measure()

    def set_bias(self, bias: np.ndarray) -> None:
        np.copyto(self.bound.bias, bias)

    def sums_by_position(self) -> np.ndarray:
        return self.bound.sums_by_position(self.scores, len(self.bound.bias))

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
        layout, objective, params, self.n_rows, *_ = own.setup
        self.workers, self.params = workers, params
        self.columns = layout.features["column"]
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

    def add_term(self, term: Term) -> Tree:
        tree = self.grow_tree(0, Draw((self.columns == term.column).view(np.uint8), 0), term)
        self.broadcast("add_leaf_values", 0, tree.nodes["value"].copy())
        return tree

    def grow_tree(self, output: int, draw: Draw, term: Term | None = None) -> Tree:
        magnitudes = self.reduce("differentiate", output, term, op=Magnitudes.joined)
        scales = magnitudes.scales(self.n_rows)
        growth = Growth(self.workers, self.chooser, self.rules, self.n_rows)
        tree, known_as = growth.tree(scales, draw)
        leaves = np.flatnonzero(tree.nodes["left"] == 0).astype(np.int32)
        self.broadcast("label_rows", output, known_as[leaves].astype(np.int32), leaves)
        return tree


class CoordinatedRounds(DefaultRounds):
    def __init__(self, workers: Workers, own: WorkerShard) -> None:
        setup = own.setup
        super().__init__(Coordinator(workers, own), setup.objective, setup.terms, setup.clocks)
        self.bias = setup.ranking and setup.ranking.bias

    def grow_with_bias(self, index: int) -> tuple[list[Tree], list[float], np.ndarray | None]:
        """As `grow`. A ranker's position bias takes its step first, and is returned too."""
        if self.bias is not None:
            step_bias(self.bias, self._sums_by_position)
            self.shards.broadcast("set_bias", self.bias)
        return *self.grow(index), self.bias

    def _sums_by_position(self) -> np.ndarray:
        self.shards.broadcast("set_bias", self.bias)
        return self.shards.reduce("sums_by_position")
