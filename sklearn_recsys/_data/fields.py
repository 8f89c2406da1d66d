"""Which raw column each entry of a hashed matrix came from.

Hashing mixes the columns, and a Pipeline passes nothing but the matrix, so this rides on it. SciPy
drops the attribute from any matrix that it derives.
"""

from typing import Any

import numpy as np


def attach_fields(matrix: Any, names: list[str], entry_fields: np.ndarray) -> None:
    matrix._hashed_fields = names, entry_fields


def attached_fields(matrix: Any) -> tuple[list[str], np.ndarray] | None:
    """The names of the fields, and each entry's position among them."""
    fields = getattr(matrix, "_hashed_fields", None)
    return fields if fields and len(fields[1]) == matrix.nnz else None
