"""The independent observations in a log that came without `groups` and `time`.

Every split and fold deals out whole observations. Equal rows first merge into weights, so a raw, an
aggregated and a repeated log look alike. Then all rows with the same X are one observation, which
keeps copies together. The exception is a table whose X recur by nature, such as ad by site, where
validating on new X alone would be wrong too. There each event that a weight counts is one.
"""

from typing import Any, NamedTuple

import numpy as np

from .._core.quantiles import group_quantiles
from .dataset import Dataset
from .duplicates import WeightedRows, in_arrival_order, merge_duplicates, with_offsets
from .encoded import ColumnTable, take_rows
from .row_keys import row_keys_of

# Large counts are cut into equal parts in place of events. Within these bounds, a row gets as many
# parts as keep the table under MOST_ROWS.
FEWEST_PARTS, MOST_ROWS = 16, 2**20


class Observations(NamedTuple):
    """`groups` joins the rows of one observation, unless each row is its own."""

    data: WeightedRows
    groups: np.ndarray | None


def observations_of(merged: WeightedRows, hashes: np.ndarray) -> Observations:
    """From what `merge_duplicates` gives."""
    kinds = np.cumsum(np.append(False, hashes[1:] != hashes[:-1]))
    if kinds[-1] + 1 == len(kinds):
        return Observations(merged, None)
    if not _disagree_often(merged.targets, kinds):
        return Observations(merged, kinds)
    events = _count_events(merged)
    return Observations(merged if events is None else _divided(merged, events), None)


def as_observations(data: Dataset, n_threads: int = 1) -> tuple[Dataset, np.ndarray | None]:
    """For an encoded table. If X has to change, also return the old row of each new one."""
    keys = with_offsets(row_keys_of(data.X, rounds=False, n_threads=n_threads), data.offset)
    in_order = keys[data.has_weight()]
    in_order.sort()
    if (in_order[1:] != in_order[:-1]).all():
        return data, None
    given = in_arrival_order(data)
    all_hashes = keys[given.rows]
    merged, hashes = merge_duplicates(given, all_hashes)
    kinds = np.cumsum(np.append(False, hashes[1:] != hashes[:-1]))
    disagree = _disagree_often(merged.targets, kinds)
    if not (disagree or _fills_its_grid(data.X, merged.rows, kinds[-1] + 1)):
        # A weight of zero leaves a copy out, without copying X.
        weights, groups = np.zeros(len(data.y)), np.zeros(len(data.y), np.intp)
        weights[merged.rows], groups[merged.rows] = merged.weights, kinds
        has_groups = kinds[-1] + 1 < len(kinds)
        return data.replace(weights=weights, groups=groups if has_groups else None), None
    events = _count_events(merged) if disagree else None
    if events is None:  # the weights count nothing, but the rows do
        ones = given._replace(weights=np.ones(len(given.rows)))
        events = merge_duplicates(ones, all_hashes)[0].weights.astype(np.int64)
        if data.X.shape[1] > 1:  # with one column, nothing can be learned but from repeats
            events //= np.gcd.reduce(events)
    if data.weights is None and events.sum() == len(data.y):
        return data, None
    rows, y, weights, offset = _divided(merged, events)
    return Dataset(take_rows(data.X, rows), y, weights, offset=offset), rows


def _disagree_often(targets: np.ndarray, kinds: np.ndarray) -> bool:
    """Whether most X with one of the rarer targets also occur with another, as copies never do."""
    n_rarer = len(targets) - np.unique(targets, return_counts=True)[1].max()
    return bool(2 * (len(kinds) - kinds[-1] - 1) > n_rarer)


def _fills_its_grid(X: Any, rows: np.ndarray, n_kinds: int) -> bool:
    """Whether most combinations of the columns' values occur, so that a new row repeats one."""
    if X.shape[1] > 64:  # no log fills such a grid, and a CSR column costs the matrix's width
        return False
    n_combinations = 1
    for j in range(X.shape[1]):
        column = X.columns[j][rows] if isinstance(X, ColumnTable) else X[:, [j]][rows]
        n_combinations *= len(np.unique(column.toarray() if hasattr(column, "nnz") else column))
        if n_combinations > 2 * n_kinds:
            return False
    return True


def _count_events(merged: WeightedRows) -> np.ndarray | None:
    """Each weight in the largest unit that divides all weights of its target, if there is one.

    Loading a log twice, or weighting its sampled negatives, changes only that unit.
    """
    distinct, labels = np.unique(merged.targets, return_inverse=True)
    smallest = np.full(len(distinct), np.inf)
    np.minimum.at(smallest, labels, merged.weights)
    for counts in merged.weights, merged.weights / smallest[labels]:
        if counts.max() < 2**53 and np.allclose(counts, np.rint(counts), rtol=1e-12, atol=0):
            events, units = np.rint(counts).astype(np.int64), np.zeros(len(distinct), np.int64)
            np.gcd.at(units, labels, events)
            return events // units[labels]
    return None


def _divided(merged: WeightedRows, events: np.ndarray) -> WeightedRows:
    most = MOST_ROWS
    while most > FEWEST_PARTS and np.minimum(events, most).sum() > MOST_ROWS:
        most //= 2
    n_parts = np.minimum(events, most)
    parts = merged._replace(weights=merged.weights / n_parts)
    return parts.take(np.repeat(np.arange(len(n_parts)), n_parts))


def class_units(y: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """The usual weight of a row of each class, and at least 1.

    Where they differ, a class was down-sampled or oversampled. Its weights would make one kept row
    look like many. So models learn from `weights / units[y]`, with `sampling_offset` in the scores.
    """
    medians = group_quantiles(weights, None, y.astype(np.int32), n_classes, 0.5)
    return np.maximum(medians, 1)


def sampling_offset(units: np.ndarray) -> np.ndarray:
    """It turns the scores of the weighted rows into those of the rows as they were sampled."""
    logs = np.log(units)
    return logs[:1] - logs[1:] if len(units) == 2 else logs.mean() - logs


def design_effect(residuals: np.ndarray, groups: np.ndarray) -> float:
    """How many of these rows say as much as one independent row (Kish, 1965)."""
    total = np.square(residuals).sum()
    return max(float(np.square(np.bincount(groups, residuals)).sum() / total), 1) if total else 1
