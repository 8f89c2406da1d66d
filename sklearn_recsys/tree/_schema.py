"""Which columns are categories, and the code of each category."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import scipy.sparse as sp

from .._core.stored import require
from .._data.column import Column, Kind, unsupported
from .._data.encoded import ColumnTable
from .._data.table import Table, read_table
from .._data.values import Category, Vocabulary, key_of

KINDS: tuple[Kind, ...] = "number", "text", "category", "object"
MISSING, UNSEEN = -1, -2  # as codes
_USUAL = {str, int, float, bool, type(None)}


def read_for_trees(X: Any, names: Sequence[str] | None) -> Any:
    table = read_table(X, names)
    return table.require(KINDS) if isinstance(table, Table) else table


def numbers_of(column: Column) -> np.ndarray:
    try:
        return column.numbers()
    except ValueError as error:
        raise ValueError(
            f"Column {column.name!r} held numbers or only gaps in training, but now holds text "
            f"({error}). Convert it with pandas.to_numeric, or list it in categorical_features."
        ) from error


def _holds_categories(column: Column) -> bool:
    if column.is_categorical:
        return True
    if column.array is not None:
        return False
    values = [value for value in column.factorize()[0] if key_of(value) is not None]
    words = [value for value in values if not isinstance(value, Real | Decimal | np.bool_)]
    if others := [word for word in words if not isinstance(word, str | bytes | UUID)]:
        raise unsupported(column.name, f"holds a {type(others[0]).__name__}")
    if words and any(isinstance(key_of(value), float) for value in values):
        raise ValueError(
            f"Column {column.name!r} mixes fractions with text such as {words[0]!r}. Clean it with "
            "pandas.to_numeric, or list it in categorical_features."
        )
    return bool(words)


def _by_columns(table: Any) -> Table:
    if sp.issparse(table):
        raise ValueError(
            "A sparse matrix cannot have categorical columns. Pass a frame or a dense array."
        )
    return table if isinstance(table, Table) else Table.of_array(table)


def _occurring(column: Column) -> list[Any]:
    values, codes = column.factorize()
    return [values[i] for i in np.flatnonzero(np.bincount(codes[codes >= 0])).tolist()]


class Schema:
    """`categories` lists the values of each categorical column, by the column's position."""

    def __init__(self, categories: dict[int, list[Category]]) -> None:
        self.categories = categories
        self._vocabularies = {j: Vocabulary(values) for j, values in categories.items()}

    @classmethod
    def empty_for(cls, table: Any, declared: Iterable[int]) -> "Schema":
        positions = set(declared)
        for j, column in enumerate(table.columns if isinstance(table, Table) else ()):
            if j not in positions and _holds_categories(column):
                positions.add(j)
        return cls({j: [] for j in sorted(positions)})

    @property
    def sizes(self) -> dict[int, int]:
        return {j: len(values) for j, values in self.categories.items()}

    def extended(self, table: Any) -> "Schema":
        """With the table's new categories added."""
        columns = _by_columns(table).columns if self.categories else []
        return self.including({j: _occurring(columns[j]) for j in self.categories})

    def including(self, values: Mapping[int, Iterable[Any]]) -> "Schema":
        """With the new ones among each categorical column's `values` added, in sorted order."""
        new = {j: known.new_among(values[j]) for j, known in self._vocabularies.items()}
        return Schema({j: [*known, *new[j]] for j, known in self.categories.items()})

    def encode(self, table: Any) -> Any:
        """Categories become codes, negative for missing and unseen ones, and the rest numbers."""
        if not (self.categories or isinstance(table, Table)):
            return table
        table = _by_columns(table)
        columns = [self._encode_column(j, column) for j, column in enumerate(table.columns)]
        return ColumnTable(columns, table.names, table.shape)

    def encode_row(self, values: list[Any]) -> np.ndarray | None:
        """As `encode`, without an array for each column. None leaves anything unusual to that."""
        encoded: list[Any] = []
        for j, value in enumerate(values):
            known = self._vocabularies.get(j)
            if not (type(value) in _USUAL or isinstance(value, np.floating | np.signedinteger)):
                return None
            if known is not None:
                code = known.codes.get(value)
                encoded.append(known.look_up(value, MISSING, UNSEEN) if code is None else code)
            elif isinstance(value, str | np.timedelta64):
                return None
            else:
                encoded.append(math.nan if value is None else value)
        return np.array([encoded], np.float64)

    def _encode_column(self, j: int, column: Column) -> np.ndarray:
        if j not in self._vocabularies:
            return numbers_of(column)
        values, codes = column.factorize()
        found = self._vocabularies[j].encode(values, MISSING, UNSEEN)
        return np.array([*found, MISSING], np.int32)[codes]

    def to_state(self) -> list[list[Any]]:
        return [[j, values] for j, values in self.categories.items()]

    @classmethod
    def from_state(cls, state: list[list[Any]], n_columns: int) -> "Schema":
        categories = {int(j): list(values) for j, values in state}
        require(all(0 <= j < n_columns for j in categories), "a categorical column is out of range")
        return cls(categories)
