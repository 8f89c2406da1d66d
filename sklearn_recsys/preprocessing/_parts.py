"""A large table is hashed in parts, on threads, and straight into the arrays of the result."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from .._core.arrow import TextStream
from .._core.threads import count_threads, map_in_threads
from .._data.column import Buffers
from ._encoder import Encoder, Field, Kind, Layout, new_room, shortened

CELLS_PER_THREAD = 2**17  # at least; about two milliseconds of work
CELLS_PER_PART = 2**21  # at most, so that Ctrl-C has no long part to wait for

Arrays = tuple[np.ndarray, ...]  # what `Encoder.finish` gives


def threads_for(n_rows: int, n_columns: int) -> int:
    most = min(n_rows, n_rows * n_columns // CELLS_PER_THREAD)
    return min(count_threads(None), most) if most > 1 else 1


def usual_row_size(
    fields: list[Field], columns: list[Buffers], crosses: list[tuple[Field, ...]]
) -> int:
    """An undeclared number may give two features, and so does a time."""
    sizes = {
        field.name: 1
        + (field.kind == Kind.AUTO and not isinstance(column.values, TextStream))
        + (field.layout == Layout.TIME)
        for field, column in zip(fields, columns, strict=True)
    }
    n_crossed = sum(math.prod(sizes[field.name] for field in cross) for cross in crosses)
    return sum(sizes.values()) + n_crossed


def encode_in_parts(
    encode: Callable[[slice, list[Buffers], Arrays], Encoder],
    columns: list[Buffers],
    n_rows: int,
    row_size: int,
    n_threads: int,
) -> tuple[list[Encoder], Arrays]:
    """Each part gets room for rows of this size. Afterwards the gaps are closed."""
    n_parts = n_threads * math.ceil(n_rows * len(columns) / (n_threads * CELLS_PER_PART))
    parts = [slice(*ends) for ends in pairwise(n_rows * i // n_parts for i in range(n_parts + 1))]
    row_size = min(row_size, 2 * len(columns) + 64)  # crosses may be far emptier than they could
    room = new_room(n_rows * row_size + n_parts)

    def encode_part(i: int) -> Encoder:
        part = parts[i]
        own = [Buffers(v[part], None if gaps is None else gaps[part]) for v, gaps in columns]
        place = slice(part.start * row_size + i, part.stop * row_size + i + 1)  # never empty
        return encode(part, own, tuple(array[place] for array in room))

    encoders = map_in_threads(encode_part, range(n_parts), n_threads)
    return encoders, _stacked([encoder.finish() for encoder in encoders], room)


def _stacked(parts: list[Arrays], room: Arrays) -> Arrays:
    starts = np.cumsum([0] + [len(part[0]) for part in parts])
    ends = [part[2][1:] + start for part, start in zip(parts, starts[:-1], strict=True)]
    indptr = np.concatenate([[0], *ends], dtype=np.int32 if starts[-1] < 2**31 else np.int64)
    if any(part[0].base is None for part in parts):  # it has outgrown its room
        room = new_room(starts[-1])
    data, indices, fields = room
    for start, stop in pairwise(starts):
        data[start:stop], indices[start:stop], _, fields[start:stop] = parts.pop(0)
    data, indices, fields = (shortened(array, starts[-1]) for array in room)
    return data, indices, indptr, fields
