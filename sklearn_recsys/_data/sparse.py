"""From any SciPy sparse input to a canonical matrix that a kernel can trust.

scikit-learn's checks pass indices that are out of range, and SciPy's conversions write through
them, so the structure is checked before anything else reads it.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.limits import check_width
from .._core.scan import compressed_structure


def canonical_csr(X: Any, n_threads: int = 1) -> Any:
    """X as CSR with sorted, distinct indices and float data. X itself is never changed."""
    if X.ndim != 2:
        raise ValueError("X must have two dimensions. Reshape your data with X.reshape(1, -1).")
    check_width(X.shape[1])
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real numbers.")
    if X.format == "csr":
        return _canonical(X, *X.shape, n_threads=n_threads)
    if X.format == "csc":
        X = _canonical(X, *X.shape[::-1])
    elif X.format == "coo":
        # The constructor checks the coordinates; floats keep repeated entries from overflowing.
        X = sp.coo_array((as_floats(X.data, "C"), (X.row, X.col)), shape=X.shape)
    elif X.format == "bsr":
        X = X.copy()
        X.check_format(full_check=True)
    return _canonical(X.tocsr(), *X.shape)


def csr_arrays(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its indptr, indices and data, as the recommenders' kernels take them."""
    return (
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


def as_floats(values: np.ndarray, *layout: Any) -> np.ndarray:
    """Without a `layout` such as "C", floats are read in place, however they are strided."""
    dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
    return np.require(values, dtype, ["ALIGNED", *layout])


def _is_plain(array: np.ndarray, *dtypes: type) -> bool:
    return array.dtype in dtypes and array.flags.c_contiguous and array.flags.aligned


def _canonical(X: Any, n_lines: int, width: int, *, n_threads: int = 1) -> Any:
    data, indices, indptr = X.data, X.indices, X.indptr
    if indptr.shape != (n_lines + 1,) or indices.ndim != 1 or data.shape != indices.shape:
        raise _corrupt("the lengths of data, indices and indptr do not match its shape")
    if not (_is_plain(indices, np.int32, np.int64) and _is_plain(indptr, indices.dtype)):
        indices, indptr = indices.astype(np.int64), indptr.astype(np.int64)
    if not _is_plain(data, np.float32, np.float64):
        data = as_floats(data, "C")
    structure = compressed_structure(indptr, indices, width, n_threads)
    if structure == "bad indptr":
        raise _corrupt("indptr must start at 0, never fall, and stay within the stored entries")
    if structure == "bad index":
        raise _corrupt(f"it holds an index outside the range 0 to {width - 1}")
    unsorted = structure == "unsorted"
    if unsorted or data is not X.data or indices is not X.indices:
        X = type(X)((data, indices, indptr), shape=X.shape, copy=unsorted)
        if unsorted:
            X.sum_duplicates()
    return X


def _corrupt(fault: str) -> ValueError:
    return ValueError(f"The sparse matrix X is corrupt: {fault}. Build it again from its source.")
