"""Side and context columns as sparse features: categories, lists of them, and binned numbers."""

from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._core.stored import require, stored_array
from ..._data.column import Column
from ..._data.cuts import quantile_cuts
from ..._data.values import category_of, number_of
from .._ids import Ids

N_BINS = 10


class Field(NamedTuple):
    """One raw column. It has either `categories`, or `cuts` between bins of numbers."""

    name: Any
    categories: Ids | None
    cuts: np.ndarray

    @property
    def width(self) -> int:
        return len(self.cuts) + 1 if self.categories is None else len(self.categories)

    @classmethod
    def learn(cls, name: Any, column: Column, weights: np.ndarray, min_rows: int) -> "Field":
        if _holds_numbers(column, name):
            return cls(name, None, quantile_cuts(_numbers(column, name), weights, N_BINS))
        column.warn_if_amounts("give the column a category dtype")
        entries = column.entries(name)
        found = Ids.among(entries.values)
        codes = found.codes_of(entries.values)[entries.codes]
        common = np.flatnonzero(np.bincount(codes[codes >= 0]) >= min_rows)
        return cls(name, Ids([found.values[code] for code in common]), np.empty(0))

    def encode(self, column: Column, n_rows: int) -> Any:
        """The values of a list share one unit, so that a long list has no more say."""
        if self.categories is None:
            numbers = _numbers(column, self.name)
            rows = np.flatnonzero(~np.isnan(numbers))
            codes = np.searchsorted(self.cuts, numbers[rows])
        else:
            entries = column.entries(self.name)
            codes = self.categories.codes_of(entries.values)[entries.codes]
            if len(codes) and codes[0] < 0:
                self.categories.warn_if_foreign(self.name, entries.values)
            rows, codes = entries.rows[codes >= 0], codes[codes >= 0]
        matrix = sp.csr_array((np.ones(len(rows)), (rows, codes)), (n_rows, self.width))
        lengths = np.diff(matrix.indptr)
        matrix.data = 1 / np.repeat(lengths, lengths)
        return matrix


def _holds_numbers(column: Column, name: Any) -> bool:
    if column.array is not None:
        return True
    entries = column.entries(name)
    return not (column.is_categorical or entries.has_lists) and all(
        isinstance(value, Number) or category_of(value) is None for value in entries.values
    )


def _numbers(column: Column, name: Any) -> np.ndarray:
    if column.array is not None:
        return column.array.astype(np.float64)
    entries = column.entries(name)
    cure = f"Column {name!r} held numbers or only gaps in training, but now holds"
    if entries.has_lists:
        raise ValueError(f"{cure} lists. Give each row one number.")
    try:
        values = [number_of(value) for value in entries.values]
    except ValueError as error:
        raise ValueError(f"{cure} text ({error}). Convert it with pandas.to_numeric.") from error
    numbers = np.full(len(column), np.nan)
    numbers[entries.rows] = np.array(values)[entries.codes]
    return numbers


class Features:
    """The fields of a table, side by side. `parameters` holds a weight and factors for each."""

    def __init__(self, fields: list[Field], parameters: np.ndarray | None = None) -> None:
        self.fields = fields
        self.widths = [field.width for field in fields]
        self.parameters = np.zeros((sum(self.widths), 1)) if parameters is None else parameters

    @classmethod
    def learn(cls, columns: dict[Any, Column], weights: np.ndarray, min_rows: int) -> "Features":
        return cls([Field.learn(*named, weights, min_rows) for named in columns.items()])

    def encode(self, columns: dict[Any, Column], n_rows: int) -> Any:
        """A column that is not given counts as missing values."""
        names = [field.name for field in self.fields]
        if unknown := sorted(columns.keys() - set(names), key=str):
            raise ValueError(
                f"The columns {unknown} were not there in fit, which had {names}. Drop them."
            )
        if not columns:
            return sp.csr_array((n_rows, sum(self.widths)))
        parts = [
            field.encode(columns[field.name], n_rows)
            if field.name in columns
            else sp.csr_array((n_rows, field.width))
            for field in self.fields
        ]
        return sp.csr_array(sp.hstack(parts, format="csr"))

    def to_state(self) -> dict[str, Any]:
        fields = [
            {"name": name, "cuts": cuts.copy()}
            if categories is None
            else {"name": name, "categories": categories.to_state()}
            for name, categories, cuts in self.fields
        ]
        return {"fields": fields, "parameters": self.parameters.copy()}

    @classmethod
    def from_state(cls, state: dict[str, Any], width: int) -> "Features":
        fields = [
            Field(field["name"], None, stored_array(field, "cuts", np.float64, (None,)))
            if "cuts" in field
            else Field(field["name"], Ids.from_state(field["categories"]), np.empty(0))
            for field in state["fields"]
        ]
        require(all((np.diff(field.cuts) > 0).all() for field in fields), "cuts do not rise")
        shape = sum(field.width for field in fields), width
        return cls(fields, stored_array(state, "parameters", np.float64, shape))
