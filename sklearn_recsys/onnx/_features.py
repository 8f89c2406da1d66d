"""From raw columns to what trees split on: numbers, codes of categories and target encodings."""

from functools import cache
from typing import Any

import numpy as np

from .._data.values import Category
from ..boosting._encoding.tables import EncodingTable, TargetEncoding
from ..tree._schema import MISSING, UNSEEN, Schema
from ._graph import Tensor
from ._rows import Block, DenseRows

MISSING_INTEGER = -(2**63)
MAX_KEY = 2**63 - 1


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


def _codes(column: Block, categories: list[Any], name: Any) -> Tensor:
    values, dtype, _ = column
    for category in categories:
        if not can_hold(dtype, category):
            kind = "string" if dtype.kind == "O" else dtype
            raise ValueError(
                f"Column {name!r} would be a {kind} input, which cannot hold its category "
                f"{category!r}. Give it an input of its own: string for text, int64 for ids or "
                "float64 for fractions. If it mixes those, make it all strings and fit again."
            )
    codes = np.arange(MISSING, len(categories))
    if dtype.kind == "O":
        return values.look_up(np.array(["", *map(as_text, categories)], object), codes, UNSEEN)
    if dtype.kind != "f":
        keys = np.array([MISSING_INTEGER, *map(int, categories)])
        return values.cast(np.int64).look_up(keys, codes, UNSEEN)
    exact, rounded = values.cast(np.float64), values.cast(np.float32).cast(np.float64)
    values = exact.equals(exact.apply("Floor")).where(exact, rounded)  # as `category_of` does
    keys = np.array([np.nan, *categories], np.float64)
    order = np.argsort(keys)
    return values.search(keys[order]).rows_of(np.append(UNSEEN, codes[order]))


class Features:
    """Columns are numbered as the trees number them: those of X, and then the target encodings."""

    def __init__(self, rows: DenseRows, schema: Schema, encoding: TargetEncoding) -> None:
        self._rows = rows
        self._categories = schema.categories
        self._tables = encoding.tables
        self._codes: dict[int, Tensor] = {}

    def matrix(self, columns: np.ndarray) -> tuple[Tensor, list[int]]:
        """The columns as float64, and the order in which they lie."""
        start = len(self._rows.names)
        coded = [j for j in columns.tolist() if j in self._categories]
        plain = np.setdiff1d(columns[columns < start], coded)
        parts = [self._rows.matrix(plain)] if len(plain) else []
        parts += [self._codes_of(j).cast(np.float64) for j in coded]
        derived = columns[columns >= start]
        for table in self._tables:
            stop = start + table.quantized.shape[1]
            if len(used := derived[(start <= derived) & (derived < stop)] - start):
                quantized = np.pad(table.quantized[:, used], ((1, 0), (0, 0)))
                parts.append(
                    self._place_in(table).reshape([-1]).rows_of(quantized).cast(np.float64)
                )
            start = stop
        return self._rows.graph.side_by_side(parts), [*plain.tolist(), *coded, *derived.tolist()]

    def _codes_of(self, j: int) -> Tensor:
        if j not in self._codes:
            self._codes[j] = _codes(self._rows.column(j), self._categories[j], self._rows.names[j])
        return self._codes[j]

    def _digits(self, j: int, values: np.ndarray) -> tuple[Tensor, np.ndarray, int]:
        """A column's values as numbers below a base: the rows', the table's, and the base."""
        if j in self._categories:
            base = len(self._categories[j]) - UNSEEN
            return self._codes_of(j) - UNSEEN, values.astype(np.int64) - UNSEEN, base
        distinct, places = np.unique(values, return_inverse=True)
        return self._rows.matrix(np.array([j])).search(distinct), places + 1, len(distinct) + 1

    def _place_in(self, table: EncodingTable) -> Tensor:
        """The place of each row's combination in a table, counted from 1, or else 0."""
        (key, keys, size), *others = map(self._digits, table.columns, table.values.T)
        for digit, digits, base in others:
            if size * base > MAX_KEY:  # number the combinations so far afresh
                distinct, places = np.unique(keys, return_inverse=True)
                key, keys, size = key.place_among(distinct), places + 1, len(distinct) + 1
            key, keys, size = key * base + digit, keys * base + digits, size * base
        return key.place_among(keys)
