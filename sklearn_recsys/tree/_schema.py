"""Which columns are categories, and the code of each category."""

import math
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import scipy.sparse as sp

from .._core.stored import require
from .._data.encoded import ColumnTable
from .._data.frames import unsupported
from .._data.values import Category, category_of, factorize, key_of
from ._table import Labels, by_columns

MISSING, UNSEEN = -1, -2  # as codes
_USUAL = {str, int, float, bool, type(None)}


def _code_of(value: Any, known: dict[Any, int]) -> int:
    category = category_of(value)
    return MISSING if category is None else known.get(category, UNSEEN)


def _as_list(values: Any) -> list[Any]:
    return values if isinstance(values, list) else values.tolist()


def _factorized(column: Any, name: Any) -> tuple[list[Any], np.ndarray]:
    """Some values, and for each row the position of its value among them, or -1."""
    if not isinstance(column, Labels):
        values, codes = np.unique(column, return_inverse=True)
        return values.tolist(), codes
    if column.codes is None:
        return factorize(_as_list(column.values), name)
    if len(column.values) > len(column.codes):  # a few rows of a large category dtype
        codes = np.where(column.codes < 0, -1, np.arange(len(column.codes)))
        return _as_list(np.take(column.values, np.maximum(column.codes, 0))), codes
    return _as_list(column.values), column.codes


def _numbers(column: Any, name: Any) -> np.ndarray:
    if not isinstance(column, Labels):
        return column
    values, codes = _factorized(column, name)
    try:
        numbers = [np.nan if (key := key_of(v)) is None else float(key) for v in values]
    except ValueError as error:
        raise ValueError(
            f"Column {name!r} held numbers or only gaps in training, but now holds text "
            f"({error}). Convert it with pandas.to_numeric, or list it in categorical_features."
        ) from error
    return np.array([*numbers, np.nan])[codes]


def _holds_categories(column: Any, name: Any) -> bool:
    if not isinstance(column, Labels):
        return False
    if column.is_declared:
        return True
    values = [value for value in _factorized(column, name)[0] if key_of(value) is not None]
    words = [value for value in values if not isinstance(value, Real | Decimal | np.bool_)]
    if strangers := [word for word in words if not isinstance(word, str | bytes | UUID)]:
        raise unsupported(name, f"holds a {type(strangers[0]).__name__}")
    if words and any(isinstance(key_of(value), float) for value in values):
        raise ValueError(
            f"Column {name!r} mixes fractions with text such as {words[0]!r}. Clean it with "
            "pandas.to_numeric, or list it in categorical_features."
        )
    return bool(words)


class Schema:
    """`categories` lists the values of each categorical column, by the column's position."""

    def __init__(self, categories: dict[int, list[Category]]) -> None:
        self.categories = categories
        self._codes = {
            j: {value: code for code, value in enumerate(values)}
            for j, values in categories.items()
        }

    @classmethod
    def empty_for(cls, table: Any, declared: Iterable[int]) -> "Schema":
        positions = set(declared)
        if isinstance(table, ColumnTable):
            pairs = enumerate(zip(table.columns, table.names, strict=True))
            positions.update(
                j for j, pair in pairs if j not in positions and _holds_categories(*pair)
            )
        return cls({j: [] for j in sorted(positions)})

    @property
    def sizes(self) -> dict[int, int]:
        return {j: len(values) for j, values in self.categories.items()}

    def _by_columns(self, table: Any) -> ColumnTable:
        if sp.issparse(table):
            raise ValueError(
                "A sparse matrix cannot have categorical columns. Pass a frame or a dense array."
            )
        return table if isinstance(table, ColumnTable) else by_columns(table)

    def extended(self, table: Any) -> "Schema":
        """With the table's new categories added in sorted order, so row order does not matter."""
        categories = {}
        for j, known in self.categories.items():
            table = self._by_columns(table)
            values, codes = _factorized(table.columns[j], table.names[j])
            occurring = np.flatnonzero(np.bincount(codes[codes >= 0]))
            found: set[Any] = {category_of(values[i]) for i in occurring.tolist()}
            found -= {None, *known}
            texts = {value for value in found if type(value) is str}
            categories[j] = known + sorted(found - texts) + sorted(texts)
        return Schema(categories)

    def encode(self, table: Any) -> Any:
        """Categories become codes, negative for missing and unseen ones, and the rest numbers."""
        if not (self.categories or isinstance(table, ColumnTable)):
            return table
        table = self._by_columns(table)
        columns = [
            self._encode_column(j, column, name) if j in self._codes else _numbers(column, name)
            for j, (column, name) in enumerate(zip(table.columns, table.names, strict=True))
        ]
        return table._replace(columns=columns)

    def encode_row(self, values: list[Any]) -> np.ndarray | None:
        """As `encode`, without an array for each column. None leaves anything unusual to that."""
        encoded: list[Any] = []
        for j, value in enumerate(values):
            known: dict[Any, int] | None = self._codes.get(j)
            if not (type(value) in _USUAL or isinstance(value, np.floating | np.signedinteger)):
                return None
            if known is not None:
                encoded.append(known[value] if value in known else _code_of(value, known))
            elif isinstance(value, str | np.timedelta64):
                return None
            else:
                encoded.append(math.nan if value is None else value)
        return np.array([encoded], np.float64)

    def _encode_column(self, j: int, column: Any, name: Any) -> np.ndarray:
        known: dict[Any, int] = self._codes[j]
        values, codes = _factorized(column, name)
        found = [known[v] if v in known else _code_of(v, known) for v in values]
        return np.array([*found, MISSING], np.int32)[codes]

    def to_state(self) -> list[list[Any]]:
        return [[j, values] for j, values in self.categories.items()]

    @classmethod
    def from_state(cls, state: list[list[Any]], n_columns: int) -> "Schema":
        categories = {int(j): list(values) for j, values in state}
        require(all(0 <= j < n_columns for j in categories), "a categorical column is out of range")
        return cls(categories)
