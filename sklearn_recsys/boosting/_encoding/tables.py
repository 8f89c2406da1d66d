"""A fitted target encoding: the columns that a booster derives from ids, and adds to X's own."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core.blocks import blocks
from ..._core.stored import require, stored_array
from ..._core.threads import count_threads, map_in_threads
from ..._data.encoded import ColumnTable
from .look_up import CombinationIndex

ColumnSet = tuple[int, ...]


class EncodingTable(NamedTuple):
    """The target encoding of one column's categories, or of the combinations of several columns.

    `values` has a row of encoded values for each. `quantized` holds small integers that rise with
    its count and, from the second on, with its mean targets. An unseen one has 0 for all. `steps`
    holds what an integer of each mean is worth, in standard deviations of the target.
    """

    columns: ColumnSet
    values: np.ndarray
    quantized: np.ndarray
    steps: np.ndarray


def sources_of(tables: Sequence[EncodingTable]) -> list[ColumnSet]:
    """For each derived column, the columns of X that it comes from."""
    return [table.columns for table in tables for _ in range(table.quantized.shape[1])]


def mean_columns(tables: Sequence[EncodingTable], n_columns: int) -> list[int]:
    """Where each table's first mean lies in the extended X."""
    widths = [table.quantized.shape[1] for table in tables]
    return [n_columns + sum(widths[:i]) + 1 for i in range(len(widths))]


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Codes need half the bytes."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values, equal_nan=True) else values


def by_source(totals: np.ndarray, sources: list[ColumnSet]) -> np.ndarray:
    """Share out the derived columns' totals, on the last axis, among the columns of X."""
    n_columns = totals.shape[-1] - len(sources)
    shared = totals[..., :n_columns].copy()
    for j, columns in enumerate(sources, n_columns):
        shared[..., list(columns)] += totals[..., j, None] / len(columns)
    return shared


class TargetEncoding:
    """`hidden` lists the categorical columns that trees see only through `tables`."""

    def __init__(self, tables: Sequence[EncodingTable] = (), hidden: Sequence[int] = ()) -> None:
        self.tables = list(tables)
        self.hidden = list(hidden)
        self.sources = sources_of(tables)
        self._index = CombinationIndex(tables) if tables else None

    def extend(self, X: Any, n_jobs: int | None = 1, tables: np.ndarray | None = None) -> Any:
        """Add the derived columns to an encoded table or float array.

        If `tables` lists the positions of some, the columns of the others stay 0.
        """
        if (index := self._index) is None:
            return X
        n_rows, n_columns = X.shape
        tables = np.arange(len(self.tables), dtype=np.int64) if tables is None else tables
        if not isinstance(X, ColumnTable):
            extended = np.zeros((n_columns + len(self.sources), n_rows))
            extended[:n_columns] = X.T
            index.look_up(extended.T, extended[n_columns:], tables)
            return extended.T
        derived = np.zeros((len(self.sources), n_rows), np.int8)
        parts = list(blocks(n_rows, 8 * (n_columns + len(derived))))
        n_threads = count_threads(n_jobs) if len(parts) > 1 else 1
        map_in_threads(
            lambda rows: index.look_up(X.matrix(rows), derived[:, rows], tables), parts, n_threads
        )
        return X.with_columns(list(derived))

    def hide(self, X: Any) -> Any:
        """Make the hidden columns constant, so that binning drops them."""
        if not self.hidden:
            return X
        blank, hidden = np.zeros(X.shape[0], np.int8), set(self.hidden)
        return X._replace(columns=[blank if j in hidden else c for j, c in enumerate(X.columns)])

    def visible_sizes(self, n_categories: Mapping[int, int]) -> dict[int, int]:
        """The numbers of categories after `hide`."""
        return {**n_categories, **dict.fromkeys(self.hidden, 1)}

    def to_state(self) -> dict[str, Any]:
        tables = [
            {
                "columns": list(columns),
                "cells": _narrowed(values),
                "levels": quantized,
                "steps": steps,
            }
            for columns, values, quantized, steps in self.tables
        ]
        return {"tables": tables, "hidden": self.hidden}

    @classmethod
    def from_state(cls, state: dict[str, Any], n_columns: int) -> "TargetEncoding":
        tables = []
        for stored in state["tables"]:
            columns = tuple(map(int, stored["columns"]))
            dtype = np.float32 if getattr(stored["cells"], "itemsize", 8) == 4 else np.float64
            values = stored_array(stored, "cells", dtype, (None, len(columns)), finite=False)
            values = values.astype(np.float64, copy=False)
            quantized = stored_array(stored, "levels", np.int8, (len(values), None))
            require(columns and quantized.shape[1], "a statistic has no columns")
            steps = stored_array(stored, "steps", np.float64, (quantized.shape[1] - 1,))
            require((steps > 0).all(), "a statistic's step is not positive")
            tables.append(EncodingTable(columns, values, quantized, steps))
        hidden = [int(j) for j in state["hidden"]]
        named = hidden + [j for table in tables for j in table.columns]
        require(all(0 <= j < n_columns for j in named), "a statistic's column is out of range")
        return cls(tables, hidden)
