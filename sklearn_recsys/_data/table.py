"""The one reader of whatever users pass as X, and the check of its columns' names.

The reader describes columns and refuses none. Each estimator lists the kinds that it takes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from functools import cache
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import get_pyarrow, is_into_dataframe, is_pandas_dataframe
from sklearn.utils import check_array

from .._core.limits import check_width
from .._core.warn import warn
from .column import ArrowColumn, Column, Kind, NarwhalsColumn, pandas_column, unwrapped
from .sparse import canonical_csr

is_frame = is_into_dataframe  # of pandas, polars or Arrow


class Table(NamedTuple):
    """Raw columns. Those of an array are named 0, 1, 2 and so on."""

    columns: list[Column]
    n_rows: int

    @classmethod
    def of_array(cls, array: np.ndarray) -> "Table":
        return cls([Column(j, values) for j, values in enumerate(array.T)], len(array))

    @property
    def names(self) -> list[Any]:
        return [column.name for column in self.columns]

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.columns)

    def require(self, kinds: Collection[Kind]) -> "Table":
        """Refuse a column of any other kind, and an empty table."""
        for column in self.columns:
            column.require(kinds)
        if 0 in self.shape:
            raise ValueError(
                f"The table has shape {self.shape}. It needs at least one row and one column."
            )
        return self


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def is_arrow_reader(X: Any) -> bool:
    return bool(pyarrow := get_pyarrow()) and isinstance(X, pyarrow.RecordBatchReader)


def refuse_empty_list(X: Any) -> None:
    """scikit-learn would ask the user to reshape it."""
    if isinstance(X, list | tuple) and not X:
        raise ValueError("X is an empty list. Pass at least one row.")


def read_table(X: Any, names: Sequence[str] | None = None) -> Any:
    """A `Table`, except that float arrays and sparse matrices pass through, the latter as CSR.

    `names` are the columns to take from a list of dicts; by default, all that occur.
    """
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in "fd" and X.size:
        return X if X.flags.aligned and X.dtype.isnative else X.astype(X.dtype.char)
    if sp.issparse(X):
        X = canonical_csr(X)
        return X if min(X.shape) else check_array(X, accept_sparse=True)  # raises the usual error
    X = unwrapped(X)
    table = _read(X, names)
    if isinstance(table, np.ndarray):
        return read_table(table) if table.dtype.char in "fd" else Table.of_array(table)
    if table.columns and all(hasattr(column.dtype, "fill_value") for column in table.columns):
        are_zeros = all(column.dtype.fill_value == 0 for column in table.columns)  # sparse pandas
        return read_table(X.sparse.to_coo() if are_zeros else X.sparse.to_dense())
    return table


def read_columns(X: Any, names: Sequence[str] | None = None) -> Table:
    """As `read_table`, for the estimators that read every input by columns."""
    table = _read(unwrapped(X), names)
    return Table.of_array(table) if isinstance(table, np.ndarray) else table


def _read(X: Any, names: Sequence[str] | None) -> Table | np.ndarray:
    if is_records(X):
        return _from_records(X, names)
    if is_pandas_dataframe(X):
        return Table([pandas_column(name, series) for name, series in X.items()], len(X))
    if hasattr(type(X), "collect"):
        raise TypeError("X is a lazy frame. Call X.collect() first.")
    if (pyarrow := get_pyarrow()) and isinstance(X, pyarrow.RecordBatch):
        X = pyarrow.Table.from_batches([X])
    if pyarrow and isinstance(X, pyarrow.Table) and len(set(X.column_names)) == X.num_columns:
        return _from_arrow(X)
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        return Table(list(map(NarwhalsColumn, frame.columns, frame.iter_columns())), len(frame))
    if sp.issparse(X):
        raise TypeError("X is sparse, so it is encoded already. Pass it straight to the model.")
    if isinstance(X, Mapping):
        raise TypeError("X is a single dict. Pass a list of dicts, one per row: [record].")
    refuse_empty_list(X)
    if isinstance(X, list | tuple):  # NumPy would turn the numbers beside a string into text
        X = np.array(X, object)
    return check_array(X, dtype=None, ensure_all_finite=False)


def _from_arrow(X: Any) -> Table:
    frame = cache(lambda: nw.from_native(X, eager_only=True))
    pairs = zip(X.column_names, X.columns, strict=True)
    return Table([ArrowColumn(*pair, lambda n: frame().get_column(n)) for pair in pairs], len(X))


def _from_records(X: Sequence[Any], names: Sequence[str] | None) -> Table:
    for kind in set(map(type, X)):
        if not issubclass(kind, Mapping):
            raise TypeError(
                f"Row {list(map(type, X)).index(kind)} is a {kind.__name__}, but the first is a "
                "dict. Pass a dict for every row."
            )
    if names is None:
        names = list(dict.fromkeys(key for record in X for key in record))
    elif any(X) and all(record.keys().isdisjoint(names) for record in X):
        raise ValueError(f"No key of X is a column of the model. Those are {names[:50]}.")
    else:
        warn_if_renamed(set().union(*X), set(names), set(names))
    return Table([Column(name, [record.get(name) for record in X]) for name in names], len(X))


def warn_if_renamed(keys: Set[Any], known: Set[Any], required: Set[Any]) -> None:
    """A dict may lack a column, or have a key to spare. Both at once suggest a change of name."""
    if not keys <= known and (absent := required - keys):
        warn(
            f"X lacks the columns {sorted(absent, key=str)[:20]}, and has the keys "
            f"{sorted(keys - known, key=str)[:20]}, which fit never saw. Use the names of fit, "
            "and None for a value that is missing."
        )


def with_index_as_column(X: Any) -> Any:
    """The named index of a pandas frame becomes its first column. Other tables stay as they are."""
    X = unwrapped(X)
    if is_pandas_dataframe(X) and X.index.name is not None:
        return X.reset_index(drop=X.index.name in X.columns)
    return X


def split_off(X: Any, names: list[Any]) -> tuple[Any, list[Any]]:
    """A frame or a list of dicts without these columns, and the columns. X stays as it is."""
    X = unwrapped(X)
    if (pyarrow := get_pyarrow()) and isinstance(X, pyarrow.RecordBatch):
        X = pyarrow.Table.from_batches([X])
    if not (is_records(X) or is_frame(X)):
        raise TypeError(f"A {type(X).__name__} has no columns {names}. Pass a frame, or dicts.")
    known = list(X[0]) if is_records(X) else names_of(X)
    if absent := [name for name in names if name not in known]:
        raise ValueError(f"The table lacks the columns {absent}. It has {known[:50]}.")
    if is_records(X):
        rest = [{key: cell for key, cell in row.items() if key not in names} for row in X]
        return rest, [[row.get(name) for row in X] for name in names]
    if is_pandas_dataframe(X):
        return X.drop(columns=names), [X[name] for name in names]
    if pyarrow and isinstance(X, pyarrow.Table):
        return X.drop_columns(names), [X[name].to_numpy() for name in names]
    frame = nw.from_native(X, eager_only=True)
    return frame.drop(names).to_native(), [frame[name].to_numpy() for name in names]


def as_records(X: Any, names: list[str]) -> Sequence[Any] | None:
    """X if it is a list of dicts, or the one row of a pandas frame that has just these columns."""
    if is_records(X):
        return X
    if not (hasattr(type(X), "iloc") and is_pandas_dataframe(X) and len(X) == 1):
        return None
    if X.columns.tolist() != names:
        return None
    try:  # pandas finds one dtype for all, which may fail on large ids, or round them
        row = np.asarray(X.iloc[0].array)
    except (NotImplementedError, TypeError, ValueError):
        return None
    is_exact = row.dtype.kind in "Obiu" or (row.dtype.kind == "f" and not (abs(row) >= 2**53).any())
    return [dict(zip(names, row.tolist(), strict=True))] if is_exact else None


def read_for(estimator: Any, X: Any, read: Callable[..., Any], *, reset: bool) -> Any:
    """Call `read(X, names)`. With `reset`, record the columns; otherwise X has to have them."""
    if not is_records(X):
        table = read(X, None)
        check_columns(estimator, names_of(X), table.shape[1], reset=reset)
    elif reset:
        table = read(X, None)
        estimator.n_features_in_ = len(table.names)
        estimator.feature_names_in_ = np.fromiter(table.names, object)
    elif hasattr(estimator, "feature_names_in_"):
        table = read(X, estimator.feature_names_in_.tolist())
    else:
        raise ValueError("X is a list of dicts, but the model was fitted without names.")
    return table


def names_of(X: Any) -> list[Any]:
    """The labels of a frame's columns, without reading them. Anything else has none."""
    if not (hasattr(X, "columns") and hasattr(X, "shape")):
        return []
    return list(X.column_names if hasattr(type(X), "column_names") else X.columns)  # Arrow's


def check_columns(estimator: Any, labels: list[Any], n_columns: int, *, reset: bool) -> None:
    """With `reset`, record the width and the names. Otherwise they have to match.

    This behaves like scikit-learn's `validate_data`, which costs more than scoring a row, and which
    ignores the names of an Arrow table in some of the releases that we support.
    """
    n_strings = sum(isinstance(name, str) for name in labels)
    if 0 < n_strings < len(labels):
        raise TypeError(
            "Some column names of X are strings and some are not. Make them all strings, with "
            "X.columns = X.columns.astype(str)."
        )
    names = labels if n_strings else None
    if reset:
        check_width(n_columns)
        estimator.n_features_in_ = n_columns
        if names is not None:
            estimator.feature_names_in_ = np.array(names, object)
        return
    owner = type(estimator).__name__
    fitted = getattr(estimator, "feature_names_in_", None)
    if names is None and fitted is not None:
        warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
    elif names is not None and fitted is None:
        warn(f"X has feature names, but {owner} was fitted without feature names")
    elif names is not None and fitted is not None and names != fitted.tolist():
        raise ValueError(_mismatch(set(fitted), set(names)))
    if n_columns != estimator.n_features_in_:
        raise ValueError(
            f"X has {n_columns} features, but {owner} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def _mismatch(fitted: set[str], given: set[str]) -> str:
    """In scikit-learn's words, which users search for and its checks expect."""
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("Feature names unseen at fit time:", given - fitted),
        ("Feature names seen at fit time, yet now missing:", fitted - given),
    ):
        if names:
            lines += [heading, *(f"- {name}" for name in sorted(names)[:20])]
    if fitted == given:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join([*lines, "Select them with X[estimator.feature_names_in_]."])
