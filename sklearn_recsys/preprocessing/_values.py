"""Reduces the less common types of a cell to the few that the encoder knows."""

from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np
from narwhals.dependencies import get_pandas


def plain_value(value: Any, column: str, in_list: bool) -> str | bytes | int | float | list | None:
    pandas = get_pandas()
    if pandas is not None and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, str):
        return str.__str__(value)  # the text itself, whatever a subclass prints
    if isinstance(value, bytes):
        return bytes(value)
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Integral | np.bool_) and not isinstance(value, np.timedelta64):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return int(value)
    if isinstance(value, Real | Decimal) and not isinstance(value, np.timedelta64):
        return float(value)
    if isinstance(value, list | tuple | set | frozenset | np.ndarray) and not in_list:
        return list(value)
    raise TypeError(
        f"Column {column!r} holds a {type(value).__name__}{' inside a list' if in_list else ''}. "
        "Each argument must be a string, a number, a bool, a missing value or a flat list of "
        "these. Flatten nested values, and turn times into columns such as the hour or weekday."
    )
