"""Users' own ids, matched by value, and the code of each."""

import warnings
from typing import Any
from uuid import UUID

import numpy as np

from .._core.stored import require
from .._data.values import category_of
from ._tables import Cells, cells_of, length


def id_cells(column: Any, name: Any) -> Cells:
    cells = cells_of(column, name)
    if cells.has_lists:
        raise TypeError(f"{name!r} holds a list where an id belongs. Give each id its own row.")
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        n_bits = np.finfo(column.dtype).nmant + 1
        if (np.abs(column) > np.ldexp(np.longdouble(1), n_bits)).any():
            warnings.warn(
                f"{name!r} holds {column.dtype} ids past 2**{n_bits}, which have lost digits and "
                "may have merged. Read them as strings or Int64.",
                stacklevel=2,
            )
    return cells


def has_id(column: Any, name: Any) -> np.ndarray:
    if isinstance(column, np.ndarray):
        return column == column
    cells, found = id_cells(column, name), np.zeros(length(column), bool)
    found[cells.rows] = np.array([category_of(v) is not None for v in cells.values])[cells.codes]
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
        self._codes: dict[Any, int] = {}
        self._array: np.ndarray | None = None
        self.extend(values)

    @classmethod
    def among(cls, values: list[Any]) -> "Ids":
        return cls(cls([]).unknown_among(values))

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, new: list[Any]) -> None:
        self._codes.update((category_of(value), code) for code, value in enumerate(new, len(self)))
        self.values += new
        self._array = None

    def unknown_among(self, values: list[Any]) -> list[Any]:
        """Numbers and then text, sorted, so that the order of the rows does not matter."""
        found: dict[Any, Any] = {}
        for value in values:
            if (key := category_of(value)) is not None and key not in self._codes:
                found.setdefault(key, own_form(value))
        return [found[key] for key in sorted(found, key=lambda key: (isinstance(key, str), key))]

    def codes_of(self, values: list[Any]) -> np.ndarray:
        known = self._codes
        codes = [known[v] if v in known else known.get(category_of(v), -1) for v in values]
        return np.array(codes, np.int64)

    def encode(self, column: Any, name: Any) -> np.ndarray:
        cells = id_cells(column, name)
        codes = np.full(length(column), -1, np.int64)
        codes[cells.rows] = self.codes_of(cells.values)[cells.codes]
        return codes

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
        require(len(ids._codes) == len(ids) and None not in ids._codes, "ids repeat or are missing")
        return ids
