"""What a FieldHasher remembers of the columns that `fit` saw.

It stores these keys:

    names, required  the columns that `fit` saw, and those that no row lacked
    forms            1 for a column that held only numbers, and 2 for one that held only words
    n_bins, cuts     the edges of each column's quantile bins
    amounts          the columns that give their bin alone
"""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.stored import require, stored_array
from .._data.column import SAMPLE_SIZE, Column
from .._data.cuts import quantile_cuts
from .._data.table import Table, read_columns
from .._data.values import key_of, number_of
from ._encoder import Field, Form, Kind

ROWS_FOR_A_WEIGHT = 20
MAX_UNEVENNESS = 0.2


class Profile(NamedTuple):
    """Columns go by their names as text, which is what the hash sees."""

    names: frozenset[str]
    required: frozenset[str]  # those that no row lacked
    forms: dict[str, int]  # of the columns that held only numbers, or only words
    n_bins: int | None
    cuts: dict[str, np.ndarray]
    amounts: frozenset[str]  # the columns with cuts that hold no ids

    @classmethod
    def of_names(cls, names: Sequence[str]) -> Self:
        return cls(frozenset(names), frozenset(names), {}, None, {}, frozenset())

    @classmethod
    def of_table(cls, table: Table) -> Self:
        forms = {str(column.name): _form_of(column) for column in table.columns}
        known = {name: int(form) for name, form in forms.items() if form}
        return cls.of_names(list(forms))._replace(forms=known)

    @classmethod
    def of_records(cls, records: Sequence[Mapping[Any, Any]]) -> Self:
        sample = records[:: 1 + len(records) // SAMPLE_SIZE]
        profile = cls.of_table(read_columns(sample))
        required = profile.names.intersection(*(map(str, record) for record in sample))
        return profile._replace(required=required)

    def with_bins(self, table: Table, declared: dict[str, Field], n_bins: int) -> Self:
        cuts, amounts = {}, set()
        for column in table.columns:
            name = str(column.name)
            kind = declared[name].kind if name in declared else Kind.AUTO
            if kind == Kind.BINNED or (kind == Kind.AUTO and _holds_numbers(column)):
                numbers = _finite_numbers(column)
                if len(found := quantile_cuts(numbers, None, n_bins)):
                    cuts[name] = found
                    if _are_amounts(numbers):
                        amounts.add(name)
        return self._replace(n_bins=int(n_bins), cuts=cuts, amounts=frozenset(amounts))

    def to_state(self) -> dict[str, Any]:
        sets = {key: sorted(getattr(self, key)) for key in ("names", "required", "amounts")}
        return self._asdict() | sets

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        cuts = {key: stored_array(state["cuts"], key, np.float64, (None,)) for key in state["cuts"]}
        require(all((np.diff(c) > 0).all() for c in cuts.values()), "cuts do not rise")
        names, required, amounts = (frozenset(state[k]) for k in ("names", "required", "amounts"))
        forms = {name: int(Form(form)) for name, form in dict(state["forms"]).items()}
        return cls(names, required, forms, state["n_bins"], cuts, amounts)


def _form_of(column: Column) -> Form | None:
    if column.kind == "number":
        return Form.NUMBER if any(key_of(cell) is not None for cell in column.sample()) else None
    cells = column.sample()
    if all(type(cell) is str for cell in cells):
        cells = list(set(cells))
    keys = [(cell, key) for cell in cells if (key := key_of(cell)) is not None]
    if keys and all(isinstance(cell, Number | np.bool_) for cell, _ in keys):
        return Form.NUMBER
    if keys and all(isinstance(cell, str) and type(key) is str for cell, key in keys):
        return Form.WORD
    return None


def _holds_numbers(column: Column) -> bool:
    if column.kind != "object":
        return column.kind == "number"
    cells = column.cells.values
    return all(isinstance(cell, Number | np.bool_) or key_of(cell) is None for cell in cells)


def _are_amounts(numbers: np.ndarray) -> bool:
    """Ids, whether counted or hashed, spread evenly over their range, while counts thin out.

    Where values repeat often, a weight for each costs little, so they keep the benefit of doubt.
    """
    values = np.unique(numbers)
    if (values != np.floor(values)).any():
        return True
    places = (values / 2 - values[0] / 2) / (values[-1] / 2 - values[0] / 2)
    unevenness = np.abs(places - np.linspace(0, 1, len(values))).max()
    return len(numbers) < ROWS_FOR_A_WEIGHT * len(values) and unevenness > MAX_UNEVENNESS


def _finite_numbers(column: Column) -> np.ndarray:
    if (numbers := column.array) is None:
        entries = column.entries(column.name)
        try:
            numbers = np.array([number_of(value) for value in entries.values])[entries.codes]
        except ValueError as error:
            raise ValueError(
                f"Column {column.name!r} is declared to hold numbers, but holds text ({error}). "
                "Clean it, or take the column out of binned_features."
            ) from error
    return numbers[np.isfinite(numbers)].astype(np.float64)
