"""The field of each column, for field-aware FMs and for priors by group."""

from typing import Any, NamedTuple

import numpy as np

from .._core.rows import Rows
from .._core.warn import warn
from .._data.fields import FieldMatrix, attached_fields
from ._lookup import find_fields
from ._runs import exclusive_runs

MAX_FIELDS = 255


def numbered(labels: Any, n_features: int, parameter: str) -> np.ndarray:
    """A user's label for each column, as numbers from 0."""
    if len(labels) != n_features:
        raise ValueError(
            f"{parameter} has {len(labels)} entries; give one per column, {n_features}."
        )
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


def is_numbered_as(labels: Any, numbers: np.ndarray | None) -> bool:
    """Whether `numbered` would give these numbers."""
    if numbers is None or np.shape(labels) != numbers.shape:
        return False
    return np.array_equal(numbered(labels, len(numbers), "labels"), numbers)


def from_runs(rows: Rows, order: np.ndarray) -> np.ndarray | None:
    """Take each run of one-hot columns as a field. None if X has no such structure."""
    starts = exclusive_runs(rows, order)
    # Hashed columns fall into runs too, but by chance: into too many, with most columns unused.
    is_hashed = len(starts) > rows.longest_row and 4 * len(rows.used_columns()) < rows.n_features
    if len(starts) > MAX_FIELDS or is_hashed:
        return None
    sizes = np.diff(starts, append=rows.n_features)
    return np.repeat(np.arange(len(starts), dtype=np.int32), sizes)


def warn_if_lost(rows: Rows, runs: np.ndarray | None) -> None:
    """One-hot fields are about as many as a row's entries. Hashed columns fall into more runs."""
    if runs is None:
        return
    if isinstance(rows.matrix, FieldMatrix) or runs[-1] >= 2 * max(rows.longest_row, 1):
        warn(
            f"X names no fields, so its {runs[-1] + 1} runs of one-hot columns are taken for them. "
            "If X was hashed, stacking or arithmetic has lost its fields: hash the rows in one "
            "call. Otherwise pass `fields`."
        )


class Fields(NamedTuple):
    """Either the field of each column, or the names of the fields that a FieldHasher reports."""

    by_column: np.ndarray | None
    names: list[str] | None

    @property
    def n_fields(self) -> int:
        return len(self.names or ()) if self.by_column is None else int(self.by_column.max()) + 1

    def of_columns(
        self, columns: np.ndarray, rows: Rows, learned: np.ndarray, slots: np.ndarray, n_slots: int
    ) -> np.ndarray:
        """Where fields collide in a column, the first to come in a learned row keeps it."""
        if self.by_column is not None:
            return self.by_column[columns]
        X, hashed = rows.matrix, attached_fields(rows.matrix)
        if hashed is None:
            raise ValueError(
                "The model takes its fields from FieldHasher or iter_svmlight, but X has lost "
                "them, as a stacked matrix does. Pass each batch on its own, or join the raw "
                "rows and hash them afterwards."
            )
        numbers = {name: number for number, name in enumerate(self.names or ())}
        if unknown := sorted(set(hashed[0]) - numbers.keys()):
            raise ValueError(
                f"The fields {unknown} were not in the first batch. Name every field there, "
                "with None for a missing value, or give iter_svmlight n_fields."
            )
        wanted = slots[columns]
        if not len(wanted):
            return np.empty(0, np.int32)
        by_slot = np.empty(n_slots, np.uint8)  # zeros would cost as much as the model is large
        by_slot[wanted] = 0
        is_learned = np.bincount(learned, minlength=rows.n_rows) > 0
        fields = hashed[1].astype(np.uint8, copy=False)  # those of libffm text are int32
        find_fields(X.indptr, X.indices, X.data, fields, is_learned, slots, by_slot)
        return np.array([numbers[name] for name in hashed[0]], np.int32)[by_slot[wanted]]
