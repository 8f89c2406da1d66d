"""CSR matrices of float32: how they are made and stored."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.stored import require, stored_array
from .._data.sparse import csr_arrays


def csr_state(matrix: Any) -> dict[str, np.ndarray]:
    return dict(zip(("starts", "indices", "values"), csr_arrays(matrix), strict=True))


def stored_csr(state: dict[str, Any], n_rows: int | None, width: int) -> dict[str, np.ndarray]:
    """A checked copy of what `csr_state` gave."""
    starts = stored_array(state, "starts", np.int64, (n_rows and n_rows + 1,))
    require(
        len(starts) and starts[0] == 0 and (np.diff(starts) >= 0).all(), "rows are out of order"
    )
    indices = stored_array(state, "indices", np.int32, (starts[-1],))
    require(((indices >= 0) & (indices < width)).all(), "an index is out of range")
    values = stored_array(state, "values", np.float32, indices.shape)
    return {"starts": starts, "indices": indices, "values": values}


def with_values(matrix: Any, values: np.ndarray) -> Any:
    return sp.csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def one_hot(codes: np.ndarray, width: int) -> Any:
    """A row for each code, or for each row of codes. -1 adds nothing."""
    codes = codes[:, None] if codes.ndim == 1 else codes
    starts = np.append(0, (codes >= 0).sum(axis=1).cumsum())
    ones = np.ones(starts[-1], np.float32)
    return sp.csr_array((ones, codes[codes >= 0], starts), (len(codes), width))
