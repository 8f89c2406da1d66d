"""Reduces the less common types of a cell to the few that the encoder knows."""

from typing import Any

import numpy as np

from .._data.values import LISTS, as_builtin


def plain_value(value: Any, column: str, in_list: bool) -> str | bytes | int | float | list | None:
    if not isinstance(value, np.timedelta64):  # which passes for an integer
        plain = as_builtin(value)
        if plain is None or type(plain) in (str, bytes, int, float):
            return plain
    if isinstance(value, LISTS) and not in_list:
        return list(value)
    raise TypeError(
        f"Column {column!r} holds a {type(value).__name__}{' inside a list' if in_list else ''}. "
        "Each argument must be a string, a number, a bool, a missing value or a flat list of "
        "these. Flatten nested values, and turn times into columns such as the hour or weekday."
    )
