"""From whatever a stream yields to the arguments of `partial_fit`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from .._data.table import is_frame, is_records, split_off

_END = object()


class Batch(NamedTuple):
    number: int  # from 1
    X: Any
    y: np.ndarray
    metadata: dict[str, np.ndarray]


@contextmanager
def naming_batch(number: int) -> Iterator[None]:
    """An error keeps its type, so that the caller's handlers still catch it."""
    try:
        yield
    except Exception as error:
        if error.args == (str(error),):
            error.args = (f"Batch {number}: {error}",)
        else:  # its message is made from other attributes
            error.add_note(f"Batch {number} of the stream raised this.")
        raise


def read_batches(stream: Iterator[Any], places: dict[str, Any]) -> Iterator[Batch]:
    """Those that have rows. `places` has the column or position of the target and the metadata."""
    for number in count(1):
        with naming_batch(number):
            if (item := next(stream, _END)) is _END:
                return
            if isinstance(item, list) and not item:
                continue
            X, parts = _split(item, places)
            # Copies, because a reader may fill the same arrays again while these wait.
            arrays = {role: np.array(part, subok=True) for role, part in parts.items()}
            batch = Batch(number, X, arrays.pop("target"), arrays)
            if len(batch.y) == 0 == (X.shape[0] if hasattr(X, "shape") else len(X)):
                continue
        yield batch


def _split(item: Any, places: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    parts = {}
    if isinstance(item, tuple | list) and not isinstance(next(iter(item), None), Mapping):
        places = {"target": 1} | places
        positions = {role: place for role, place in places.items() if not isinstance(place, str)}
        if sorted([0, *positions.values()]) != list(range(len(item))):
            raise ValueError(
                f"It has {len(item)} parts, but X is expected at 0 and the rest at {positions}. "
                "Yield (X, y), or give each further part's position, such as sample_weight=2."
            )
        item, parts = item[0], {role: item[place] for role, place in positions.items()}
    if names := {role: place for role, place in places.items() if role not in parts}:
        item, columns = split_off(item, list(names.values()))
        parts |= dict(zip(names, columns, strict=True))
    if "target" not in parts:
        if is_frame(item) or is_records(item) or hasattr(item, "schema"):
            raise ValueError('It is a table, so name its column of labels: target="clicked".')
        raise TypeError(f"It is a {type(item).__name__}. Yield frames, or (X, y) pairs.")
    return item, parts
