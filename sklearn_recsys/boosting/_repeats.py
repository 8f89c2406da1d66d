"""Rows that repeat X for a reason other than chance, which would mislead folds and a holdout."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._data.dataset import Dataset
from .._data.encoded import as_matrix
from .._data.row_keys import row_keys_of

# Copies agree on y, so they must disagree at most this share as often as rows do by chance.
MOST_DISAGREEMENT = 0.1
MOST_USUAL_COPIES = 4  # with more of most rows, X just has few values
LEAST_SHARE = 0.02  # of the rows. Fewer repeats do no harm.
SAMPLE_SIZE = 2_000  # rows, on which the values of each column are counted


class Repeats:
    """The methods take targets and weights for X, whose rows are hashed at most once."""

    def __init__(self, X: Any) -> None:
        self.X = X

    @cached_property
    def _keys(self) -> np.ndarray:
        return row_keys_of(self.X, rounds=False)

    def are_aggregated(self, data: Dataset) -> bool:
        """Whether weights count events, in a row for each X and class. Such rows come in pairs."""
        if data.weights is None or data.weights.max() < 2 or (data.weights % 1).any():
            return False
        rows = data.has_weight()
        keys = self._keys[rows]
        if len(keys) - _count_distinct(keys) <= max(20, LEAST_SHARE * len(keys)):
            return False
        return _count_distinct(_pairs(_numbered(keys), _numbered(data.y[rows]))) == len(keys)

    def as_weights(self, data: Dataset, *, needs_proof: bool) -> Dataset:
        """Undo oversampling, or a join that repeated rows: a copy would show a row its own target.

        The first of each set of copies gets all their weight. Repeats are taken as copies if they
        agree on y far more than by chance, in a table too wide and varied for rows to meet often.
        The proof is one column that nearly tells the rows apart, so that they never meet by chance.
        """
        if self.X.shape[1] < 3:
            return data
        rows = data.has_weight()
        keys = self._keys[rows]
        if (n_kinds := _count_distinct(keys)) > (1 - LEAST_SHARE) * len(keys):
            return data
        kinds, labels = _numbered(keys), _numbered(data.y[rows])
        if np.median(np.bincount(kinds)) > MOST_USUAL_COPIES:
            return data
        pairs, shuffled = _pairs(kinds, labels), np.random.default_rng(0).permutation(labels)
        by_chance = _count_distinct(_pairs(kinds, shuffled)) - n_kinds
        if _count_distinct(pairs) - n_kinds > MOST_DISAGREEMENT * by_chance:
            return data
        _, first, copies = np.unique(pairs, return_index=True, return_inverse=True)
        sample = np.flatnonzero(rows)[first[:: 1 + len(first) // SAMPLE_SIZE]]
        varieties = _count_values(as_matrix(self.X, sample))
        if needs_proof and varieties.max(initial=0) < len(sample) / 2:
            return data
        # Rows drawn evenly from all combinations would repeat half as often as this, or more.
        if np.log(len(keys) - n_kinds) < 2 * np.log(len(keys)) - np.log(varieties).sum():
            return data
        weights, merged = None if data.weights is None else data.weights[rows], np.zeros(len(rows))
        merged[np.flatnonzero(rows)[first]] = np.bincount(copies, weights)
        return data.replace(weights=merged)


def _count_values(X: Any) -> np.ndarray:
    """How many values each column takes, leaving out the empty columns of a sparse matrix."""
    entries = sp.coo_array(X)
    entries.eliminate_zeros()
    pairs = np.unique(_pairs(_numbered(entries.col), _numbered(entries.data)))
    n_stored = np.unique(entries.col, return_counts=True)[1]
    return np.bincount(pairs // entries.nnz) + (n_stored < X.shape[0])


def _numbered(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _pairs(kinds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return kinds * len(kinds) + labels


def _count_distinct(values: np.ndarray) -> int:
    values = np.sort(values)
    return int(np.count_nonzero(values[1:] != values[:-1])) + 1
