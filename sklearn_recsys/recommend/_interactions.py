"""The rows of X, by the role of their columns: the user, the item and the context."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._core.warn import warn
from .._data.column import Column, Kind, read_column
from .._data.table import Table, read_columns
from ._retriever import Retriever

KINDS: tuple[Kind, ...] = "number", "text", "category", "list", "object"


def as_table(X: Any, names: Sequence[str] | None = None) -> Table:
    if sp.issparse(X):
        raise TypeError(
            "Recommender takes a row for each pair of ids, not a sparse matrix. For a matrix of "
            "users by items, pass np.column_stack(matrix.nonzero())."
        )
    return read_columns(X, names).require(KINDS)


def as_column(values: Any, name: str) -> Column:
    return read_column(values, name).require(KINDS)


class Pairs(NamedTuple):
    """Encoded rows of X: the codes of users and items, and a CSR matrix of the context."""

    users: np.ndarray
    items: np.ndarray
    context: Any

    def take(self, rows: np.ndarray | slice) -> "Pairs":
        return Pairs(self.users[rows], self.items[rows], self.context[rows])


class Interactions(NamedTuple):
    """Raw rows of X. `context` holds the other columns by name."""

    users: Column
    items: Column
    context: dict[Any, Column]

    @classmethod
    def of(cls, table: Table, names: list[Any], id_columns: tuple[int, int]) -> "Interactions":
        context = {names[j]: table.columns[j] for j in range(len(names)) if j not in id_columns}
        return cls(table.columns[id_columns[0]], table.columns[id_columns[1]], context)

    def take(self, rows: np.ndarray) -> "Interactions":
        if len(rows) == len(self.users):
            return self
        context = {name: column.take(rows) for name, column in self.context.items()}
        return Interactions(self.users.take(rows), self.items.take(rows), context)

    def encode(self, model: Retriever) -> Pairs:
        return Pairs(
            model.user_ids.encode(self.users, "user"),
            model.item_ids.encode(self.items, "item"),
            model.encode_context(self.context, len(self.users)),
        )


def by_name(names: list[Any], columns: list[Column], parameter: str) -> dict[Any, Column]:
    names = [name if type(name) is int else str(name) for name in names]
    if len(set(names)) < len(names):
        raise ValueError(f"Two columns of {parameter} have the same name. Rename one.")
    return dict(zip(names, columns, strict=True))


def warn_of_rows(is_left_out: np.ndarray, cause: str) -> None:
    if is_left_out.any():
        warn(f"{is_left_out.sum():,} of {len(is_left_out):,} rows were left out: {cause}")
