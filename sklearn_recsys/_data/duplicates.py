"""Equal rows, merged into weights, so that neither their order nor their repetition matters.

Rows are told apart by a 64-bit hash: among 100 million distinct rows, the chance that any two merge
is 0.03%.
"""

from typing import NamedTuple

import numpy as np

from .._core.blocks import blocks
from .._core.rows import Rows
from .dataset import Dataset


class WeightedRows(NamedTuple):
    """Positions in X, each with a target and a weight."""

    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def take(self, which: np.ndarray | slice) -> "WeightedRows":
        return WeightedRows(self.rows[which], self.targets[which], self.weights[which])


def in_arrival_order(data: Dataset) -> WeightedRows:
    """Rows of weight zero are left out, as if they never came."""
    if data.weights is None:
        return WeightedRows(np.arange(len(data.y)), data.y, np.ones(len(data.y)))
    rows = np.flatnonzero(data.weights)
    return WeightedRows(rows, data.y[rows], data.weights[rows])


def row_hashes(rows: Rows, data: WeightedRows) -> np.ndarray:
    steps = rows.n_stored / rows.n_rows
    return np.concatenate(
        [rows.row_hashes(data.rows[block]) for block in blocks(len(data.rows), steps)]
    )


def merge_duplicates(data: WeightedRows, hashes: np.ndarray) -> tuple[WeightedRows, np.ndarray]:
    """Add up equal pairs of row and target, and order them by content. Return their hashes too."""
    order = np.argsort(hashes)
    hashes = hashes[order]
    repeats = hashes[1:] == hashes[:-1]
    # Only rows that share a hash need the slow sort. Weights fix the order of a sum.
    tied = np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))
    among = order[tied]
    order[tied] = among[np.lexsort((data.weights[among], data.targets[among], hashes[tied]))]
    rows, targets, weights = data.take(order)
    starts = np.flatnonzero(np.append(True, ~repeats | (targets[1:] != targets[:-1])))
    merged = WeightedRows(rows[starts], targets[starts], np.add.reduceat(weights, starts))
    return merged, hashes[starts]
