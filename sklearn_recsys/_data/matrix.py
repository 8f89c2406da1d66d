"""X for the models that take numbers only."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from .._core.scan import all_finite
from .._core.threads import count_threads
from .column import unwrapped
from .sparse import canonical_csr
from .table import check_columns, is_records, names_of, refuse_empty_list

FEWEST_VALUES_FOR_THREADS = 2**21  # about a millisecond of scanning


def check_matrix(estimator: Any, X: Any, *, reset: bool) -> Any:
    """X as a finite float array or canonical CSR matrix, copied only if it has to be.

    With `reset`, the estimator records the width and the column names; otherwise they must match.
    """
    n_threads = 1
    if sp.issparse(X):
        if X.format == "csr" and X.indices.size >= FEWEST_VALUES_FOR_THREADS:
            n_threads = count_threads(getattr(estimator, "n_jobs", None))
        matrix = canonical_csr(X, n_threads)
    elif type(X) is np.ndarray and X.ndim == 2 and X.dtype in (np.float32, np.float64):
        matrix = X
    else:
        X = unwrapped(X)
        refuse_empty_list(X)
        _refuse_raw_columns(estimator, X)
        converted = check_array(
            X,
            accept_sparse=True,  # a pandas frame of sparse columns
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            estimator=estimator,
        )
        matrix = canonical_csr(converted) if sp.issparse(converted) else converted
    if 0 in matrix.shape:
        check_array(matrix, accept_sparse=True, estimator=estimator)  # raises the usual error
    check_columns(estimator, names_of(X), matrix.shape[1], reset=reset)
    if isinstance(matrix, np.ndarray) and not matrix.flags.aligned:
        matrix = matrix.copy()
    if not _is_finite(matrix, n_threads):
        raise ValueError(
            f"X contains NaN or infinity, which {type(estimator).__name__} cannot use. Encode the "
            "columns with FieldHasher, which accepts gaps, or fill them with SimpleImputer."
        )
    return matrix


def _is_finite(matrix: Any, n_threads: int) -> bool:
    if not isinstance(matrix, np.ndarray):
        return all_finite(matrix.data[: matrix.indptr[-1]], n_threads)
    if matrix.flags.forc:
        return all_finite(matrix.ravel("K"))
    return bool(np.isfinite(matrix.min()) and np.isfinite(matrix.max()))


def _holds_text(values: np.ndarray) -> bool:
    if values.dtype == object:
        return any(isinstance(value, str | bytes) for value in values.flat)
    return values.dtype.kind in "SUT"


def _first_raw_part(X: Any) -> str | None:
    if nw.dependencies.is_pandas_dataframe(X):
        for position, (name, dtype) in enumerate(X.dtypes.items()):
            # Categories and digits in strings would convert, and ids be read as quantities.
            if dtype.kind not in "biufc" and (
                dtype != np.dtype(object) or _holds_text(X.iloc[:, position].to_numpy())
            ):
                return f"column {name!r} has dtype {dtype}"
    elif nw.dependencies.is_into_dataframe(X):
        for name, dtype in nw.from_native(X).schema.items():
            if not dtype.is_numeric() and dtype != nw.Boolean:
                return f"column {name!r} has dtype {dtype}"
    elif is_records(X):
        return "X is a list of dicts"
    elif _holds_text(np.asarray(X)):
        return "X holds strings"
    return None


def _refuse_raw_columns(estimator: Any, X: Any) -> None:
    if cause := _first_raw_part(X):
        name = type(estimator).__name__
        raise ValueError(
            f"{name} takes numbers, but {cause}. Encode raw columns with FieldHasher: "
            f"make_pipeline(FieldHasher(), {name}())."
        )
