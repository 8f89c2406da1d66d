"""Raw tables as columns, whose cells may be lists."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple
from uuid import UUID

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import get_pandas, is_polars_series, is_pyarrow_chunked_array

from .._data.encoded import ColumnTable
from .._data.frames import as_table, is_records
from .._data.values import LISTS, factorize, key_of
from ..tree._table import Labels, by_columns, from_frame, read_series, read_table


class Cells(NamedTuple):
    """A column as entries: `rows[j]` holds `values[codes[j]]`. A row has any number of them."""

    values: list[Any]
    codes: np.ndarray
    rows: np.ndarray
    has_lists: bool = False


def read_columns(X: Any, keys: Sequence[str] | None = None) -> ColumnTable:
    """`keys` are the columns to take from a list of dicts; by default, all that occur."""
    if sp.issparse(X):
        raise TypeError(
            "Recommender takes a row for each pair of ids, not a sparse matrix. For a matrix of "
            "users by items, pass np.column_stack(matrix.nonzero())."
        )
    if is_records(X):
        return read_table(X, keys)
    table = as_table(X)
    return by_columns(table) if isinstance(table, np.ndarray) else from_frame(table, _column)


def _column(series: Any) -> Any:
    dtype = series.dtype
    has_lists = dtype.is_nested() if isinstance(series, nw.Series) else dtype.type is list
    return Labels(series.to_list()) if has_lists else read_series(series)


def as_column(values: Any, name: str) -> Any:
    """A list, array or series as a column."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        return values
    pandas = get_pandas()
    if pandas and isinstance(values, pandas.Series | pandas.CategoricalIndex | pandas.Categorical):
        return _column(pandas.Series(values, name=name))
    if is_polars_series(values) or is_pyarrow_chunked_array(values):
        return _column(nw.from_native(values, series_only=True).alias(name))
    if isinstance(values, str | bytes | Mapping) or not np.iterable(values):
        raise TypeError(f"{name} must be a list. For one value, pass [{values!r:.80}].")
    return Labels(values.to_pylist() if hasattr(values, "to_pylist") else list(values))


def length(column: Any) -> int:
    if not isinstance(column, Labels):
        return len(column)
    return len(column.values if column.codes is None else column.codes)


def take(column: Any, rows: np.ndarray) -> Any:
    if not isinstance(column, Labels):
        return column[rows]
    if column.codes is not None:
        return column._replace(codes=column.codes[rows])
    return column._replace(values=[column.values[row] for row in rows.tolist()])


def cells_of(column: Any, name: Any) -> Cells:
    """`values` holds only what occurs, which may include marks of a gap such as NaN."""
    if not isinstance(column, Labels):
        distinct, codes = np.unique(column, return_inverse=True)
        return Cells(distinct.tolist(), codes, np.arange(len(codes)))
    if column.codes is not None:
        rows = np.flatnonzero(column.codes >= 0)
        used, codes = np.unique(column.codes[rows], return_inverse=True)
        return Cells(_checked(np.take(column.values, used).tolist(), name), codes, rows)
    cells = column.values.tolist() if isinstance(column.values, np.ndarray) else column.values
    rows = np.arange(len(cells))
    if has_lists := any(issubclass(kind, LISTS) for kind in set(map(type, cells))):
        lists = [cell if isinstance(cell, LISTS) else [cell] for cell in cells]
        rows = np.repeat(rows, [len(values) for values in lists])
        cells = [value for values in lists for value in values]
    return Cells(*factorize(_checked(cells, name), name), rows, has_lists)


def _checked(values: Sequence[Any], name: Any) -> Any:
    for kind, value in dict(zip(map(type, values), values, strict=True)).items():
        is_plain = issubclass(kind, str | bytes | UUID | Number | np.bool_)
        if not (is_plain or key_of(value) is None):
            raise TypeError(
                f"Column {name!r} holds a {kind.__name__}, but each argument must be a string, a "
                "number or a flat list of these. Turn a time into columns such as the weekday."
            )
    return values
