"""An encoded table: a float array, a CSR matrix, or columns of numbers and codes."""

from typing import Any, NamedTuple

import numpy as np

from .._core.threads import map_in_threads


class ColumnTable(NamedTuple):
    """Each column is a numeric array that holds numbers, with NaN where missing, or codes."""

    columns: list[Any]
    names: list[Any]
    shape: tuple[int, int]

    def matrix(self, rows: slice | np.ndarray) -> np.ndarray:
        return np.array([column[rows] for column in self.columns], np.float64).T

    def take(self, rows: np.ndarray, n_threads: int = 1) -> "ColumnTable":
        columns = map_in_threads(lambda column: column[rows], self.columns, n_threads)
        return ColumnTable(columns, self.names, (len(columns[0]), len(columns)))

    def with_columns(self, added: list[np.ndarray]) -> "ColumnTable":
        columns, names = self.columns + added, self.names + [None] * len(added)
        return ColumnTable(columns, names, (self.shape[0], len(columns)))


def as_matrix(X: Any, rows: np.ndarray | None = None) -> Any:
    """An encoded table, or some of its rows, as an array or CSR matrix."""
    if isinstance(X, ColumnTable):
        return X.matrix(slice(None) if rows is None else rows)
    return X if rows is None else X[rows]


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return X.take(rows) if isinstance(X, ColumnTable) else X[rows]
