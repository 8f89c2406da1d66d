"""Rows that repeat X for a reason other than chance, which would mislead folds and a holdout."""

import numpy as np

from .._core.tasks import Data
from ._row_keys import row_keys_of

# Copies agree on y, so they must disagree at most this share as often as rows do by chance.
MOST_DISAGREEMENT = 0.1
MOST_USUAL_COPIES = 4  # with more of most rows, X just has few values
LEAST_SHARE = 0.02  # of the rows. Fewer repeats do no harm.


def _kinds(data: Data, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the rows' distinct X and their distinct y."""
    keys = row_keys_of(data.X, rounds=False)[rows]
    kinds, labels = (np.unique(v, return_inverse=True)[1] for v in (keys, data.targets[rows]))
    return kinds, labels


def _count_pairs(kinds: np.ndarray, labels: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(np.sort(kinds * len(kinds) + labels)))) + 1


def is_aggregated(data: Data) -> bool:
    """Whether weights count events, in a row for each X and class. Such rows come in pairs."""
    if data.weights is None or data.weights.max() < 2 or (data.weights % 1).any():
        return False
    kinds, labels = _kinds(data, np.flatnonzero(data.weights))
    n_repeats = len(kinds) - kinds.max() - 1
    return n_repeats > max(20, LEAST_SHARE * len(kinds)) and _count_pairs(kinds, labels) == len(
        kinds
    )


def with_copies_as_weights(data: Data) -> Data:
    """Undo oversampling, or a join that repeated rows: a copy would show a row its own target.

    The first of each set of copies gets all their weight. Repeats are taken as copies if they agree
    on y far more than by chance, in a table that is too wide and varied for rows to meet often.
    """
    weights = np.ones(len(data.targets)) if data.weights is None else data.weights
    rows = np.flatnonzero(weights)
    if data.X.shape[1] < 3:
        return data
    kinds, labels = _kinds(data, rows)
    sizes = np.bincount(kinds)
    if len(sizes) > (1 - LEAST_SHARE) * len(rows) or np.median(sizes) > MOST_USUAL_COPIES:
        return data
    shuffled = np.random.default_rng(0).permutation(labels)
    disagreements, by_chance = (_count_pairs(kinds, y) - len(sizes) for y in (labels, shuffled))
    if disagreements > MOST_DISAGREEMENT * by_chance:
        return data
    _, first, copies = np.unique(
        kinds * len(kinds) + labels, return_index=True, return_inverse=True
    )
    merged = np.zeros(len(weights))
    merged[rows[first]] = np.bincount(copies, weights[rows])
    return data._replace(weights=merged)
