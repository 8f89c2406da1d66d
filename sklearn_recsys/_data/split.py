"""Every validation split and every fold."""

from typing import Any

import numpy as np

from .dataset import Dataset
from .encoded import as_matrix

MAX_ROWS_TO_STRATIFY = 200_000  # past it, chance gives each class its share without a sort


def validation_size(fraction: float, n_units: int, refusal: str) -> int:
    """At least one unit goes to each side."""
    if n_units < 2:
        raise ValueError(refusal)
    return min(max(round(fraction * n_units), 1), n_units - 1)


def spread_out(n_chosen: int, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """One row at random from each of so many equal stretches."""
    bounds = np.arange(n_chosen + 1) * n_rows // max(n_chosen, 1)
    return rng.integers(bounds[:-1], bounds[1:])


def validation_rows(
    eligible: np.ndarray, fraction: float, seed: int, classes: np.ndarray | None = None
) -> np.ndarray:
    """The rising positions of a share of the eligible rows, stratified by `classes`."""
    n_rows, rng = int(np.count_nonzero(eligible)), np.random.default_rng(seed)
    refusal = "Holding rows out needs two rows or more. Pass X_val, or set early_stopping=False."
    picks = spread_out(validation_size(fraction, n_rows, refusal), n_rows, rng)
    if classes is not None and n_rows < MAX_ROWS_TO_STRATIFY:
        rows = rng.permutation(np.flatnonzero(eligible))
        return np.sort(rows[np.argsort(classes[rows], kind="stable")[picks]])
    return picks if n_rows == len(eligible) else np.flatnonzero(eligible)[picks]


def validation_mask(hashes: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Mark a random share of the distinct rows, so that no row is on both sides of the split."""
    distinct, which = np.unique(hashes, return_inverse=True)
    refusal = "Early stopping needs two distinct rows or more. Set early_stopping=False."
    size = validation_size(fraction, len(distinct), refusal)
    return (np.random.default_rng(seed).permutation(len(distinct)) < size)[which]


def fold_numbers(
    n_folds: int, rng: np.random.Generator, strata: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """A group stays together. Without groups, each fold gets its share of each stratum."""
    if groups is not None:
        return rng.integers(n_folds, size=groups.max() + 1)[groups]
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    folds = np.empty(len(order), np.uint8)
    folds[order] = np.arange(len(order)) % n_folds
    return folds


def folds_by_content(keys: np.ndarray, n_folds: int) -> np.ndarray:
    """From `row_keys_of`, so that a row has the same fold whenever it comes."""
    return (keys % np.uint64(n_folds)).astype(np.intp)


class Split:
    """`training` has the whole X, beside the vectors of the training rows alone.

    `held_out` lists the rows to validate on, in order, and `given` is from X_val. To save memory,
    the vectors of all rows are not kept, but put together again when they are needed.
    """

    def __init__(self, data: Dataset, held_out: np.ndarray | None, given: Dataset | None) -> None:
        self.held_out, self._n_rows = held_out, len(data.y)
        self._weightless = np.flatnonzero(~data.has_weight())
        self._validation: Any = given if held_out is None else data.take(held_out)
        rows = self.rows()
        self.training = data if rows is None else data.take(rows)

    def rows(self) -> np.ndarray | None:
        """A mask of the training rows, or None for all."""
        rows = np.ones(self._n_rows, bool)
        rows[self._weightless] = False
        if self.held_out is not None:
            rows[self.held_out] = False
        return None if rows.all() else rows

    def validation(self) -> Dataset | None:
        """Its X is an array or a CSR matrix of these rows alone."""
        data = self._validation
        return data and data.replace(X=as_matrix(data.X, self.held_out))

    def rejoin(self) -> None:
        """Make training rows of the validation rows."""
        if self.held_out is not None:
            n_absent = np.searchsorted(self._weightless, self.held_out)
            places = self.held_out - n_absent - np.arange(len(n_absent))
            vectors = {
                name: np.insert(own, places, getattr(self._validation, name))
                for name, own in self.training.vectors().items()
            }
            self.training = self.training.replace(**vectors)
        self.held_out = self._validation = None
