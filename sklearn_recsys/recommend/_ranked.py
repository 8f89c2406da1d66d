"""From the keys of `_largest` to ranked lists, and to a matrix of nearest neighbours."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._data.sparse import csr_arrays
from ._largest import Product
from ._retriever import Best
from ._threads import in_blocks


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
