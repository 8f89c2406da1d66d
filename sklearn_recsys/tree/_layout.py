"""The bins that all workers share: those that `bin_table` would find on the same rows."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._data.encoded import ColumnTable
from .._data.sparse import as_floats
from ._binning import hold_entries, lay_out_dense
from ._bins import FEATURE, Bins
from ._cuts import assign_bins, bins_of_entries, bounds_of_counts

MOST_ENTRIES = 2**22
FEWEST_PER_COLUMN = 512


class ValueCounts(NamedTuple):
    """The distinct values of columns, with their weights: all that bins are placed from.

    They are ordered by column and then by value, with NaN last. Sparse zeros are left out.
    """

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


@dataclass(frozen=True)
class Layout:
    """`features` are those that can split."""

    features: np.ndarray
    bounds: np.ndarray
    is_sparse: bool

    def bin(self, X: Any, rows: np.ndarray) -> Any:
        """Bin the rows in a mask."""
        return self._bin_sparse(X[rows]) if self.is_sparse else self._bin_dense(X, rows)

    def _bin_dense(self, X: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_rows, n_wide = np.count_nonzero(rows), np.count_nonzero(self.features["offset"] < 0)
        narrow = np.empty((len(self.features) - n_wide, n_rows), np.uint8)
        wide = np.empty((n_wide, n_rows), np.uint32)
        columns = _columns_of(X)
        for feature in self.features:
            values, n_values = columns[feature["column"]], feature["n_values"]
            bins = (wide if feature["offset"] < 0 else narrow)[feature["slot"]]
            if feature["is_categorical"]:
                bins[:] = np.where(values[rows] < 0, n_values, values[rows])
                has_missing = (bins == n_values).any()
            else:
                bounds = self.bounds[feature["first_bound"] :][:n_values]
                has_missing = assign_bins(as_floats(values), rows.view(np.uint8), bounds, bins)
            _require_room(feature["has_missing"] or not has_missing)
        return narrow, wide

    def _bin_sparse(self, X: Any) -> Any:
        """A matrix with a column per feature, which stores the bins."""
        columns, values = X.indices[: X.nnz], X.data[: X.nnz]
        is_kept = np.isin(columns, self.features["column"])
        slots = np.searchsorted(self.features["column"], columns[is_kept])
        first_bounds = self.features["first_bound"][slots]
        n_values = self.features["n_values"][slots]
        bins = bins_of_entries(values[is_kept].astype(float), first_bounds, n_values, self.bounds)
        _require_room((bins < n_values + self.features["has_missing"][slots]).all())
        starts = np.append(0, np.cumsum(is_kept))[X.indptr]
        return sp.csr_array((bins, slots, starts), (X.shape[0], len(self.features)))

    def hold(self, parts: list[Any], n_rows: int) -> Bins:
        """Join what `bin` gave."""
        if self.is_sparse:
            X = sp.vstack(parts, "csr").tocsc()
            starts, rows = X.indptr.astype(np.int64), X.indices.astype(np.int32)
            return hold_entries(self.features, self.bounds, starts, rows, X.data, n_rows, False)
        bins = Bins(n_rows, self.features, self.bounds, False)
        bins.hold_dense(*map(np.hstack, zip(*parts, strict=True)))
        return bins


def _require_room(holds: Any) -> None:
    """A kernel would write past the end of a histogram."""
    if not holds:
        raise ValueError("X changed between two readings. Persist it, or seed what generates it.")


def _columns_of(X: Any) -> Any:
    return X.columns if isinstance(X, ColumnTable) else X.T


def count_values(
    X: Any,
    rows: np.ndarray,
    weights: np.ndarray | None,
    categorical: Container[int],
    settled: np.ndarray,
    n_groups: int,
) -> list[Any]:
    """`ValueCounts` for each group of the columns that are not settled, and the rows' weight."""
    total_weight = len(rows) if weights is None else weights.sum()
    if sp.issparse(X):
        X = X[rows].tocoo()
        weights = np.ones(X.nnz) if weights is None else weights[X.row]
        is_kept = (X.data != 0) & ~np.isin(X.col, settled)
        entries = ValueCounts(X.col, X.data, weights).take(is_kept)
        counts = ValueCounts.of_entries(*entries)
        groups = [counts.take(counts.columns % n_groups == group) for group in range(n_groups)]
        return [*groups, total_weight]
    by_group: list[list[ValueCounts]] = [[] for _ in range(n_groups)]
    for j in np.setdiff1d(np.arange(X.shape[1]), settled).tolist():
        values = _columns_of(X)[j][rows]
        if j in categorical:  # only its missing values are unknown
            values = np.where(values < 0, np.float32("nan"), np.float32(0))
        by_group[j % n_groups].append(ValueCounts.of_column(j, as_floats(values), weights))
    return [*map(ValueCounts.concatenated, by_group), total_weight]


def cut(
    counts: ValueCounts, max_bins: int, total_weight: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The counted features and their bounds. `total_weight` is given for a sparse matrix."""
    if total_weight is not None:
        counts = counts.with_zeros(total_weight)
    starts, is_missing = counts.starts(), np.isnan(counts.values)
    features = np.zeros(len(starts) - 1, FEATURE)
    features["column"] = counts.columns[starts[:-1]]
    features["has_missing"] = is_missing[starts[1:] - 1]
    starts[1:] -= np.cumsum(features["has_missing"])
    _, values, weights = counts.take(~is_missing)
    bounds, features["n_values"] = bounds_of_counts(values, weights, starts, max_bins)
    return features, bounds


def finished_layout(
    features: np.ndarray, bounds: np.ndarray, n_categories: Mapping[int, int], is_sparse: bool
) -> Layout:
    features["first_bound"] = np.cumsum(features["n_values"]) - features["n_values"]
    features = features[np.argsort(features["column"])]
    for column, size in n_categories.items():
        features["n_values"][column], features["is_categorical"][column] = size, True
    if not is_sparse:
        return Layout(lay_out_dense(features), bounds, False)
    features = features[features["n_values"] + features["has_missing"] > 1]
    first_bounds, n_values = features["first_bound"].copy(), features["n_values"].copy()
    features["zero_bin"] = bins_of_entries(np.zeros(len(features)), first_bounds, n_values, bounds)
    return Layout(features, bounds, True)
