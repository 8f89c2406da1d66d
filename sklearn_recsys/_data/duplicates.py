"""Equal rows, merged into weights, so that neither their order nor their repetition matters.

Rows are told apart by a 64-bit hash: among 100 million distinct rows, the chance that any two merge
is 0.03%.
"""

from typing import NamedTuple

import numpy as np

from .._core.blocks import blocks
from .._core.rows import Rows
from .._core.threads import count_threads, map_in_threads
from .dataset import Dataset
from .row_keys import row_keys_of


class WeightedRows(NamedTuple):
    """Positions in X, each with a target, a weight and perhaps an offset for each score."""

    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None = None

    def take(self, which: np.ndarray | slice) -> "WeightedRows":
        offset = None if self.offset is None else self.offset[which]
        if isinstance(which, slice):
            return WeightedRows(self.rows[which], self.targets[which], self.weights[which], offset)
        places = np.flatnonzero(which) if which.dtype == bool else which
        rows, targets, weights = (vector.take(places) for vector in self[:3])  # quicker than []
        return WeightedRows(rows, targets, weights, offset)


def in_arrival_order(data: Dataset) -> WeightedRows:
    """Rows of weight zero are left out, as if they never came."""
    if data.weights is None:
        return WeightedRows(np.arange(len(data.y)), data.y, np.ones(len(data.y)), data.offset)
    every = WeightedRows(np.arange(len(data.y)), data.y, data.weights, data.offset)
    return every.take(np.flatnonzero(data.weights))


def with_offsets(hashes: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
    """Rows with different offsets are different rows."""
    return hashes if offset is None else hashes + row_keys_of(offset, rounds=False)


def row_hashes(rows: Rows, data: WeightedRows, n_jobs: int | None = 1) -> np.ndarray:
    steps = rows.n_stored / rows.n_rows
    orders = [data.rows[block] for block in blocks(len(data.rows), 2 * steps)]
    parts = map_in_threads(rows.row_hashes, orders, count_threads(n_jobs) if orders[1:] else 1)
    return with_offsets(np.concatenate(parts), data.offset)


def merge_duplicates(data: WeightedRows, hashes: np.ndarray) -> tuple[WeightedRows, np.ndarray]:
    """Add up equal pairs of row and target, and order them by content. Return their hashes too."""
    order = np.argsort(hashes)
    hashes = hashes[order]
    repeats = hashes[1:] == hashes[:-1]
    if not repeats.any():
        return data.take(order), hashes
    # Only rows that share a hash need the slow sort. Weights fix the order of a sum.
    tied = np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))
    among = order[tied]
    keys = among, data.weights[among], data.targets[among], hashes[tied]
    order[tied] = among[np.lexsort(keys)]
    data = data.take(order)
    starts = np.flatnonzero(np.append(True, ~repeats | (data.targets[1:] != data.targets[:-1])))
    return data.take(starts)._replace(weights=np.add.reduceat(data.weights, starts)), hashes[starts]
