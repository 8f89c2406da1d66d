"""The raw column that each entry of a sparse matrix came from.

Hashing mixes the columns, and a Pipeline passes nothing but the matrix, so this rides on it.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp


class FieldMatrix(sp.csr_matrix):
    """A CSR matrix whose copies and selections of rows keep the fields of their entries."""

    def copy(self) -> Any:
        return self._pass_on(super().copy())

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return self._pass_on(super().astype(*args, **kwargs))

    def __getitem__(self, key: Any) -> Any:
        part, fields = super().__getitem__(key), attached_fields(self)
        rows, *columns = key if isinstance(key, tuple) else (key,)
        is_whole = all(c is ... or (isinstance(c, slice) and c == slice(None)) for c in columns)
        if fields and is_whole and sp.issparse(part):
            names, entries = fields
            if isinstance(rows, slice) and rows.step is None:
                start = self.indptr[rows.indices(self.shape[0])[0]]
                attach_fields(part, names, entries[start : start + part.nnz])
            else:
                twin = sp.csr_matrix((entries, self.indices, self.indptr), self.shape)
                attach_fields(part, names, twin[key].data)
        return part

    def _pass_on(self, twin: Any) -> Any:
        if fields := attached_fields(self):
            attach_fields(twin, *fields)
        return twin


def attach_fields(matrix: Any, names: list[str], entry_fields: np.ndarray) -> None:
    """A csr_matrix becomes a `FieldMatrix` in place, since SciPy's constructor is slow."""
    if type(matrix) is sp.csr_matrix:
        matrix.__class__ = FieldMatrix
    matrix._hashed_fields = names, entry_fields


def attached_fields(matrix: Any) -> tuple[list[str], np.ndarray] | None:
    """The names of the fields, and each entry's position among them."""
    fields = getattr(matrix, "_hashed_fields", None)
    return fields if fields and len(fields[1]) == matrix.nnz else None
