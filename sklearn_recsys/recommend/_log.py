"""The rows of X by the role of their columns, and the side tables that go with them."""

import warnings
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from ..tree._table import ColumnTable
from ._ids import Ids, id_cells
from ._tables import length, read_columns, take


class Log(NamedTuple):
    """Raw columns. `context` holds the others by name."""

    users: Any
    items: Any
    context: dict[Any, Any]

    @classmethod
    def of(cls, columns: list[Any], names: list[Any], id_columns: tuple[int, int]) -> "Log":
        context = {names[j]: columns[j] for j in range(len(names)) if j not in id_columns}
        return cls(columns[id_columns[0]], columns[id_columns[1]], context)

    def take(self, rows: np.ndarray) -> "Log":
        if len(rows) == length(self.users):
            return self
        context = {name: take(column, rows) for name, column in self.context.items()}
        return Log(take(self.users, rows), take(self.items, rows), context)


class SideTable(NamedTuple):
    """Distinct ids, and the raw columns that describe them."""

    ids: list[Any]
    columns: dict[Any, Any]


def read_side_table(table: Any, id_name: str | None, parameter: str) -> SideTable:
    """The ids are in the column or index called `id_name` or, without a name, the first column."""
    if table is None:
        return SideTable([], {})
    is_pandas = nw.dependencies.is_pandas_dataframe(table)
    if is_pandas and id_name and table.index.name == id_name:
        table = table.reset_index(drop=id_name in table.columns)
    columns = by_name(read_columns(table), parameter)
    name = next(iter(columns)) if id_name is None else id_name
    if name not in columns:
        raise ValueError(
            f"{parameter} needs its ids in a column called {name!r}, as in X. It has "
            f"{list(columns)[:20]}. Rename the column, or the index."
        )
    column = columns.pop(name)
    found = Ids.among(id_cells(column, name).values)
    codes = found.encode(column, name)
    if codes.min() < 0:
        raise ValueError(f"Row {codes.argmin()} of {parameter} has no {name!r}. Drop that row.")
    if len(found) < len(codes):
        raise ValueError(
            f"{parameter} has several rows for {found.values[np.bincount(codes).argmax()]!r}. Give "
            "each id one row, with a list where it has several values."
        )
    return SideTable([found.values[code] for code in codes.tolist()], columns)


def by_name(table: ColumnTable, parameter: str) -> dict[Any, Any]:
    names = [name if type(name) is int else str(name) for name in table.names]
    if len(set(names)) < len(names):
        raise ValueError(f"Two columns of {parameter} have the same name. Rename one.")
    return dict(zip(names, table.columns, strict=True))


def warn_of_rows(is_left_out: np.ndarray, cause: str) -> None:
    if is_left_out.any():
        message = f"{is_left_out.sum():,} of {len(is_left_out):,} rows were left out: {cause}"
        warnings.warn(message, stacklevel=4)
