"""The arrays that the parser fills, and the matrix that they become."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from .._core.scan import compressed_structure


def _with_room(array: np.ndarray, n_filled: int, n_needed: int) -> np.ndarray:
    if n_needed <= len(array):
        return array
    larger = np.empty(max(n_needed, 2 * len(array)), array.dtype)
    larger[:n_filled] = array[:n_filled]
    return larger


class Batch:
    """The arrays are longer than what is filled. Pages that are never written cost nothing."""

    def __init__(self, room_for_entries: int) -> None:
        self.n_rows = 0
        self.labels = np.empty(0)
        self.query_ids = np.empty(0, np.int64)
        self.indptr = np.zeros(1, np.int64)
        self.values = np.empty(room_for_entries)
        self.indices = np.empty(room_for_entries, np.int32)
        self.fields = np.empty(room_for_entries, np.int32)

    @property
    def n_entries(self) -> int:
        return int(self.indptr[self.n_rows])

    def make_room(self, n_bytes: int, max_rows: int) -> None:
        """For any text of that length: a row takes two bytes or more, and an entry four."""
        n_rows = min(self.n_rows + n_bytes // 2, max_rows)
        self.labels = _with_room(self.labels, self.n_rows, n_rows)
        self.query_ids = _with_room(self.query_ids, self.n_rows, n_rows)
        self.indptr = _with_room(self.indptr, self.n_rows + 1, n_rows + 1)
        self.values, self.indices, self.fields = (
            _with_room(array, self.n_entries, self.n_entries + n_bytes // 4)
            for array in (self.values, self.indices, self.fields)
        )

    def matrix(self, n_features: int, dtype: DTypeLike, has_fields: bool) -> tuple[Any, np.ndarray]:
        """Canonical CSR, and the field of each of its entries if they have any."""
        shape, filled = (self.n_rows, n_features), slice(self.n_entries)
        indptr = self.indptr[: self.n_rows + 1]
        X = sp.csr_matrix((self.values[filled], self.indices[filled], indptr), shape)
        fields = self.fields[: self.n_entries if has_fields else 0]
        if compressed_structure(X.indptr, X.indices, n_features) != "canonical":
            if has_fields:
                fields = fields[_first_arrivals(X)]
            X.sum_duplicates()
        return X.astype(dtype, copy=False), fields


def _first_arrivals(X: Any) -> np.ndarray:
    """For each entry of X's canonical form, the first of the entries that add up to it."""
    arrivals = sp.csr_matrix((np.arange(X.nnz), X.indices.copy(), X.indptr), X.shape)
    arrivals.sort_indices()
    is_new = np.ones(X.nnz + 1, bool)
    is_new[1:-1] = arrivals.indices[1:] != arrivals.indices[:-1]
    is_new[X.indptr] = True
    return np.minimum.reduceat(arrivals.data, np.flatnonzero(is_new[:-1]))
