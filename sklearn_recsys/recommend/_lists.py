"""A sparse matrix whose rows can be replaced, or added, in a time that ignores its size."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.stored import require, stored_array
from .._data.sparse import canonical_csr


class Lists:
    """Changes wait in a dict beside a CSR matrix. A row never set, such as -1, is empty."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix
        self._changes: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def take(self, rows: np.ndarray, width: int) -> Any:
        stored = self._matrix
        if len(rows) == 1 and not self._changes and 0 <= (row := int(rows[0])) < stored.shape[0]:
            part = slice(stored.indptr[row], stored.indptr[row + 1])
            ends = np.array([0, part.stop - part.start], stored.indices.dtype)
            return sp.csr_array(
                (stored.data[part], stored.indices[part], ends), (1, width), copy=True
            )
        inside = (rows >= 0) & (rows < stored.shape[0])
        starts = stored.indptr[rows * inside]
        lengths = stored.indptr[(rows + 1) * inside] - starts
        changes = {
            position: self._changes[row]
            for position, row in enumerate(rows.tolist() if self._changes else ())
            if row in self._changes
        }
        lengths[list(changes)] = [len(indices) for indices, _ in changes.values()]
        indptr = np.append(0, lengths.cumsum())
        is_stored = np.ones(len(rows), bool)
        is_stored[list(changes)] = False
        entries = np.flatnonzero(np.repeat(is_stored, lengths))
        sources = entries + np.repeat(starts - indptr[:-1], lengths)[entries]
        indices, data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], stored.dtype)
        indices[entries], data[entries] = stored.indices[sources], stored.data[sources]
        for position, change in changes.items():
            part = slice(indptr[position], indptr[position + 1])
            indices[part], data[part] = change
        return sp.csr_array((data, indices, indptr), (len(rows), width))

    def replace(self, rows: np.ndarray, matrix: Any) -> None:
        for row, start, stop in zip(rows.tolist(), matrix.indptr, matrix.indptr[1:], strict=False):
            self._changes[row] = matrix.indices[start:stop].copy(), matrix.data[start:stop].copy()

    def to_state(self, shape: tuple[int, int]) -> dict[str, Any]:
        matrix = self.take(np.arange(shape[0]), shape[1])
        state = {"starts": matrix.indptr.astype(np.int64), "codes": matrix.indices.astype(np.int32)}
        return state if matrix.dtype == bool else state | {"values": matrix.data}

    @classmethod
    def from_state(cls, state: dict[str, Any], shape: tuple[int, int], dtype: type) -> "Lists":
        starts = stored_array(state, "starts", np.int64, (shape[0] + 1,))
        codes = stored_array(state, "codes", np.int32, (None,))
        require(starts[-1] == len(codes), "a list is cut short")
        values = np.ones(len(codes), np.float32)
        if dtype is not bool:
            values = stored_array(state, "values", np.float64, codes.shape)
        return cls(canonical_csr(sp.csr_array((values, codes, starts), shape)).astype(dtype))
