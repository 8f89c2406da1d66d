"""The bins that all workers share: those that `bin_table` would find on the same rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed, delayed
from distributed import Client

from .._data.encoded import ColumnTable
from ..tree._binning import as_floats, hold_entries, lay_out_dense, sample_of
from ..tree._bins import FEATURE, Bins
from ..tree._cuts import assign_bins, bins_of_entries, bounds_of_tallies
from ._census import Share
from ._partitions import Batch, Partitions, reduced, shared
from ._tally import Tally, merged

CELLS_PER_GROUP = 2**21  # of the sample; a task places the bins of one group of columns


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


def _tally(
    batch: Batch,
    reader: Any,
    share: Share,
    sample: np.ndarray | None,
    settled: np.ndarray,
    n_groups: int,
) -> list[Any]:
    """A tally for each group of the columns that are not settled, and then the rows' weight."""
    data = batch.checked_by(reader)
    rows = np.flatnonzero(share.divide(data)[0])[slice(None) if sample is None else sample]
    X, _, weights = data.targets_of(rows)
    total_weight = len(rows) if weights is None else weights.sum()
    if sp.issparse(X):
        X = X[rows].tocoo()
        weights = np.ones(X.nnz) if weights is None else weights[X.row]
        entries = Tally(X.col, X.data, weights).take((X.data != 0) & ~np.isin(X.col, settled))
        tally = Tally.of_entries(*entries)
        groups = [tally.take(tally.columns % n_groups == group) for group in range(n_groups)]
        return [*groups, total_weight]
    by_group: list[list[Tally]] = [[] for _ in range(n_groups)]
    for j in np.setdiff1d(np.arange(X.shape[1]), settled).tolist():
        values = _columns_of(X)[j][rows]
        if j in reader._model.schema.categories:  # only its gaps are unknown
            values = np.where(values < 0, np.float32("nan"), np.float32(0))
        by_group[j % n_groups].append(Tally.of_column(j, as_floats(values), weights))
    return [*map(Tally.concatenated, by_group), total_weight]


def _cut(tally: Tally, max_bins: int, total_weight: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The features of a tally, and their bounds. `total_weight` is given for a sparse matrix."""
    if total_weight is not None:
        tally = tally.with_zeros(total_weight)
    starts, is_missing = tally.starts(), np.isnan(tally.values)
    features = np.zeros(len(starts) - 1, FEATURE)
    features["column"] = tally.columns[starts[:-1]]
    features["has_missing"] = is_missing[starts[1:] - 1]
    starts[1:] -= np.cumsum(features["has_missing"])
    _, values, weights = tally.take(~is_missing)
    bounds, features["n_values"] = bounds_of_tallies(values, weights, starts, max_bins)
    return features, bounds


@dataclass(frozen=True)
class Surveyor:
    """`n_per_row` counts the values that a row stores."""

    client: Client
    partitions: Partitions
    reader: Delayed
    max_bins: int
    n_columns: int
    n_categories: dict[int, int]
    is_sparse: bool
    n_per_row: float

    def layout(self, shares: list[Share]) -> Layout:
        ends = np.cumsum([share.n_training for share in shares])
        features, bounds = np.zeros(0, FEATURE), np.empty(0)
        if (sample := sample_of(int(ends[-1]))) is not None:
            parts = np.split(sample, np.searchsorted(sample, ends[:-1]))
            samples = [part - start for part, start in zip(parts, [0, *ends[:-1]], strict=True)]
            features, bounds = self._place(shares, samples, features["column"], len(sample))
            # With few distinct values, the sample may have missed rare ones. It may miss gaps too.
            is_settled = features["n_values"] == self.max_bins
            features, bounds = features[is_settled], bounds[is_settled.repeat(features["n_values"])]
            features["has_missing"] = True
        if len(features) < self.n_columns:
            n_rows = int(ends[-1]) if sample is None else len(sample)
            more = self._place(shares, [None] * len(shares), features["column"], n_rows)
            features, bounds = np.append(features, more[0]), np.append(bounds, more[1])
        return self._finished(features, bounds)

    def _place(
        self, shares: list[Share], samples: list[Any], settled: np.ndarray, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        n_groups = math.ceil(max(n_rows * self.n_per_row, 1) / CELLS_PER_GROUP)
        task, known = self.partitions.task, shared(settled)
        tallies: list[Any] = [
            task(index, _tally, self.reader, share, sample, known, n_groups)
            for index, (share, sample) in enumerate(zip(shares, samples, strict=True))
        ]
        total_weight = reduced(sum, [part[-1] for part in tallies]) if self.is_sparse else None
        groups = [reduced(merged, [part[group] for part in tallies]) for group in range(n_groups)]
        cuts = [delayed(_cut)(group, self.max_bins, total_weight) for group in groups]
        features, bounds = zip(*self.client.compute(cuts, sync=True), strict=True)
        return np.concatenate(features), np.concatenate(bounds)

    def _finished(self, features: np.ndarray, bounds: np.ndarray) -> Layout:
        features["first_bound"] = np.cumsum(features["n_values"]) - features["n_values"]
        features = features[np.argsort(features["column"])]
        for column, n_categories in self.n_categories.items():
            features["n_values"][column], features["is_categorical"][column] = n_categories, True
        if not self.is_sparse:
            return Layout(lay_out_dense(features), bounds, False)
        features = features[features["n_values"] + features["has_missing"] > 1]
        first_bounds, n_values = features["first_bound"].copy(), features["n_values"].copy()
        features["zero_bin"] = bins_of_entries(
            np.zeros(len(features)), first_bounds, n_values, bounds
        )
        return Layout(features, bounds, True)
