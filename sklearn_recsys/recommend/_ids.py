"""Users' own ids, matched by value, and the code of each."""

from typing import Any
from uuid import UUID

import numpy as np

from .._core.stored import require
from .._core.warn import warn
from .._data.column import Column, Entries
from .._data.values import category_of
from .._data.vocabulary import Vocabulary


def id_entries(column: Column, name: Any) -> Entries:
    entries = column.entries(name)
    if entries.has_lists:
        raise TypeError(f"{name!r} holds a list where an id belongs. Give each id its own row.")
    if (array := column.array) is not None and array.dtype.kind == "f":
        n_bits = np.finfo(array.dtype).nmant + 1
        if (np.abs(array) > np.ldexp(np.longdouble(1), n_bits)).any():
            warn(
                f"{name!r} holds {array.dtype} ids past 2**{n_bits}, which have lost digits and "
                "may have merged. Read them as strings or Int64."
            )
    return entries


def has_id(column: Column, name: Any) -> np.ndarray:
    if column.array is not None:
        return column.array == column.array
    entries, found = id_entries(column, name), np.zeros(len(column), bool)
    is_id = np.array([category_of(value) is not None for value in entries.values])
    found[entries.rows] = is_id[entries.codes]
    return found


def own_form(value: Any) -> Any:
    """What is handed back: "3" stays text, while 3.0 becomes 3."""
    key = category_of(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return bytes(value)
    return value if isinstance(value, UUID) else float(value) if type(key) is float else key


class Ids:
    """Codes count from 0. -1 stands for an id that is missing or unknown."""

    def __init__(self, values: list[Any]) -> None:
        self.values: list[Any] = []
        self._vocabulary = Vocabulary()
        self._array: np.ndarray | None = None
        self.extend(values)

    @classmethod
    def among(cls, values: list[Any]) -> "Ids":
        return cls(cls([]).unknown_among(values))

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, new: list[Any]) -> None:
        self._vocabulary.add(map(category_of, new))
        self.values += new
        self._array = None

    def unknown_among(self, values: list[Any]) -> list[Any]:
        return [own_form(value) for value in self._vocabulary.new_among(values).values()]

    def learn(self, column: Column, name: Any) -> np.ndarray:
        """Add the new ids of a column that has no gaps, and return its codes."""
        entries = id_entries(column, name)
        self.extend(self.unknown_among(entries.values))
        return self.codes_of(entries.values).astype(np.int32)[entries.codes]

    def codes_of(self, values: list[Any]) -> np.ndarray:
        return self._vocabulary.encode(list(values), missing=-1, unknown=-1).astype(np.int64)

    def encode(self, column: Column, name: Any, trained_as: Any = None) -> np.ndarray:
        """`trained_as` names the ids' column of X, for a warning if none could be known."""
        entries = id_entries(column, name)
        codes = np.full(len(column), -1, np.int64)
        found = self.codes_of(entries.values)
        codes[entries.rows] = found[entries.codes]
        if trained_as is not None and len(found) and found[0] < 0:
            self.warn_if_foreign(trained_as, entries.values)
        return codes

    def warn_if_foreign(self, name: Any, values: list[Any]) -> None:
        self._vocabulary.warn_if_foreign(name, values)

    def array(self) -> np.ndarray:
        if self._array is None:
            are_small = all(type(value) is int and abs(value) < 2**63 for value in self.values)
            self._array = np.array(self.values, np.int64 if are_small else object)
            self._array.flags.writeable = False
        return self._array

    def to_state(self) -> dict[str, Any]:
        if (array := self.array()).dtype != object:
            return {"ids": array.copy(), "uuids": []}
        return {
            "ids": [str(value) if isinstance(value, UUID) else value for value in self.values],
            "uuids": [code for code, value in enumerate(self.values) if isinstance(value, UUID)],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Ids":
        values = state["ids"].tolist() if isinstance(state["ids"], np.ndarray) else [*state["ids"]]
        require(set(map(type, values)) <= {int, float, str, bytes}, "an id is of the wrong type")
        for code in state["uuids"]:
            require(0 <= code < len(values), "a UUID is out of range")
            values[code] = UUID(values[code])
        ids = cls(values)
        known = ids._vocabulary
        require(len(known) == len(ids) and None not in known, "ids repeat or are missing")
        return ids
