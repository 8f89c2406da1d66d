"""The rows of X, by the role of their columns: the user, the item and the context."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._core.rows import Rows
from .._core.warn import warn
from .._data.column import Column, Kind, read_column
from .._data.sparse import canonical_csr
from .._data.table import Table, read_columns
from ._ids import has_id
from ._retriever import Retriever

KINDS: tuple[Kind, ...] = "number", "text", "category", "list", "object"


def as_table(X: Any, names: Sequence[str] | None = None) -> Table:
    if sp.issparse(X):
        raise TypeError(
            "A recommender takes a row for each pair of ids, not a sparse matrix. Convert a matrix "
            "of users by items with sklearn_recsys.interactions_from_matrix."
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

    def context_hashes(self) -> np.ndarray:
        """Equal for the rows that have the same context."""
        if not self.context.nnz:
            return np.zeros(len(self.users), np.int64)
        return Rows(self.context).row_hashes(np.arange(len(self.users))).view(np.int64)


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

    def usable(self, weights: np.ndarray) -> np.ndarray:
        """The rows that have both ids and some weight."""
        has_ids = has_id(self.users, "user") & has_id(self.items, "item")
        rows = np.flatnonzero(has_ids & (weights > 0))
        if not len(rows):
            raise ValueError("No row of X has a user and an item. Check those two parameters.")
        warn_of_rows(~has_ids, "they lack a user or an item.")
        return rows

    def encode(self, model: Retriever) -> Pairs:
        return Pairs(
            model.user_ids.encode(self.users, "user", self.users.name),
            model.item_ids.encode(self.items, "item", self.items.name),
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


def interactions_from_matrix(
    matrix: Any, user_ids: Any = None, item_ids: Any = None
) -> tuple[Any, np.ndarray]:
    """Turn a matrix of users by items into the rows that recommenders learn from. It needs pandas.

    Parameters
    ----------
    matrix : sparse matrix or array-like of shape (n_users, n_items)
        Counts, weights or ratings. A zero is no interaction.
    user_ids, item_ids : list of ids, default=None
        The id of each row and of each column. None numbers them from 0.

    Returns
    -------
    X : pandas.DataFrame
        The columns "user" and "item".
    values : ndarray of shape (n_samples,)
        The entry of each pair, to pass as `sample_weight` or, for ratings, as `y`.

    Examples
    --------
    >>> from sklearn_recsys import interactions_from_matrix
    >>> X, counts = interactions_from_matrix([[0, 2], [1, 0]], item_ids=["tea", "jam"])
    >>> X.to_numpy().tolist(), counts.tolist()
    ([[0, 'jam'], [1, 'tea']], [2.0, 1.0])
    """
    import pandas as pd

    if np.ndim(matrix) != 2:
        raise ValueError("matrix must have a row for each user and a column for each item.")
    matrix = matrix if sp.issparse(matrix) else sp.csr_array(np.asarray(matrix, np.float64))
    entries = sp.coo_array(canonical_csr(matrix))
    is_entry, columns = entries.data != 0, {}
    sides = ("user", user_ids, entries.row), ("item", item_ids, entries.col)
    for (role, ids, codes), size in zip(sides, entries.shape, strict=True):
        if ids is not None and len(ids) != size:
            raise ValueError(f"{role}_ids has {len(ids)} ids, and the matrix {size} {role}s.")
        columns[role] = codes[is_entry] if ids is None else pd.Index(ids)[codes[is_entry]]
    return pd.DataFrame(columns), entries.data[is_entry].astype(np.float64)
