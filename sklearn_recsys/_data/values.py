"""Raw values are matched by what they say, whatever their type: 3, 3.0 and "3" are one."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np
from narwhals.dependencies import get_pandas

from .spelling import read_number

Category = str | int | float
LISTS = list, tuple, set, frozenset, np.ndarray  # a cell of several values
_INTEGER = re.compile("0|-?[1-9][0-9]{0,19}")


def as_builtin(value: Any) -> Any:
    """Text, numbers and missing values as str, bytes, int, float or None. The rest is unchanged."""
    if isinstance(value, str):
        return str.__str__(value)  # the text itself, whatever a subclass prints
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    if isinstance(value, bytes):
        return bytes(value)
    if isinstance(value, UUID):
        return str(value)
    pandas = get_pandas()
    if pandas and isinstance(value, pandas.Interval):
        return str(value)
    if isinstance(value, np.datetime64) and np.isnat(value):
        return None
    return None if pandas and (value is pandas.NA or value is pandas.NaT) else value


def plain_value(value: Any, column: str, in_list: bool) -> str | bytes | int | float | list | None:
    """Reduce a cell of a less common type to one of the few that the hasher knows."""
    if not isinstance(value, np.timedelta64):  # which passes for an integer
        plain = as_builtin(value)
        if plain is None or type(plain) in (str, bytes, int, float):
            return plain
    if isinstance(value, LISTS) and not in_list:
        return list(value)
    raise TypeError(
        f"Column {column!r} holds a {type(value).__name__}{' inside a list' if in_list else ''}. "
        "Each argument must be a string, a number, a bool, a missing value or a flat list of "
        "these. FieldHasher takes dicts as weighted_features, and the hour and weekday of "
        "time_features. Flatten other nested values."
    )


def key_of(value: Any) -> Category | None:
    """One form for all the ways to write a value, and None for a missing one."""
    if type(value) not in (int, str, float):
        value = as_builtin(value)
    if value is None or type(value) is int:
        return value
    if type(value) is float:
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    text = value.decode(errors="backslashreplace") if type(value) is bytes else str(value)
    return int(text) if _INTEGER.fullmatch(text) else text or None


def category_of(value: Any) -> Category | None:
    """The key that a model keeps. Fractions are rounded, so that float32 and float64 agree."""
    key = key_of(value)
    return float(np.float32(key)) if isinstance(key, float) else key


def number_of(value: Any) -> float:
    """NaN for a missing value. Text that spells no number raises ValueError."""
    key = key_of(value)
    return math.nan if key is None else read_number(key) if type(key) is str else float(key)


def factorize(cells: Sequence[Any], name: Any) -> tuple[list[Any], np.ndarray]:
    """The distinct cells in their order of arrival, and the position of each cell among them."""
    try:
        positions = {value: i for i, value in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds a list or dict, but each argument must be a string or a "
            "number. Give each item a column of its own."
        ) from error
    return list(positions), np.fromiter(map(positions.__getitem__, cells), np.intp, len(cells))


def as_array(values: Any) -> np.ndarray:
    """A list becomes objects, since NumPy would turn the numbers beside a string into text."""
    return np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)


def number_values(values: Any, name: str) -> np.ndarray:
    """Number the distinct values of a vector from 0, and give -1 to the missing ones."""
    array = as_array(values)
    if array.dtype.kind in "biuf":
        return np.where(array == array, np.unique(array, return_inverse=True)[1], -1)
    distinct, codes = factorize(array.tolist(), name)
    numbers: dict[Any, int] = {None: -1}
    found = [numbers.setdefault(key_of(value), len(numbers) - 1) for value in distinct]
    return np.array(found, np.intp)[codes]
