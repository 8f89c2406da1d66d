"""Raw values are matched by what they say, whatever their type: 3, 3.0 and "3" are one."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import count
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np
from narwhals.dependencies import get_pandas

from .._core.warn import warn
from .spelling import read_number, spelled_by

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


def _meaning(category: Category) -> Any:
    """The number or time that a category spells, or else the category itself."""
    if type(category) is not str or (spelled := spelled_by(category)) is None:
        return category
    if isinstance(spelled, np.datetime64):
        return ("time", spelled.astype(np.int64).item())
    return category_of(spelled) if abs(spelled) < 1e38 else category


_FORMS = {int: "numbers", float: "numbers", str: "words", tuple: "dates"}


def _form(category: Category) -> str:
    return _FORMS[type(_meaning(category))]


class Vocabulary:
    """A code for each of some categories, counted from 0. Any form of a value finds its code.

    Training keeps "7.0" and 7 apart, as it does "1.1" and "1.10". A value that it did not see
    falls back on a category of the same meaning.
    """

    def __init__(self, categories: Iterable[Any] = ()) -> None:
        self.codes: dict[Any, int] = {}
        self._by_meaning: dict[Any, int] | None = None  # of the texts; made when first needed
        self._has_form: dict[str, bool] = {}
        self.add(categories)

    def add(self, categories: Iterable[Any]) -> None:
        """The categories are new ones, in the form that `category_of` gives."""
        new = dict(zip(categories, count(len(self.codes)), strict=False))
        self.codes.update(new)
        self._has_form = {}
        if self._by_meaning is not None:
            self._by_meaning = _by_meaning(new) | self._by_meaning

    def new_among(self, values: Iterable[Any]) -> dict[Category, Any]:
        """The categories that have no code, each with the first value that spells it.

        Numbers come before text, and each are sorted, so the order of the rows does not matter.
        """
        found: dict[Any, Any] = {}
        for value in values:
            if (category := category_of(value)) is not None and category not in self.codes:
                found.setdefault(category, value)
        if self.codes:
            found = {c: value for c, value in found.items() if self._fall_back(c, -1) < 0}
        numbers = sorted(category for category in found if type(category) is not str)
        texts = sorted(category for category in found if type(category) is str)
        return {category: found[category] for category in numbers + texts}

    def look_up(self, value: Any, missing: int, unknown: int) -> int:
        category = category_of(value)
        if category is None:
            return missing
        code = self.codes.get(category)
        return self._fall_back(category, unknown) if code is None else code

    def _fall_back(self, category: Category, unknown: int) -> int:
        meaning = _meaning(category)
        is_settled = meaning is category or meaning in self.codes or type(meaning) is float
        if type(category) is str and is_settled:
            return self.codes.get(meaning, unknown)
        if self._by_meaning is None:
            self._by_meaning = _by_meaning(self.codes)
        return self._by_meaning.get(meaning, unknown)

    def is_foreign(self, value: Any) -> bool:
        """Whether the value is a number, a word or a date, and no category is."""
        if (category := category_of(value)) is None or not self.codes:
            return False
        form = _form(category)
        if (is_known := self._has_form.get(form)) is None:
            is_known = self._has_form[form] = form in map(_form, self.codes.copy())
        return not is_known

    def warn_if_foreign(self, name: Any, values: Iterable[Any]) -> None:
        """New ids are usual, but a column in which none could be known is a mistake."""
        example = None
        for value in values:
            if category_of(value) is not None:
                if not self.is_foreign(value):
                    return
                example = value
        if example is not None:
            known = next(iter(self.codes))
            warn(
                f"Column {name!r} held {_form(known)} such as {known!r} in training, but now holds "
                f"{example!r}, so all its values count as unseen. Write them as in training."
            )

    def encode(self, values: Iterable[Any], missing: int, unknown: int) -> list[int]:
        known = self.codes  # most values are their own category, and so need no `look_up`
        return [known[v] if v in known else self.look_up(v, missing, unknown) for v in values]


def _by_meaning(codes: dict[Any, int]) -> dict[Any, int]:
    """Of several texts that spell one value, the first has it."""
    texts = reversed([item for item in list(codes.items()) if type(item[0]) is str])
    return {meaning: code for text, code in texts if (meaning := _meaning(text)) is not text}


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
