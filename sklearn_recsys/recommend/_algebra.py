"""Matrix work in fixed blocks, so that the number of threads changes no bit."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from threadpoolctl import ThreadpoolController

from .._core.stored import require, stored_array
from .._core.threads import map_in_threads
from ._largest import Product
from ._retriever import Best

R = TypeVar("R")
PANEL = 384

_controller = cache(ThreadpoolController)  # it searches the loaded libraries
_lock, _limit, _holders = Lock(), ExitStack(), list[None]()


@contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS would divide its sums by its own threads. The last caller to leave lifts the limit."""
    with _lock:
        if not _holders:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _limit.close()


def in_blocks(function: Callable[[slice], R], n_rows: int, size: float, n_threads: int) -> list[R]:
    step = max(1, int(size))
    parts = [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
    if len(parts) < 2:
        return [function(part) for part in parts]
    with serial_blas():
        return map_in_threads(function, parts, n_threads)


def csr_arrays(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As the kernels take them."""
    return (
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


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


def _opened(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values in the keys of `_largest`. No entry has the column -1."""
    bits = (keys >> np.uint64(32)).astype(np.uint32).view(np.int32)
    values = (bits ^ (~(bits >> 31) | np.int32(-(2**31)))).view(np.float32)
    return (~keys.astype(np.uint32)).view(np.int32), values


def ranked(keys: np.ndarray) -> Best:
    columns, values = _opened(np.sort(keys, axis=1)[:, ::-1])
    return Best(columns.astype(np.int64), np.where(columns < 0, -np.inf, values).astype(np.float64))


def nearest(left: Any, right: Any, scales: np.ndarray, k: int, n_threads: int) -> Any:
    """The k largest entries in each row of `left @ right * scales`, off its diagonal."""
    n_items, arrays = right.shape[1], csr_arrays(right)
    k, scales = min(k, n_items), scales.astype(np.float32)

    def block(rows: slice) -> Any:
        own = np.arange(rows.start, rows.stop, dtype=np.int32)
        product = Product(csr_arrays(left[rows]), arrays, n_items)
        columns, values = _opened(product.largest(scales, np.arange(len(own) + 1), own, k))
        is_entry = columns >= 0
        starts = np.append(0, is_entry.sum(axis=1).cumsum()).astype(np.int32)
        return sp.csr_array((values[is_entry], columns[is_entry], starts), (len(own), n_items))

    size = min(512, 2**21 / k)
    return sp.csr_array(sp.vstack(in_blocks(block, n_items, size, n_threads), format="csr"))


def invert(matrix: np.ndarray, n_threads: int) -> None:
    """Invert a positive definite matrix in place, by sweeping its lower triangle in panels."""
    n = len(matrix)

    def sweep(column: np.ndarray, inverse: np.ndarray, rows: slice) -> np.ndarray:
        scaled = column[rows] @ inverse
        matrix[rows, : rows.stop] -= scaled @ column[: rows.stop].T
        return scaled

    def mirror(rows: slice) -> None:
        matrix[rows, : rows.stop] *= -1
        matrix[: rows.start, rows] = matrix[rows, : rows.start].T

    with serial_blas():
        for start in range(0, n, PANEL):
            panel = slice(start, start + PANEL)
            column = np.vstack([matrix[panel, :start].T, matrix[start:, panel]])
            pivot = column[panel].astype(np.float64)
            inverse = np.linalg.inv((pivot + pivot.T) / 2).astype(matrix.dtype)
            scaled = np.vstack(in_blocks(partial(sweep, column, inverse), n, PANEL, n_threads))
            matrix[panel, :start], matrix[start:, panel] = scaled[:start].T, scaled[start:]
            matrix[panel, panel] = -inverse
    in_blocks(mirror, n, PANEL, n_threads)
