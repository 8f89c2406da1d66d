"""The rows of X by the role of their columns, and the side tables that go with them."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._data.encoded import ColumnTable
from ._ids import Ids, id_cells, own_form
from ._tables import as_column, cells_of, length, read_columns, take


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
    """The ids are in the column called `id_name` or, without a name, in the first."""
    if table is None:
        return SideTable([], {})
    columns = _columns(table, parameter)
    name = _id_column(columns, id_name)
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


def _id_column(columns: dict[Any, Any], id_name: str | None) -> Any:
    return next(iter(columns)) if id_name is None else id_name


def _columns(table: Any, parameter: str) -> dict[Any, Any]:
    if isinstance(table, dict):
        columns = {name: as_column(table[name], f"{name!r} in {parameter}") for name in table}
        lengths = {length(column) for column in columns.values()}
        if len(lengths) != 1 or 0 in lengths:
            raise ValueError(f"As a dict, {parameter} must map names to lists of one length.")
        return columns
    if nw.dependencies.is_pandas_dataframe(table) and table.index.name is not None:
        table = table.reset_index(drop=table.index.name in table.columns)
    return by_name(read_columns(table), parameter)


def without_library(table: Any, id_name: str | None) -> Any:
    """A side table in a form that is stored without pandas, polars or Arrow, and fits the same."""
    if isinstance(table, dict):
        if all(isinstance(column, Sequence | np.ndarray) for column in table.values()):
            return table
    elif not nw.dependencies.is_into_dataframe(table):
        return table
    try:
        columns = _columns(table, "the table")
    except (TypeError, ValueError):  # it was set after the fit, and the next one will say why
        return table
    ids = _id_column(columns, id_name)
    return {name: _plain(column, name, name == ids) for name, column in columns.items()}


def _plain(column: Any, name: Any, holds_ids: bool) -> Any:
    if isinstance(column, np.ndarray):
        return np.array(column)
    cells = cells_of(column, name)
    values, needs_lists = [own_form(value) for value in cells.values], cells.has_lists
    if column.is_declared and not holds_ids:  # as text or in lists, numbers stay categories
        values = [str(value) if type(value) is int else value for value in values]
        needs_lists |= float in map(type, values)
    rows: list[list[Any]] = [[] for _ in range(length(column))]
    for row, code in zip(cells.rows.tolist(), cells.codes.tolist(), strict=True):
        rows[row].append(values[code])
    return rows if needs_lists else [row[0] if row else None for row in rows]


def by_name(table: ColumnTable, parameter: str) -> dict[Any, Any]:
    names = [name if type(name) is int else str(name) for name in table.names]
    if len(set(names)) < len(names):
        raise ValueError(f"Two columns of {parameter} have the same name. Rename one.")
    return dict(zip(names, table.columns, strict=True))


def warn_of_rows(is_left_out: np.ndarray, cause: str) -> None:
    if is_left_out.any():
        message = f"{is_left_out.sum():,} of {len(is_left_out):,} rows were left out: {cause}"
        warnings.warn(message, stacklevel=4)
