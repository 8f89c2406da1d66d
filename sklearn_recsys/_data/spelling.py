"""What a text spells: a number, a truth value, a time or a gap. See doc/input.md."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from .._core.warn import warn

# As databases, statistics packages and spreadsheets write a missing number.
_GAPS = {"", "?", "-", "--", ".", "na", "n/a", "nan", "<na>", "nat", "null", "none", "\\n"}
_GAPS |= {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
_TRUTHS = {"false": 0, "true": 1}
_DIGITS = "(0|[1-9][0-9]*)"  # leading zeros mark an id
_SPELLING = re.compile(
    rf"(?P<whole>-?{_DIGITS})\.0+|(?P<fraction>-?{_DIGITS}(\.[0-9]+(e[-+]?[0-9]+)?|e[-+][0-9]+))"
    r"|(?P<truth>true|false)|(?P<time>[0-9]{4}-[0-9]{2}-[0-9]{2}([t ].*)?)",
    re.IGNORECASE | re.ASCII,
)
# Also as people write them: 1,234.50 or 12,5 or $3 or 2.5 kg.
_AMOUNT = re.compile(
    rf"\s*[-+]?[$€£¥]? ?{_DIGITS}(([,\s]\d{{3}})*\.\d+|([.,\s]\d{{3}})*(,\d+)?)([eE][-+]\d+)?"
    r"( ?[%$€£¥]| [a-zA-Z]{1,3})?\s*"
)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
MANY_VALUES = 32  # a few numbers, such as versions, do as well as categories
TIMES = date, np.datetime64


def is_gap(text: str) -> bool:
    """Whether the text stands for a missing value, in a column of numbers or times."""
    return text.strip().lower() in _GAPS


def read_number(text: str) -> float:
    """A cell of a column that is known to hold numbers. Other text raises ValueError."""
    try:
        return float(text)
    except ValueError:
        if is_gap(text):
            return math.nan
        if (truth := _TRUTHS.get(text.strip().lower())) is None:
            raise
        return truth


def seconds_of(time: Any) -> Any:
    """Seconds since 1970, of a time, an array of them or ISO text. Without a zone it is UTC."""
    if isinstance(time, str):
        if is_gap(time):
            return math.nan
        time = datetime.fromisoformat(time.strip())
    if isinstance(time, np.datetime64 | np.ndarray):
        counts: Any = time.astype("M8[us]").astype(np.int64)
        return np.where(np.isnat(time), np.nan, counts / 1e6)[()]
    if not isinstance(time, date):
        raise ValueError(f"{time!r} is no date")
    if not isinstance(time, datetime):
        time = datetime(time.year, time.month, time.day)
    aware = time if time.tzinfo else time.replace(tzinfo=UTC)
    return (aware - _EPOCH) // _MICROSECOND / 1e6


def spelled_by(text: str) -> int | float | np.datetime64 | None:
    """The number or time, if the text is how a program writes one."""
    if text[:1] not in "-0123456789tfTF" or (match := _SPELLING.fullmatch(text)) is None:
        return None
    if match["truth"]:
        return _TRUTHS[text.lower()]
    try:
        if match["time"]:
            return np.datetime64(round(seconds_of(text) * 1e6), "us")
        return int(match["whole"]) if match["whole"] else float(text)
    except ValueError:  # such as a 13th month
        return None


def are_mostly_amounts(cells: Iterable[Any]) -> bool:
    """A quick test on a sample of a column, before `warn_if_amounts` looks at all its values."""
    texts = [cell for cell in cells if isinstance(cell, str) and not is_gap(cell)]
    return 2 * sum(map(bool, map(_AMOUNT.fullmatch, texts))) >= len(texts)


def warn_if_amounts(name: Any, distinct: Iterable[Any], cure: str) -> None:
    """Text is a category, but a reader leaves a whole column as text for one stray cell."""
    values = [value for value in distinct if isinstance(value, str | int) and value != ""]
    amounts: list[str] = []
    gaps: list[str] = []
    words: list[str] = []
    for text in map(str, values):
        (amounts if _AMOUNT.fullmatch(text) else gaps if is_gap(text) else words).append(text)
    if len(amounts) < 2 or len(words) > len(amounts) / 10:
        return
    fraction = next((text for text in amounts if not text.lstrip("-").isdigit()), None)
    if gaps or (fraction and (words or len(amounts) > MANY_VALUES)):
        stray = f", and the cell {(words + gaps)[0]!r}" if gaps or words else ""
        warn(
            f"Column {name!r} holds numbers as text, such as {fraction or amounts[0]!r}{stray}, so "
            f"each value counts as a category. If they are amounts, convert them with "
            f'pandas.to_numeric(errors="coerce"). If they are ids, {cure}.'
        )
