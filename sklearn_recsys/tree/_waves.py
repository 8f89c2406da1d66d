"""Grows `Grower`'s tree in few exchanges, by splitting a whole wave of leaves at a time.

Under a limit on depth, a wave is a level. Under a limit on leaves, `Grower` takes the best leaf
first, and which are best is known only at the end. So a wave splits the leaves that are likely to
be taken, and the tree is finally cut back to those that were. A leaf's best split does not depend
on when it is made, so the result is the same.
"""

import heapq
from typing import Any

import numpy as np

from .._core.sharded_quantiles import Workers
from ._forest import Tree
from ._rules import Draw, GrowthRules
from ._scales import Scales
from ._sharded import Chooser

BUDGET = 64 * 2**20  # bytes of histograms in a wave, and again kept for subtraction
MOST_SPLITS_TRIED = 3  # for each one in the tree


class Histograms:
    """Those of some nodes. Only the bins that have rows are pickled, beside a bit for each bin.

    Ids and sparse columns leave most bins of a deep node empty, and a tree sums only its columns.
    """

    def __init__(self, sums: np.ndarray) -> None:
        self.sums = sums

    def __getstate__(self) -> tuple[Any, ...]:
        cells = self.sums.reshape(-1, 2)
        has_rows = (cells[:, 0] | cells[:, 1]) != 0
        return self.sums.shape, np.packbits(has_rows), cells.compress(has_rows, axis=0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, bits, filled = state
        self.sums = np.zeros(shape, np.int64)
        cells = self.sums.view("V16").ravel()  # a pair moves faster as one item
        cells[np.unpackbits(bits, count=len(cells)).view(bool)] = filled.view("V16").ravel()

    def add(self, other: "Histograms") -> "Histograms":
        self.sums += other.sums
        return self


def room_for(rules: GrowthRules, n_rows: int) -> int:
    """The most nodes that growing one tree can make."""
    _, max_leaves, is_best_first = rules.shape_for(n_rows)
    return 1 + 2 * (max_leaves - 1) * (MOST_SPLITS_TRIED if is_best_first else 1)


class Growth:
    """The growth of one tree. Until `tree` renumbers them, nodes are numbered as they were made."""

    def __init__(self, workers: Workers, chooser: Chooser, rules: GrowthRules, n_rows: int) -> None:
        self.workers, self.chooser = workers, chooser
        _, max_leaves, self.is_best_first = rules.shape_for(n_rows)
        self.max_splits = max_leaves - 1
        self.gains: dict[int, float] = {}  # of the nodes that have a split
        self.lefts: dict[int, int] = {}  # of those where it was made
        self.histograms: dict[int, np.ndarray] = {}

    def tree(self, scales: Scales, draw: Draw) -> tuple[Tree, np.ndarray]:
        """Return the tree, and the number by which the shards know each of its nodes."""
        self.workers.broadcast("start_tree", scales, draw.allowed)
        root = self._sum([0])[0]
        self.most_histograms = max(BUDGET // root.nbytes, 2)
        self.chooser.plant(scales, draw, root)
        self._consider(0, root)
        while wave := self._next_wave(taken := self._replay()):
            self._split(wave, taken[-1] if len(taken) == self.max_splits else None)
        made, categories = self.chooser.tree()
        known_as = np.array([0, *(self.lefts[node] + side for node in taken for side in (0, 1))])
        new_index = np.zeros(len(made), np.int32)
        new_index[known_as] = np.arange(len(known_as))
        nodes = made[known_as]
        nodes["left"] = new_index[nodes["left"]]
        for name in ("column", "threshold", "gain", "n_categories", "missing_left"):
            nodes[name][nodes["left"] == 0] = 0
        return Tree(nodes, categories), known_as

    def _replay(self) -> list[int]:
        """The nodes that `Grower` would split, in its order, if there were none but the known."""
        taken: list[int] = []
        waiting = [(0.0, 0, 0)] if 0 in self.gains else []
        while waiting and len(taken) < self.max_splits:
            taken.append(parent := heapq.heappop(waiting)[2])
            for side in (0, 1) if parent in self.lefts else ():
                node, number = self.lefts[parent] + side, 2 * len(taken) - 1 + side
                if node in self.gains:
                    priority = self.gains[node] if self.is_best_first else number
                    heapq.heappush(waiting, (-priority, number, node))
        return taken

    def _next_wave(self, taken: list[int]) -> list[int]:
        """The first node that is not split yet is certain to be taken."""
        places = [place for place, node in enumerate(taken) if node not in self.lefts]
        if self.is_best_first:
            spare = (MOST_SPLITS_TRIED - 1) * self.max_splits - len(self.lefts)
            places = [
                place
                for n_ahead, place in enumerate(places[: max(spare, 1)])
                if place + n_ahead < self.max_splits  # as if each one ahead led to another split
            ]
        return [taken[place] for place in places[: self.most_histograms // 2]]

    def _split(self, wave: list[int], last: int | None) -> None:
        """The children of the tree's `last` split stay leaves, whatever they could gain."""
        chooser, summed, subtracted = self.chooser, [], {}
        for node in wave:
            left, feature, goes_right = chooser.split(node)
            self.lefts[node] = left
            bits = np.packbits(np.frombuffer(goes_right, np.uint8)).tobytes()
            self.workers.broadcast("split", node, left, feature, bits)
            parent = self.histograms.pop(node, None)
            smaller, larger = sorted((left, left + 1), key=chooser.hessian)
            if node == last or not chooser.may_split(larger):
                continue
            summed.append(smaller)
            if parent is None:
                summed.append(larger)
            else:
                subtracted[smaller] = larger, parent
        for node, histogram in zip(summed, self._sum(summed) if summed else (), strict=True):
            if node in subtracted:
                larger, parent = subtracted[node]
                self._consider(larger, np.subtract(parent, histogram, out=parent))
            self._consider(node, histogram)

    def _sum(self, nodes: list[int]) -> np.ndarray:
        return self.workers.reduce("histograms", nodes, op=Histograms.add).sums

    def _consider(self, node: int, histogram: np.ndarray) -> None:
        gain = self.chooser.gain(node, histogram) if self.chooser.may_split(node) else None
        if gain is not None:
            self.gains[node] = gain
            if len(self.histograms) < self.most_histograms:
                self.histograms[node] = histogram.copy()  # a view would keep its whole wave alive
