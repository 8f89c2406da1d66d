"""Rows reduced to what they say, so that neither their order nor their repetition matters.

A row of weight 3 and three copies of that row become the same group. Rows are told apart by a
64-bit fingerprint: among 100 million distinct rows, the chance that any two merge is 0.03%.
"""

from typing import NamedTuple

import numpy as np

from .._core.blocks import blocks
from .._core.rows import Rows
from .dataset import Data


class Groups(NamedTuple):
    """One entry for each distinct pair of row and target, with the sum of its weights."""

    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Groups":
        return Groups(self.rows[which], self.targets[which], self.weights[which])


def in_arrival_order(data: Data) -> Groups:
    """Each row as its own group. Rows of weight zero are left out, as if they never came."""
    if data.weights is None:
        return Groups(np.arange(len(data.targets)), data.targets, np.ones(len(data.targets)))
    rows = np.flatnonzero(data.weights)
    return Groups(rows, data.targets[rows], data.weights[rows])


def fingerprints(rows: Rows, groups: Groups) -> np.ndarray:
    steps = rows.n_stored / rows.n_rows
    return np.concatenate(
        [rows.fingerprints(groups.rows[block]) for block in blocks(len(groups.rows), steps)]
    )


def merge_repeats(groups: Groups, prints: np.ndarray) -> tuple[Groups, np.ndarray]:
    """Add up equal groups and order them by content. Return them with their fingerprints."""
    order = np.argsort(prints)
    prints = prints[order]
    repeats = prints[1:] == prints[:-1]
    # Only rows that share a fingerprint need the slow sort. Weights fix the order of a sum.
    tied = np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))
    among = order[tied]
    order[tied] = among[np.lexsort((groups.weights[among], groups.targets[among], prints[tied]))]
    rows, targets, weights = groups.take(order)
    starts = np.flatnonzero(np.append(True, ~repeats | (targets[1:] != targets[:-1])))
    return Groups(rows[starts], targets[starts], np.add.reduceat(weights, starts)), prints[starts]


def hold_out(prints: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Mark a random share of the distinct rows, so that no row is on both sides of the split."""
    distinct, which = np.unique(prints, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError(
            "Early stopping needs two distinct rows or more. Set early_stopping=False."
        )
    n_held = min(max(round(fraction * len(distinct)), 1), len(distinct) - 1)
    return (rng.permutation(len(distinct)) < n_held)[which]
