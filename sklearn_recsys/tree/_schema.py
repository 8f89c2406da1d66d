"""Which columns are categories or times, and the code of each category."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from .._core.stored import require
from .._core.threads import count_threads, map_in_threads
from .._data.column import Column, Kind, unsupported
from .._data.encoded import ColumnTable
from .._data.spelling import TIMES, is_gap
from .._data.table import Table, read_table
from .._data.values import Category, as_builtin, key_of
from .._data.vocabulary import Vocabulary
from ._records import encode_records

T = TypeVar("T")

KINDS: tuple[Kind, ...] = "number", "text", "category", "time", "object"
MISSING, UNSEEN = -1, -2  # as codes
MIN_ROWS_FOR_THREADS = 20_000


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
    distinct = column.factorize()[0]
    values = [v for v in distinct if type(v) is not str and key_of(v) is not None]
    words = [as_builtin(v) for v in values if not isinstance(v, Real | Decimal | np.bool_)]
    if any(isinstance(word, TIMES) for word in words):
        return "time"
    if others := [word for word in words if not isinstance(word, str | bytes)]:
        raise unsupported(column.name, f"holds a {type(others[0]).__name__}")
    words += [v for v in distinct if type(v) is str and v]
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


def _map_columns(
    function: Callable[[int], T], positions: Iterable[int], table: Table, n_jobs: int | None
) -> list[T]:
    n_threads = count_threads(n_jobs) if table.n_rows >= MIN_ROWS_FOR_THREADS else 1
    return map_in_threads(function, list(positions), n_threads)


class Schema:
    """`categories` lists the values of each categorical column, by the column's position.

    `times` holds the positions of the dates and timestamps, which become seconds since 1970.
    """

    def __init__(self, categories: Mapping[int, Any], times: Iterable[int] = ()) -> None:
        """A column's categories may come as a `Vocabulary`."""
        self._vocabularies = {
            j: values if isinstance(values, Vocabulary) else Vocabulary(values).packed()
            for j, values in categories.items()
        }
        self.categories: dict[int, Sequence[Category]] = {
            j: vocabulary.categories for j, vocabulary in self._vocabularies.items()
        }
        self.times = tuple(sorted(times))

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

    def extended(self, table: Any, n_jobs: int | None = 1) -> "Schema":
        """With the table's new categories added."""
        if not self.categories:
            return self
        table = _by_columns(table)

        def extend(j: int) -> Vocabulary:
            categories = self._vocabularies[j].including(table.columns[j].occurring())
            return Vocabulary(categories).packed()

        vocabularies = _map_columns(extend, self.categories, table, n_jobs)
        return Schema(dict(zip(self.categories, vocabularies, strict=True)), self.times)

    def including(self, values: Mapping[int, Iterable[Any]]) -> "Schema":
        """With the new ones among each categorical column's `values` added, in sorted order."""
        vocabularies = self._vocabularies.items()
        return Schema({j: known.including(values[j]) for j, known in vocabularies}, self.times)

    def encode(self, table: Any, n_jobs: int | None = 1) -> Any:
        """Categories become codes, negative for missing and unseen ones, and the rest numbers."""
        if not (self.categories or self.times or isinstance(table, Table)):
            return table
        table = _by_columns(table)
        columns = _map_columns(
            lambda j: self._encode_column(j, table.columns[j]), range(table.shape[1]), table, n_jobs
        )
        for j, vocabulary in self._vocabularies.items():
            if columns[j].max() < 0:
                vocabulary.warn_if_foreign(table.columns[j].name, table.columns[j].factorize()[0])
        return ColumnTable(columns, table.names, table.shape)

    def encode_records(self, records: Sequence[Any], names: list[str]) -> np.ndarray | None:
        """As `encode`, but straight from dicts. None leaves anything unusual to that."""
        return encode_records(records, names, self._vocabularies, self.times, MISSING, UNSEEN)

    def _encode_column(self, j: int, column: Column) -> np.ndarray:
        if (vocabulary := self._vocabularies.get(j)) is None:
            return seconds_in(column) if j in self.times else numbers_of(column)
        values, codes = column.coded()
        found = np.append(vocabulary.encode(values, MISSING, UNSEEN), MISSING)
        return found.astype(np.int16 if len(vocabulary) < 2**15 else np.int32).take(codes)

    def to_state(self) -> list[list[Any]]:
        entries: list[list[Any]] = [[j, list(values)] for j, values in self.categories.items()]
        return entries + [[j, "time"] for j in self.times]

    @classmethod
    def from_state(cls, state: list[list[Any]], n_columns: int) -> "Schema":
        categories = {int(j): list(values) for j, values in state if values != "time"}
        times = [int(j) for j, values in state if values == "time"]
        require(all(0 <= j < n_columns for j in categories), "a categorical column is out of range")
        require(all(0 <= j < n_columns for j in times), "a column of times is out of range")
        return cls(categories, times)
