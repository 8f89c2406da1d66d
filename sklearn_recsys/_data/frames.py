"""Raw tables from pandas, polars, Arrow or NumPy, as columns that a kernel can read."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from .._core.arrow import TextStream


class Column(NamedTuple):
    """Gaps are marked in `missing`, so that integer ids never pass through floats.

    Floats may also hold NaN, and objects None.
    """

    values: np.ndarray | TextStream
    missing: np.ndarray | None = None


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def refuse_empty_list(X: Any) -> None:
    """scikit-learn would ask the user to reshape it."""
    if isinstance(X, list | tuple) and not X:
        raise ValueError("X is an empty list. Pass at least one row.")


def as_table(X: Any) -> Any:
    """X as a pandas frame, a narwhals frame or a 2-D array."""
    if nw.dependencies.is_pandas_dataframe(X):
        return X
    if hasattr(type(X), "collect"):
        raise TypeError("X is a lazy frame. Call X.collect() first.")
    if (pyarrow := nw.dependencies.get_pyarrow()) and isinstance(X, pyarrow.RecordBatch):
        X = pyarrow.Table.from_batches([X])
    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)
    if sp.issparse(X):
        raise TypeError("X is sparse, so it is encoded already. Pass it straight to the model.")
    if isinstance(X, Mapping):
        raise TypeError("X is a single dict. Pass a list of dicts, one per row: [record].")
    refuse_empty_list(X)
    if isinstance(X, list | tuple):  # NumPy would turn the numbers beside a string into text
        X = np.array(X, object)
    return check_array(X, dtype=None, ensure_all_finite=False)


def series_of(frame: Any) -> Iterator[Any]:
    """The columns of a pandas or narwhals frame."""
    if isinstance(frame, nw.DataFrame):
        return frame.iter_columns()
    return (series for _, series in frame.items())


def unsupported(name: Any, fault: str) -> TypeError:
    return TypeError(
        f"Column {name!r} {fault}, which is not supported. Turn it into numbers or strings; for a "
        "time, columns such as the hour and the weekday."
    )


def column_names(table: Any) -> list[str]:
    if isinstance(table, np.ndarray):
        return [str(position) for position in range(table.shape[1])]
    return [str(name) for name in table.columns]


def columns_of(table: Any) -> list[Column]:
    if isinstance(table, np.ndarray):
        columns = [Column(values) for values in table.T]
    else:
        read = _from_narwhals if isinstance(table, nw.DataFrame) else _from_pandas
        columns = [read(series) for series in series_of(table)]
    for name, (values, _) in zip(column_names(table), columns, strict=True):
        if isinstance(values, np.ndarray) and values.dtype.kind in "mMcV":
            raise unsupported(name, f"has dtype {values.dtype}")
    return columns


def _from_pandas(series: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return Column(series.to_numpy())
    if dtype.name == "category":
        codes = series.array.codes
        if len(dtype.categories) == 0:
            return Column(np.full(len(series), np.nan))
        values = dtype.categories.take(np.maximum(codes, 0)).to_series(index=series.index)
        return _from_pandas(values)._replace(missing=codes < 0)
    if getattr(dtype, "storage", "").startswith("pyarrow"):
        return _from_narwhals(nw.from_native(_as_chunked(series.array), series_only=True))
    missing = series.isna().to_numpy(bool)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return Column(series.to_numpy(dtype.numpy_dtype, na_value=0), missing)
    return Column(series.to_numpy(object), missing)


def _as_chunked(array: Any) -> Any:
    pyarrow = nw.dependencies.get_pyarrow()
    arrow = pyarrow.array(array)
    return arrow if isinstance(arrow, pyarrow.ChunkedArray) else pyarrow.chunked_array([arrow])


def _from_narwhals(series: Any) -> Column:
    native = series.to_native()
    if series.dtype in (nw.Categorical, nw.Enum):
        if series.implementation.is_pyarrow():  # its dictionaries may hold any type
            plain = nw.from_native(native.cast(native.type.value_type), series_only=True)
        else:
            plain = series.cast(nw.String)
        return _from_narwhals(plain)
    if series.dtype == nw.String:
        return Column(TextStream(native))
    if series.dtype.is_float():
        return Column(series.to_numpy())
    if series.dtype == nw.Boolean:
        series = series.cast(nw.UInt8)
    if series.dtype.is_integer() and series.dtype not in (nw.Int128, nw.UInt128):
        return Column(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return Column(np.fromiter(series.to_list(), object, len(series)))
