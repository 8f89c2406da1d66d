"""From an input of categories or ids to their codes, as `Vocabulary` finds them."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from .._data.column import Column
from .._data.spelling import spelled_by
from .._data.values import Category, category_of
from .._data.vocabulary import Vocabulary
from ..tree._schema import MISSING, UNSEEN
from ._bits import as_float32
from ._graph import INTEGER, NUMBER, STRING, TEXT_OPSET, Tensor, text
from ._rows import Block

MISSING_INTEGER = -(2**63)
# The texts that `spelled_by` reads.
DIGITS = "-?(0|[1-9][0-9]*)"
WHOLE, FRACTION = rf"{DIGITS}\.0+", rf"{DIGITS}(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+][0-9]+)"
TRUE, FALSE = "[tT][rR][uU][eE]", "[fF][aA][lL][sS][eE]"
TIME = "[0-9]{4}-[0-9]{2}-[0-9]{2}([tT ].*)?"


def can_hold(dtype: np.dtype, category: Category) -> bool:
    """Whether an input of this type has a value that the model would take for the category."""
    if isinstance(category, str):
        return dtype.kind == "O"
    if dtype.kind == "f":
        return isinstance(category, float) or (
            abs(category) < 2**127 and int(dtype.type(category)) == category
        )
    if isinstance(category, float) and not category.is_integer():
        return False
    return dtype.kind == "O" or int(category) in _integers(dtype)


@cache
def _integers(dtype: np.dtype) -> range:
    """Those that the type shares with int64, without the one that marks a missing value."""
    if dtype.kind == "b":
        return range(2)
    return range(max(np.iinfo(dtype).min, MISSING_INTEGER + 1), min(np.iinfo(dtype).max + 1, 2**63))


def as_text(category: Category) -> str:
    return category if isinstance(category, str) else str(int(category))


def holds_text(column: Column) -> bool:
    return column.array is None and any(isinstance(value, str) for value in column.cells.values)


def type_for(categories: list[Any], example: Column | None = None) -> np.dtype:
    """A model has forgotten whether its ids came as digits in strings, but an example can tell."""
    if example is not None and holds_text(example):
        return STRING
    if all(can_hold(INTEGER, category) for category in categories):
        return INTEGER
    return STRING if all(can_hold(STRING, category) for category in categories) else NUMBER


def codes_of(column: Block, categories: Sequence[Any], name: Any) -> Tensor:
    """Each value's position among the categories, or else MISSING or UNSEEN."""
    values, dtype = column.tensor, column.dtype
    for category in categories:
        if not can_hold(dtype, category):
            kind = "string" if dtype.kind == "O" else dtype
            raise ValueError(
                f"Column {name!r} would be a {kind} input, which cannot hold its category "
                f"{category!r}. Give it an input of its own: string for text, int64 for ids or "
                "float64 for fractions. If it mixes those, make it all strings and fit again."
            )
    if dtype.kind == "O":
        return _codes_of_texts(values, categories, name)
    codes = np.arange(MISSING, len(categories))
    if dtype.kind != "f":
        keys = np.array([MISSING_INTEGER, *map(int, categories)])
        return values.cast(np.int64).look_up(keys, codes, UNSEEN)
    exact = values.cast(np.float64)
    values = _is_whole(exact).where(exact, as_float32(values))  # as `category_of` does
    keys = np.array([np.nan, *categories], np.float64)
    order = np.argsort(keys)
    return values.search(keys[order]).rows_of(np.append(UNSEEN, codes[order]))


def _is_whole(numbers: Tensor) -> Tensor:
    return numbers.equals(numbers.apply("Floor"))


def _look_up(texts: Tensor, codes: dict[str, int]) -> Tensor:
    return texts.look_up(np.array(list(codes), object), np.array(list(codes.values())), UNSEEN)


def _codes_of_texts(texts: Tensor, categories: Sequence[Any], name: Any) -> Tensor:
    """A text that is no category falls back on one of the same meaning, such as "7.0" on 7."""
    meanings = {c: spelled_by(c) if isinstance(c, str) else c for c in categories}
    times = [text for text, meaning in meanings.items() if isinstance(meaning, np.datetime64)]
    wholes = _codes_by_digits(categories, meanings.values())
    exact = {"": MISSING} | {as_text(category): code for code, category in enumerate(categories)}
    can_parse = texts.graph.opset >= TEXT_OPSET
    if wholes and can_parse:
        texts = _in_plain_digits(texts, {c: 0 for c in exact if spelled_by(c) is not None}, name)
    codes = _look_up(texts, wholes | exact)
    if times and can_parse:
        is_unsure = codes.equals(UNSEEN) & texts.matches(TIME)
        if len(forms := set(map(_form_of_time, times))) == 1:
            is_unsure &= ~texts.matches(forms.pop())
        codes = codes.unless(is_unsure, f"Column {name!r} holds a time in a new form")
    return codes


def _codes_by_digits(categories: Sequence[Any], meanings: Iterable[Any]) -> dict[str, int]:
    numbers = [m for m in meanings if isinstance(m, int | float) and abs(m) < 1e38]
    rounded: list[Any] = list(map(category_of, numbers))
    wholes = [int(number) for number in rounded if can_hold(STRING, number)]
    codes = Vocabulary(categories).encode(wholes, MISSING, UNSEEN).tolist() if wholes else []
    return dict(zip(map(str, wholes), codes, strict=True))


def _in_plain_digits(texts: Tensor, kept: dict[str, int], name: Any) -> Tensor:
    """Texts such as "7.0" and "true" become "7" and "1", unless they are to be kept."""
    is_spelled = texts.matches(f"{FRACTION}|{TRUE}|{FALSE}")

    def rewrite() -> Tensor:
        others = (is_spelled & _look_up(texts, kept).equals(UNSEEN)).where(texts, text(""))
        is_whole = others.matches(WHOLE)
        fractions = (others.matches(FRACTION) & ~is_whole).where(texts, text("0.5"))
        stems = is_whole.where(texts, text("0"))
        parts = texts.graph.add_with_outputs(2, "StringSplit", stems, delimiter=".")[0]
        plain = is_whole.where(parts.apply("Gather", 0, axis=-1), texts)
        plain = others.matches(rf"{FALSE}|-0\.0+").where(text("0"), plain)
        plain = others.matches(TRUE).where(text("1"), plain)
        message = f"Column {name!r} holds a whole number that is not written in plain digits"
        return plain.unless(_is_whole(as_float32(fractions.cast(np.float64))), message)

    return texts.graph.if_any(is_spelled, rewrite, texts)


def _form_of_time(time: str) -> str:
    """A pattern for texts that differ in the digits before the zone, and so are other times."""
    head = re.match(r".{10}(.[0-9:]*(\.[0-9]{0,6})?)?", time, re.DOTALL)
    assert head
    return "".join(
        "[0-9]" if char.isdigit() and i < head.end() else rf"\x{{{ord(char):x}}}"
        for i, char in enumerate(time)
    )
