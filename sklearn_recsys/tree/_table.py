"""Whatever users pass as X, in one of three forms: a float array, a CSR matrix or columns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from .._data.columns import check_columns
from .._data.encoded import ColumnTable
from .._data.frames import as_table, is_records, series_of, unsupported
from .._data.sparse import canonical_csr


class Labels(NamedTuple):
    """A column that is not plain numbers: `values[codes]`, with -1 for a gap, or just `values`."""

    values: Sequence[Any] | np.ndarray
    codes: np.ndarray | None = None
    is_declared: bool = False  # a category or string by its dtype, whatever it holds


def read_table(X: Any, keys: Sequence[str] | None) -> Any:
    """`keys` are the columns to take from a list of dicts; by default, all that occur."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in "fd" and X.size:
        return X if X.flags.aligned and X.dtype.isnative else X.astype(X.dtype.char)
    if sp.issparse(X):
        X = canonical_csr(X)
        return X if min(X.shape) else check_array(X, accept_sparse=True)  # raises the usual error
    if is_records(X):
        return _from_records(X, keys)
    table = as_table(X)
    if isinstance(table, np.ndarray):
        return read_table(table, keys) if table.dtype.char in "fd" else by_columns(table)
    dtypes = () if isinstance(table, nw.DataFrame) else table.dtypes
    if len(dtypes) and all(hasattr(dtype, "fill_value") for dtype in dtypes):
        are_zeros = all(dtype.fill_value == 0 for dtype in dtypes)
        return read_table(table.sparse.to_coo() if are_zeros else table.sparse.to_dense(), keys)
    return from_frame(table, read_series)


def read_for(estimator: Any, X: Any, *, reset: bool, read: Callable[..., Any] = read_table) -> Any:
    """With `reset`, the estimator records the columns. Otherwise X has to have them."""
    if not is_records(X):
        table = read(X, None)
        check_columns(estimator, X, table.shape[1], reset=reset)
    elif reset:
        table = read(X, None)
        estimator.n_features_in_ = len(table.names)
        estimator.feature_names_in_ = np.fromiter(table.names, object)
    elif hasattr(estimator, "feature_names_in_"):
        table = read(X, estimator.feature_names_in_.tolist())
    else:
        raise ValueError("X is a list of dicts, but the model was fitted without names.")
    return table


def single_row(X: Any, keys: Sequence[str] | None) -> list[Any] | None:
    """The values of one dict, or of a pandas frame of one row, if they can be had cheaply."""
    if is_records(X):
        if len(X) > 1 or keys is None or X[0].keys().isdisjoint(keys):
            return None
        return [X[0].get(key) for key in keys]
    if not (nw.dependencies.is_pandas_dataframe(X) and len(X) == 1):
        return None
    try:  # pandas finds one dtype for all, which may fail on large ids, or round them
        row = np.asarray(X.iloc[0].array)
    except (TypeError, ValueError):
        return None
    is_exact = row.dtype.kind in "Obiu" or (row.dtype.kind == "f" and not (abs(row) >= 2**53).any())
    return row.tolist() if is_exact else None


def by_columns(array: np.ndarray) -> ColumnTable:
    if array.dtype.kind in "mMV":
        raise unsupported(0, f"has dtype {array.dtype}")
    columns = [values if array.dtype.kind in "biuf" else Labels(values) for values in array.T]
    return ColumnTable(columns, list(range(len(columns))), (len(array), len(columns)))


def from_frame(frame: Any, read: Callable[[Any], Any]) -> ColumnTable:
    return _checked([read(series) for series in series_of(frame)], frame.columns, len(frame))


def read_series(series: Any) -> Any:
    """A column from a series of pandas or narwhals."""
    return _from_narwhals(series) if isinstance(series, nw.Series) else _from_pandas(series)


def _checked(columns: list[Any], names: Sequence[Any], n_rows: int) -> ColumnTable:
    shape = n_rows, len(columns)
    if 0 in shape:
        raise ValueError(f"The table has shape {shape}. It needs at least one row and one column.")
    return ColumnTable(columns, list(names), shape)


def _from_records(X: Sequence[Any], keys: Sequence[str] | None) -> ColumnTable:
    for kind in set(map(type, X)):
        if not issubclass(kind, Mapping):
            raise TypeError(
                f"Row {list(map(type, X)).index(kind)} is a {kind.__name__}, but the first is a "
                "dict. Pass a dict for every row."
            )
    if keys is None:
        keys = list(dict.fromkeys(key for record in X for key in record))
    elif any(X) and all(record.keys().isdisjoint(keys) for record in X):
        raise ValueError(f"No key of X is a column of the model. Those are {keys[:50]}.")
    return _checked([Labels([record.get(key) for record in X]) for key in keys], keys, len(X))


def _from_pandas(series: Any) -> Any:
    dtype = series.dtype
    if dtype.name == "category":
        return Labels(dtype.categories, series.array.codes, True)
    if dtype.kind in "mMc" or dtype.type in (list, dict):
        raise unsupported(series.name, f"has dtype {dtype}")
    if isinstance(dtype, np.dtype):
        return series.to_numpy() if dtype.kind in "biuf" else Labels(series.to_numpy())
    if dtype.kind in "biuf":
        numbers = series.to_numpy(np.float64, na_value=np.nan)
        if dtype.kind not in "iu" or not (np.abs(numbers) >= 2**53).any():
            return numbers
    codes, values = series.factorize()
    return Labels(values, codes, dtype.type is str or "dictionary" in dtype.name)


def _from_narwhals(series: Any) -> Any:
    dtype = series.dtype
    if dtype.is_temporal() or dtype.is_nested():
        raise unsupported(series.name, f"has dtype {dtype}")
    is_whole = dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))
    if dtype.is_float() or (is_whole and not series.null_count()):
        return series.to_numpy()
    return Labels(series.to_list(), None, dtype in (nw.String, nw.Categorical, nw.Enum))
