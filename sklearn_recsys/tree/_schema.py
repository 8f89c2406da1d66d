"""Which columns are categories or times, and the code of each category."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.stored import require
from .._data.column import Column, Kind, unsupported
from .._data.encoded import ColumnTable
from .._data.spelling import TIMES, is_gap, seconds_of
from .._data.table import Table, read_table
from .._data.values import Category, Vocabulary, as_builtin, key_of

KINDS: tuple[Kind, ...] = "number", "text", "category", "time", "object"
MISSING, UNSEEN = -1, -2  # as codes
_USUAL = {str, int, float, bool, type(None)}
_NO_NUMBERS = str, np.timedelta64


def read_for_trees(X: Any, names: Sequence[str] | None) -> Any:
    table = read_table(X, names)
    return table.require(KINDS) if isinstance(table, Table) else table


def numbers_of(column: Column) -> np.ndarray:
    try:
        if column.kind == "time":
            raise ValueError(f"its dtype is {column.dtype}")
        return column.numbers()
    except ValueError as error:
        raise ValueError(
            f"Column {column.name!r} held numbers or only gaps in training, but now holds text or "
            f"times ({error}). Convert it with pandas.to_numeric, or list it in "
            "categorical_features."
        ) from error


def seconds_in(column: Column) -> np.ndarray:
    try:
        return column.seconds()
    except ValueError as error:
        raise ValueError(
            f"Column {column.name!r} is read as times, but holds something else ({error}). "
            "Pass dates, timestamps or text such as 2024-03-01, or use pandas.to_datetime."
        ) from error


def kind_for_trees(column: Column) -> Kind:
    """A column is read as "number", "time" or "category". Objects are judged by their cells."""
    if column.is_categorical:
        return "category"
    if column.kind == "time":
        return "time"
    if column.array is not None:
        return "number"
    values = [value for value in column.factorize()[0] if key_of(value) is not None]
    words = [as_builtin(v) for v in values if not isinstance(v, Real | Decimal | np.bool_)]
    if any(isinstance(word, TIMES) for word in words):
        return "time"
    if others := [word for word in words if not isinstance(word, str | bytes)]:
        raise unsupported(column.name, f"holds a {type(others[0]).__name__}")
    if not (words and any(isinstance(key_of(value), float) for value in values)):
        return "category" if words else "number"
    if strays := [word for word in words if not (isinstance(word, str) and is_gap(word))]:
        raise ValueError(
            f"Column {column.name!r} mixes fractions with text such as {strays[0]!r}. Clean it "
            "with pandas.to_numeric, or list it in categorical_features."
        )
    return "number"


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
    """`categories` lists the values of each categorical column, by the column's position.

    `times` holds the positions of the dates and timestamps, which become seconds since 1970.
    """

    def __init__(self, categories: dict[int, list[Category]], times: Iterable[int] = ()) -> None:
        self.categories = categories
        self.times = tuple(sorted(times))
        self._vocabularies = {j: Vocabulary(values) for j, values in categories.items()}

    @classmethod
    def empty_for(cls, table: Any, declared: Iterable[int]) -> "Schema":
        positions, times = set(declared), []
        for j, column in enumerate(table.columns if isinstance(table, Table) else ()):
            if j in positions:
                continue
            if (kind := kind_for_trees(column)) == "category":
                column.warn_if_amounts("list the column in categorical_features")
                positions.add(j)
            elif kind == "time":
                times.append(j)
        return cls({j: [] for j in sorted(positions)}, times)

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
        return Schema({j: [*known, *new[j]] for j, known in self.categories.items()}, self.times)

    def encode(self, table: Any) -> Any:
        """Categories become codes, negative for missing and unseen ones, and the rest numbers."""
        if not (self.categories or self.times or isinstance(table, Table)):
            return table
        table = _by_columns(table)
        columns = [self._encode_column(j, column) for j, column in enumerate(table.columns)]
        return ColumnTable(columns, table.names, table.shape)

    def encode_row(self, values: list[Any]) -> np.ndarray | None:
        """As `encode`, without an array for each column. None leaves anything unusual to that."""
        encoded: list[Any] = []
        if self.times:
            values = values.copy()
            for j in self.times:
                try:
                    values[j] = None if key_of(values[j]) is None else seconds_of(values[j])
                except ValueError:
                    return None
        for j, value in enumerate(values):
            known = self._vocabularies.get(j)
            if not (type(value) in _USUAL or isinstance(value, np.floating | np.signedinteger)):
                return None
            if known is not None:
                if (code := MISSING if value is None else known.codes.get(value)) is None:
                    code = known.look_up(value, MISSING, UNSEEN)
                    if code == UNSEEN and known.is_foreign(value):
                        return None
                encoded.append(code)
            elif isinstance(value, _NO_NUMBERS):
                return None
            else:
                encoded.append(math.nan if value is None else value)
        return np.array([encoded], np.float64)

    def _encode_column(self, j: int, column: Column) -> np.ndarray:
        if j not in self._vocabularies:
            return seconds_in(column) if j in self.times else numbers_of(column)
        values, codes = column.factorize()
        found = self._vocabularies[j].encode(values, MISSING, UNSEEN)
        if max(found, default=0) < 0:
            self._vocabularies[j].warn_if_foreign(column.name, values)
        return np.array([*found, MISSING], np.int32)[codes]

    def to_state(self) -> list[list[Any]]:
        entries: list[list[Any]] = [[j, values] for j, values in self.categories.items()]
        return entries + [[j, "time"] for j in self.times]

    @classmethod
    def from_state(cls, state: list[list[Any]], n_columns: int) -> "Schema":
        categories = {int(j): list(values) for j, values in state if values != "time"}
        times = [int(j) for j, values in state if values == "time"]
        require(all(0 <= j < n_columns for j in categories), "a categorical column is out of range")
        require(all(0 <= j < n_columns for j in times), "a column of times is out of range")
        return cls(categories, times)
