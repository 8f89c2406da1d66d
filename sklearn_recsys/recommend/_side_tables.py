"""Tables of side features, which have a row for each user or item."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._core import parameters as accepts
from .._data.column import Column
from .._data.table import is_frame, with_index_as_column
from ._ids import Ids, id_entries, own_form
from ._interactions import as_column, as_table, by_name

TABLES = "user_features", "item_features"
TABLE = accepts.NONE | accepts.Accepts(
    "a data frame, an array, a dict of columns or a list of dicts",
    lambda v: (
        isinstance(v, list | tuple | dict)
        or (len(getattr(v, "shape", ())) == 2 and not sp.issparse(v))
    ),
)


class SideTable(NamedTuple):
    """Distinct ids, and the raw columns that describe them."""

    ids: list[Any]
    columns: dict[Any, Column]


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
    found = Ids.among(id_entries(column, name).values)
    codes = found.encode(column, name)
    if codes.min() < 0:
        raise ValueError(f"Row {codes.argmin()} of {parameter} has no {name!r}. Drop that row.")
    if len(found) < len(codes):
        raise ValueError(
            f"{parameter} has several rows for {found.values[np.bincount(codes).argmax()]!r}. Give "
            "each id one row, with a list where it has several values."
        )
    return SideTable([found.values[code] for code in codes.tolist()], columns)


def _id_column(columns: dict[Any, Column], id_name: str | None) -> Any:
    return next(iter(columns)) if id_name is None else id_name


def _columns(table: Any, parameter: str) -> dict[Any, Column]:
    if isinstance(table, dict):
        columns = {name: as_column(table[name], f"{name!r} in {parameter}") for name in table}
        lengths = {len(column) for column in columns.values()}
        if len(lengths) != 1 or 0 in lengths:
            raise ValueError(f"As a dict, {parameter} must map names to lists of one length.")
        return columns
    read = as_table(with_index_as_column(table))
    return by_name(read.names, read.columns, parameter)


def without_library(table: Any, id_name: str | None) -> Any:
    """A side table in a form that is stored without pandas, polars or Arrow, and fits the same."""
    if isinstance(table, dict):
        if all(isinstance(column, Sequence | np.ndarray) for column in table.values()):
            return table
    elif not is_frame(table):
        return table
    try:
        columns = _columns(table, "the table")
    except (TypeError, ValueError):  # it was set after the fit, and the next one will say why
        return table
    ids = _id_column(columns, id_name)
    return {name: _plain(column, name, name == ids) for name, column in columns.items()}


def _plain(column: Column, name: Any, holds_ids: bool) -> Any:
    if column.array is not None:
        return np.array(column.array)
    entries = column.entries(name)
    values, needs_lists = [own_form(value) for value in entries.values], entries.has_lists
    if column.is_categorical and not holds_ids:  # as text or in lists, numbers stay categories
        values = [str(value) if type(value) is int else value for value in values]
        needs_lists |= float in map(type, values)
    rows: list[list[Any]] = [[] for _ in range(len(column))]
    for row, code in zip(entries.rows.tolist(), entries.codes.tolist(), strict=True):
        rows[row].append(values[code])
    return rows if needs_lists else [row[0] if row else None for row in rows]
