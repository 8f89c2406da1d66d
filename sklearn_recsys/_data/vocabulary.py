"""The categories of a column, and the code that any form of a value finds."""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from .._core.warn import warn
from .code_table import CodeTable, categories_among
from .packed_list import PackedList
from .spelling import spelled_by
from .values import Category, category_of

MIN_SIZE_TO_PACK = 1_000
_FORMS = {int: "numbers", float: "numbers", str: "words", tuple: "dates"}


def _meaning(category: Category) -> Any:
    """The number or time that a category spells, or else the category itself."""
    if type(category) is not str or (spelled := spelled_by(category)) is None:
        return category
    if isinstance(spelled, np.datetime64):
        return ("time", spelled.astype(np.int64).item())
    return category_of(spelled) if abs(spelled) < 1e38 else category


def _form(category: Category) -> str:
    return _FORMS[type(_meaning(category))]


def _by_meaning(categories: Sequence[Category], first_code: int) -> dict[Any, int]:
    """Of several texts that spell one value, the first has it."""
    coded = reversed(list(enumerate(categories, first_code)))
    return {meaning: code for code, text in coded if (meaning := _meaning(text)) is not text}


class Vocabulary(CodeTable):
    """A code for each of some categories, counted from 0. Any form of a value finds its code.

    Training keeps "7.0" and 7 apart, as it does "1.1" and "1.10". A value that it did not see
    falls back on a category of the same meaning.
    """

    def __init__(self, categories: Sequence[Any] = ()) -> None:
        """Many integers may come as an `array`, which takes a fifth of a list's memory."""
        self.categories: Any = categories if isinstance(categories, array) else list(categories)
        self._append(self.categories)
        self._by_meaning: dict[Any, int] | None = None  # of the texts; made when first needed
        self._has_form: dict[str, bool] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.categories,)

    def packed(self) -> Self:
        """For one that gets no more categories. Its table holds their hashes, and not them."""
        if type(self.categories) is list and len(self.categories) >= MIN_SIZE_TO_PACK:
            self.categories = PackedList(self.categories)
        return self

    def add(self, categories: Iterable[Any]) -> None:
        """The categories are new ones, in the form that `category_of` gives."""
        new = list(categories)
        self._append(new)
        self._has_form = {}
        if self._by_meaning is not None:
            self._by_meaning = _by_meaning(new, len(self.categories)) | self._by_meaning
        self.categories.extend(new)

    def including(self, values: Iterable[Any]) -> Sequence[Category]:
        """The categories, followed by those that have no code among a list or an array of int64."""
        if not isinstance(values, np.ndarray):
            return [*self.categories, *self.new_among(values)] if self else categories_among(values)
        if self or len(values) < MIN_SIZE_TO_PACK:
            return self.including(values.tolist())
        integers = np.sort(values)
        return array("q", integers[np.append(True, integers[1:] != integers[:-1])].tobytes())

    def new_among(self, values: Iterable[Any]) -> dict[Category, Any]:
        """The categories that have no code, each with the first value that spells it."""
        found = self._absent_among(values)
        absent = categories_among(found)
        codes = self.encode(absent, -1, -1).tolist()
        return {c: found[c] for c, code in zip(absent, codes, strict=True) if code < 0}

    def _fall_back(self, category: Category, unknown: int) -> int:
        meaning = _meaning(category)
        is_settled = meaning is category or meaning in self or type(meaning) is float
        if type(category) is str and is_settled:
            return self.get(meaning, unknown)
        if self._by_meaning is None:
            self._by_meaning = _by_meaning(self.categories, 0)
        return self._by_meaning.get(meaning, unknown)

    def is_foreign(self, value: Any) -> bool:
        """Whether the value is a number, a word or a date, and no category is."""
        if (category := category_of(value)) is None or not self:
            return False
        form = _form(category)
        if (is_known := self._has_form.get(form)) is None:
            is_known = self._has_form[form] = form in map(_form, self.categories)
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
            known = self.categories[0]
            warn(
                f"Column {name!r} held {_form(known)} such as {known!r} in training, but now holds "
                f"{example!r}, so all its values count as unseen. Write them as in training."
            )
