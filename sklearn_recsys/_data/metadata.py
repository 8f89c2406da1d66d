"""Checks of what a caller says about the rows: their groups, times, offsets and positions."""

from typing import Any

import numpy as np

from .dataset import Dataset
from .values import number_values

LARGEST_OFFSET = 1e100
LAST_POSITION = 10**6


def check_metadata(data: Dataset, n_outputs: int) -> Dataset:
    n_rows = len(data.y)
    if data.groups is not None:
        data = data.replace(groups=check_groups(data.groups, n_rows))
    if data.time is not None:
        data = data.replace(time=check_time(data.time, n_rows))
    if data.offset is not None:
        data = data.replace(offset=check_offset(data.offset, n_rows, n_outputs))
    return data


def _vector(values: Any, n_rows: int, name: str) -> Any:
    if np.shape(values) != (n_rows,):
        raise ValueError(f"{name} has shape {np.shape(values)}; pass one per row: ({n_rows},).")
    return values


def check_groups(groups: Any, n_rows: int) -> np.ndarray:
    numbers = number_values(_vector(groups, n_rows, "groups"), "groups")
    if numbers.min() < 0:
        raise ValueError("groups has a missing value. Give each such row a group of its own.")
    return numbers


def check_time(time: Any, n_rows: int) -> np.ndarray:
    """Numbers as they are, and dates as microseconds."""
    values = read_time(time, n_rows)
    return values.view(np.int64) if values.dtype.kind in "mM" else values


def read_time(time: Any, n_rows: int) -> np.ndarray:
    """Numbers, or else NumPy's dates or durations, in microseconds."""
    has_zone = getattr(getattr(time, "dtype", None), "tz", None)  # or pandas would give objects
    values = np.asarray(_vector(time, n_rows, "time"), "datetime64[us]" if has_zone else None)
    if values.dtype.kind not in "biufmM":
        values = _parsed_time(values)
    if (values != values).any():
        raise ValueError("time has a missing value. Give every row a time, or drop it.")
    return values.astype(values.dtype.kind + "8[us]") if values.dtype.kind in "mM" else values


def _parsed_time(values: np.ndarray) -> np.ndarray:
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        pass
    try:
        if getattr(values[0], "tzinfo", None):
            return np.array([round(value.timestamp() * 1e6) for value in values], "datetime64[us]")
        return values.astype("datetime64[us]")
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"time must hold numbers, dates or ISO 8601 text, with none missing ({error}). "
            "Convert it with pandas.to_datetime."
        ) from error


def check_offset(offset: Any, n_rows: int, n_outputs: int) -> np.ndarray:
    """A single number stands for all rows."""
    try:
        values = np.asarray(offset, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"offset must hold numbers, with none missing. {error}") from error
    if n_outputs == 1 and values.shape in ((), (n_rows,)):
        values = np.broadcast_to(values, n_rows)[:, None]
    if values.shape != (n_rows, n_outputs):
        wanted = f"row: ({n_rows},)" if n_outputs == 1 else f"row and class: {n_rows, n_outputs}"
        raise ValueError(f"offset has shape {values.shape}; pass one raw score per {wanted}.")
    if not np.abs(values).max() <= LARGEST_OFFSET:
        raise ValueError(
            "offset holds NaN, infinity or a huge value. Drop the rows without exposure, or clip "
            "probabilities before taking their logit."
        )
    return np.array(values, order="C")


def check_position(position: Any, n_rows: int) -> np.ndarray:
    values = np.asarray(_vector(position, n_rows, "position"))
    is_whole = values.dtype.kind in "iuf" and (values == np.floor(values)).all()
    if not (is_whole and 0 <= values.min() <= values.max() <= LAST_POSITION):
        raise ValueError(
            f"position must hold whole numbers from 0 to {LAST_POSITION:,}: the place at which "
            "each row was shown."
        )
    return values.astype(np.intp)
