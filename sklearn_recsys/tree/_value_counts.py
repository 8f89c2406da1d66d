"""The distinct values of columns, with their weights: all that bins are placed from."""

from typing import Any, NamedTuple

import numpy as np

MOST_ENTRIES = 2**22
FEWEST_PER_COLUMN = 512


class ValueCounts(NamedTuple):
    """Ordered by column and then by value, with NaN last. A sparse matrix's zeros are left out."""

    columns: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def of_entries(
        cls, columns: np.ndarray, values: np.ndarray, weights: np.ndarray
    ) -> "ValueCounts":
        order = np.argsort(values)
        keys = columns.astype(np.min_scalar_type(columns.max(initial=0)))  # short keys sort faster
        order = order[np.argsort(keys[order], kind="stable")]
        counts = cls(columns, values.astype(np.float64, copy=False), weights).take(order)
        return counts._joined(_rises(counts.values))

    @classmethod
    def of_column(
        cls, column: int, values: np.ndarray, weights: np.ndarray | None
    ) -> "ValueCounts":
        if weights is not None:
            return cls.of_entries(np.full(len(values), column), values, weights)
        values = np.sort(values)
        starts = np.flatnonzero(_rises(values))
        counts = np.diff(starts, append=len(values)).astype(np.float64)
        return cls(np.full(len(starts), column), values[starts].astype(np.float64), counts)

    @classmethod
    def concatenated(cls, parts: list["ValueCounts"]) -> "ValueCounts":
        empty = cls(np.empty(0, np.int64), np.empty(0), np.empty(0))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def take(self, which: Any) -> "ValueCounts":
        return ValueCounts(self.columns[which], self.values[which], self.weights[which])

    def starts(self) -> np.ndarray:
        """Where each column begins, and where the last one ends."""
        return np.append(np.flatnonzero(_rises(self.columns)), len(self.columns))

    def _joined(self, is_first: np.ndarray) -> "ValueCounts":
        starts = np.flatnonzero(is_first | _rises(self.columns))
        return self.take(starts)._replace(weights=np.add.reduceat(self.weights, starts))

    def thinned(self) -> "ValueCounts":
        """Past a generous size, join neighbouring values of the longest columns."""
        if len(self.values) <= MOST_ENTRIES:
            return self
        starts = self.starts()
        sizes = np.diff(starts)
        steps = -(-sizes // max(MOST_ENTRIES // len(sizes), FEWEST_PER_COLUMN))
        ranks = np.arange(len(self.values)) - starts[:-1].repeat(sizes)
        return self._joined((ranks % steps.repeat(sizes) == 0) | np.isnan(self.values))

    def with_zeros(self, total_weight: float) -> "ValueCounts":
        """Give zero the weight that each column lacks."""
        starts = self.starts()[:-1]
        rests = total_weight - np.add.reduceat(self.weights, starts)
        zeros = ValueCounts(self.columns[starts], np.zeros(len(starts)), rests)
        return merged([self, zeros.take(rests > 1e-12 * total_weight)])


def merged(parts: list[ValueCounts]) -> ValueCounts:
    return ValueCounts.of_entries(*ValueCounts.concatenated(parts)).thinned()


def _rises(values: np.ndarray) -> np.ndarray:
    """Mark the first of each run of equal sorted values. NaNs are equal."""
    marks = np.ones(len(values), bool)
    marks[1:] = values[1:] != values[:-1]
    marks[1:] &= ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
    return marks
