"""A large table is hashed in parts, on threads."""

from itertools import pairwise

import numpy as np

from .._core.threads import map_in_threads
from .._data.column import Buffers

CELLS_PER_PART = 2**20  # some milliseconds of work, beside which starting a part costs little

Arrays = tuple[np.ndarray, ...]  # what `Encoder.finish` gives


def parts_of(n_rows: int, n_columns: int) -> list[slice]:
    n_parts = max(1, min(n_rows, n_rows * n_columns // CELLS_PER_PART))
    return [slice(*ends) for ends in pairwise(n_rows * i // n_parts for i in range(n_parts + 1))]


def rows_of(column: Buffers, part: slice) -> Buffers:
    return Buffers(column.values[part], None if column.missing is None else column.missing[part])


def stacked(parts: list[Arrays], n_threads: int) -> Arrays:
    """It empties the list as it copies, so that the result is not in memory twice."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0] + [len(part[0]) for part in parts])
    ends = [part[2][1:] + start for part, start in zip(parts, starts[:-1], strict=True)]
    indptr = np.concatenate([[0], *ends], dtype=np.int32 if starts[-1] < 2**31 else np.int64)
    data, indices, fields = (np.empty(starts[-1], parts[0][i].dtype) for i in (0, 1, 3))

    def move(i: int) -> None:
        place = slice(starts[i], starts[i + 1])
        data[place], indices[place], _, fields[place] = parts[i]
        parts[i] = ()

    map_in_threads(move, range(len(parts)), n_threads)
    return data, indices, indptr, fields
