"""From an encoded table to `Bins`. Any storage of the same values gives the same bins."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._core.limits import check_height
from .._core.threads import map_in_threads
from .._data.encoded import ColumnTable
from .._data.sparse import as_floats
from ._bins import FEATURE, Bins
from ._cuts import assign_bins, bin_bytes, bin_sparse_columns, bounds_of_sorted, rough_order
from ._transposition import transposed

MAX_NARROW_BINS = 256
SAMPLE_SIZE = 2**17  # rows that place the bins of a long column
MIN_CELLS_FOR_THREADS = 200_000
# Neighbouring columns of a C array share cache lines, so they are binned together, in blocks.
COLUMNS_AT_ONCE, ROWS_AT_ONCE = 16, 2**13
ENTRIES_AT_ONCE = 2**22  # of a sparse matrix, between two turns of Ctrl-C


def bin_table(
    X: Any,
    rows: np.ndarray | None,
    weights: np.ndarray | None,
    n_categories: Mapping[int, int],
    max_bins: int | None,
    n_threads: int,
    fewer_bins: Mapping[int, int] | None = None,
) -> Bins:
    """Bin the rows in a mask, or all. `weights` has a positive entry for each of them.

    `fewer_bins` lowers `max_bins` for some columns of a dense table.
    """
    n_rows = X.shape[0] if rows is None else int(np.count_nonzero(rows))
    check_height(n_rows)
    sample = sample_of(n_rows) if max_bins and max_bins < MAX_NARROW_BINS else None
    if sp.issparse(X):
        n_threads = n_threads if X.nnz >= MIN_CELLS_FOR_THREADS else 1
        return _bin_sparse(X if rows is None else X[rows], weights, sample, max_bins, n_threads)
    columns = X.columns if isinstance(X, ColumnTable) else X.T

    narrow = np.empty((X.shape[1], n_rows), np.uint8)  # rows that stay unused cost no memory

    everything = _Rows(slice(None) if rows is None else rows, weights)
    mask, sampled = None if rows is None else rows.view(np.uint8), None
    if sample is not None:
        in_x = sample if rows is None else np.flatnonzero(rows)[sample]
        sampled = _Rows(in_x, None if weights is None else weights[sample])

    def bin_column(j: int) -> _Binned:
        if j in n_categories:
            return _bin_codes(columns[j][everything.which], n_categories[j], narrow[j])
        n_bins = min(max_bins, fewer_bins.get(j, max_bins)) if fewer_bins and max_bins else max_bins
        if columns[j].dtype == np.int8:
            bounds = bin_bytes(columns[j], mask, weights, n_bins or 0, narrow[j])
            if not sampled or len(bounds) != n_bins:  # else the sample decides, as for floats
                return _Binned(narrow[j], bounds, len(bounds), False, False)
        return _cut_numbers(columns[j], everything, sampled, n_bins, narrow[j])

    def bin_group(group: np.ndarray) -> list[_Binned]:
        binned = [bin_column(j) for j in group]
        _assign_pending(binned, X.shape[0], rows)
        return binned

    n_threads = n_threads if X.shape[0] * X.shape[1] >= MIN_CELLS_FOR_THREADS else 1
    is_by_row = isinstance(X, np.ndarray) and X.strides[0] > X.strides[1]
    width = COLUMNS_AT_ONCE if is_by_row and max_bins and max_bins <= MAX_NARROW_BINS else 1
    n_groups = n_threads * math.ceil(X.shape[1] / width / n_threads)
    groups = map_in_threads(bin_group, np.array_split(range(X.shape[1]), n_groups), n_threads)
    binned = [column for group in groups for column in group]
    return _assemble(binned, narrow, max_bins is None, n_threads)


def sample_of(n_rows: int) -> np.ndarray | None:
    """The rising positions of the rows that place the bins, or None for all."""
    if n_rows <= 2 * SAMPLE_SIZE:
        return None
    starts = np.arange(SAMPLE_SIZE) * n_rows // SAMPLE_SIZE
    return starts + np.random.default_rng(0).integers(n_rows // SAMPLE_SIZE, size=SAMPLE_SIZE)


class _Rows(NamedTuple):
    which: np.ndarray | slice
    weights: np.ndarray | None


@dataclass
class _Binned:
    bins: np.ndarray
    bounds: np.ndarray
    n_values: int
    has_missing: bool
    is_categorical: bool
    pending: np.ndarray | None = None  # values that `bins` and `has_missing` still wait for


def _room_for(n_bins: int, narrow: np.ndarray) -> np.ndarray:
    return narrow if n_bins <= MAX_NARROW_BINS else np.empty(len(narrow), np.uint32)


def _bin_codes(codes: np.ndarray, n_values: int, narrow: np.ndarray) -> _Binned:
    missing = codes < 0
    has_missing = bool(missing.any())
    bins = _room_for(n_values + has_missing, narrow)
    bins[:] = np.where(missing, n_values, codes)
    return _Binned(bins, np.empty(0), n_values, has_missing, True)


def _cut_numbers(
    values: np.ndarray, rows: _Rows, sample: _Rows | None, max_bins: int | None, narrow: np.ndarray
) -> _Binned:
    bounds = _bounds(values, sample or rows, max_bins)
    if sample and len(bounds) != max_bins:  # with few distinct values, it may have missed rare ones
        bounds = _bounds(values, rows, max_bins)
    n_bins = len(bounds)
    if n_bins == MAX_NARROW_BINS:  # only then does a bin for missing values decide the layout
        n_bins += bool(np.isnan(as_floats(values[rows.which])).any())
    return _Binned(_room_for(n_bins, narrow), bounds, len(bounds), False, False, values)


def _assign_pending(columns: list[_Binned], height: int, rows: np.ndarray | None) -> None:
    n_done = 0
    for start in range(0, height, ROWS_AT_ONCE):
        block = slice(start, start + ROWS_AT_ONCE)
        mask = None if rows is None else rows[block].view(np.uint8)
        for column in columns:
            if column.pending is not None:
                values, bins = column.pending[block], column.bins[n_done:]
                column.has_missing |= assign_bins(values, mask, column.bounds, bins)
        n_done += ROWS_AT_ONCE if mask is None else int(np.count_nonzero(mask))


def _bounds(column: np.ndarray, rows: _Rows, max_bins: int | None) -> np.ndarray:
    values = as_floats(column[rows.which])
    if rows.weights is None:
        return bounds_of_sorted(np.sort(values), None, max_bins or 0)
    order = rough_order(values)
    if values.dtype != np.float32:  # quick, as they are nearly sorted
        order = order[np.argsort(values[order], kind="stable")]
    return bounds_of_sorted(values[order], rows.weights[order], max_bins or 0)


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes, dtype=np.int64) - sizes


def lay_out_dense(features: np.ndarray) -> np.ndarray:
    """Keep the features that can split, and give them their offsets and slots."""
    features = features[features["n_values"] + features["has_missing"] > 1]
    sizes = features["n_values"] + features["has_missing"]
    is_narrow = sizes <= MAX_NARROW_BINS
    features["offset"] = np.where(is_narrow, _starts(sizes * is_narrow), -1)
    features["slot"] = np.where(is_narrow, _starts(is_narrow), _starts(~is_narrow))
    return features


def _assemble(columns: list[_Binned], narrow: np.ndarray, is_exact: bool, n_threads: int) -> Bins:
    n_rows = narrow.shape[1]
    features = np.zeros(len(columns), FEATURE)
    features["column"] = np.arange(len(columns))
    for name in ("n_values", "has_missing", "is_categorical"):
        features[name] = [getattr(column, name) for column in columns]
    features["first_bound"] = _starts(np.array([len(column.bounds) for column in columns]))
    bounds = np.concatenate([column.bounds for column in columns])
    features = lay_out_dense(features)
    is_narrow = features["offset"] >= 0
    wide = np.empty((np.count_nonzero(~is_narrow), n_rows), np.uint32)

    def move_to_slots(rows: slice) -> None:
        for j, slot, offset in features[["column", "slot", "offset"]].tolist():
            (wide if offset < 0 else narrow)[slot, rows] = columns[j].bins[rows]

    ends = [n_rows * part // n_threads for part in range(n_threads + 1)]
    map_in_threads(move_to_slots, [slice(*pair) for pair in pairwise(ends)], n_threads)
    bins = Bins(n_rows, features, bounds, is_exact)
    bins.hold_dense(narrow[: is_narrow.sum()], wide)
    return bins


def _bin_sparse(
    X: Any,
    weights: np.ndarray | None,
    sample: np.ndarray | None,
    max_bins: int | None,
    n_threads: int,
) -> Bins:
    n_rows, n_stored = X.shape[0], X.indptr[-1]
    if X.shape[1] > n_stored:  # so that nothing grows with the width
        columns, indices = np.unique(X.indices[:n_stored], return_inverse=True)
    else:
        columns, indices = np.arange(X.shape[1]), X.indices
    indices, values = np.ascontiguousarray(indices, np.int32), np.ascontiguousarray(X.data)
    starts, rows, values = transposed(
        X.indptr.astype(np.int64), indices, values, len(columns), n_threads
    )
    del X, indices
    weights = np.ones(n_rows) if weights is None else weights
    sampled = None if sample is None else np.bincount(sample, weights[sample], n_rows)
    entry_bins = np.empty(len(values), np.uint32)
    n_groups = n_threads * (len(values) // (n_threads * ENTRIES_AT_ONCE) + 1)
    cuts = np.searchsorted(starts, np.arange(1, n_groups) * len(values) // n_groups).tolist()
    groups = [starts[first : last + 1] for first, last in pairwise([0, *cuts, len(columns)])]
    known = values, rows, weights, sampled, max_bins or 0, entry_bins
    parts = map_in_threads(partial(bin_sparse_columns, *known), groups, n_threads)
    del values, known
    bounds, n_values, zero_bins, has_missing = map(np.concatenate, zip(*parts, strict=True))
    features = np.zeros(len(columns), FEATURE)
    features["column"], features["zero_bin"] = columns, zero_bins
    features["n_values"], features["has_missing"] = n_values, has_missing
    features["first_bound"] = _starts(n_values)
    is_exact = max_bins is None
    return hold_entries(features, bounds, starts, rows, entry_bins, n_rows, is_exact, n_threads)


def hold_entries(
    features: np.ndarray,
    bounds: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    entry_bins: np.ndarray,
    n_rows: int,
    is_exact: bool,
    n_threads: int = 1,
) -> Bins:
    """Lay out a binned CSC matrix, which has a column for each of `features`."""
    features = features.copy()
    sizes = np.maximum(features["n_values"].astype(np.int64) + features["has_missing"] - 1, 0)
    if sizes.sum() >= 2**32:
        raise ValueError(f"X needs {sizes.sum():,} bins, and the limit is 2**32. Lower max_bins.")
    features["offset"], features["slot"] = _starts(sizes), np.arange(len(features))

    # Cells are counted from 1 here, so that those in the bin of zero can be dropped.
    zero_bins = np.repeat(features["zero_bin"].astype(np.uint32), np.diff(starts))
    is_below, is_zero = entry_bins < zero_bins, entry_bins == zero_bins
    del zero_bins
    cells = np.repeat(features["offset"].astype(np.uint32), np.diff(starts))
    cells += entry_bins
    cells += is_below
    cells[is_zero] = 0
    del is_below, is_zero
    row_starts, _, cells = transposed(starts, rows, cells, n_rows, n_threads, with_indices=False)
    cells -= 1
    bins = Bins(n_rows, features[sizes > 0], bounds, is_exact)
    bins.hold_sparse(starts, rows, entry_bins, row_starts, cells)
    return bins
