"""From raw columns to what trees split on: numbers, codes of categories and target encodings."""

from collections.abc import Sequence

import numpy as np

from ..boosting._encoding.tables import EncodingTable
from ..tree._schema import UNSEEN, Schema
from ._categories import codes_of
from ._graph import Tensor
from ._rows import DenseRows, Rows

MAX_KEY = 2**63 - 1


class Features:
    """Columns are numbered as the trees number them: those of X, and then the target encodings."""

    def __init__(self, rows: Rows, schema: Schema) -> None:
        self._rows = rows
        self._categories = schema.categories
        self._codes: dict[int, Tensor] = {}

    def matrix(
        self, columns: np.ndarray, tables: Sequence[EncodingTable] = ()
    ) -> tuple[Tensor, list[int]]:
        """The columns as float64, and the order in which they lie."""
        start = self._rows.width
        coded = [j for j in columns.tolist() if j in self._categories]
        plain = np.setdiff1d(columns[columns < start], coded)
        parts = [self._rows.matrix(plain)] if len(plain) else []
        parts += [self._codes_of(j).cast(np.float64) for j in coded]
        derived = columns[columns >= start]
        for table in tables:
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
            assert isinstance(self._rows, DenseRows)
            self._codes[j] = codes_of(
                self._rows.column(j), self._categories[j], self._rows.names[j]
            )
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
