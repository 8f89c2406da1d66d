"""Learns target statistics so that no training row sees its own target in them."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from ..._data.encoded import ColumnTable
from ..._loss.objective import Objective
from .combinations import cross
from .tables import ColumnSet, EncodingTable, TargetEncoding

N_FOLDS = 8
MAX_CLASSES = 32  # that get a mean of their own
MAX_CELLS = 2**20  # of a table; past it, the rarest are left out
# Coarse levels keep a tree from telling a large cell's folds apart, which would leak their targets.
LEVELS_PER_DEVIATION = 6
LEVELS_PER_DOUBLING = 4
PRIOR_ROWS = 3  # a mean shrinks as if so many average rows were in every cell


class Codes(NamedTuple):
    """Each row's cell, numbered from 0. Every one of the `n` cells has a row."""

    of_row: np.ndarray
    n: int

    @classmethod
    def of(cls, column: np.ndarray) -> "Codes":
        """Values count as the float64 that a table keeps, which can join huge integers."""
        if column.dtype == np.int32 and -2 <= column.min() <= column.max() < len(column):
            places = column + np.intp(2)  # codes need no sort
            numbers = np.cumsum(np.bincount(places) > 0, dtype=np.int32) - 1
            return cls(numbers[places], int(numbers[-1]) + 1)
        values, places = np.unique(column.astype(np.float64, copy=False), return_inverse=True)
        return cls(places.astype(np.int32), len(values))

    @classmethod
    def crossing(cls, columns: Sequence["Codes"]) -> "Codes":
        return reduce(lambda a, b: cls(*cross(a.of_row, b.of_row, a.n, b.n)), columns)


class Variety(NamedTuple):
    n_cells: int
    lone_share: float  # of the rows, those that have a cell of their own


def outcomes_of(
    objective: Objective, targets: np.ndarray, weights: np.ndarray | None, *, ranks: bool
) -> np.ndarray:
    """What is averaged, a row for each mean, with a weighted mean of 0 and a variance of 1."""
    if objective.n_classes > 2:
        totals = np.bincount(targets.astype(np.intp), weights, objective.n_classes)
        outcomes = targets == np.argsort(-totals, kind="stable")[:MAX_CLASSES, None]
    elif objective.n_classes:
        outcomes = targets[None]
    elif ranks:
        outcomes = rankdata(targets)[None]
    else:  # one wild target would widen the levels until all other cells shared one
        low, high = np.quantile(targets, [0.001, 0.999], method="nearest")
        outcomes = targets.clip(low, high)[None] if low < high else targets[None]
        outcomes = outcomes / (np.abs(outcomes).max() or 1)
    outcomes = outcomes - np.average(outcomes, 1, weights)[:, None]
    deviations = np.sqrt(np.average(outcomes**2, 1, weights))[:, None]
    return outcomes / np.where(deviations > 0, deviations, 1)


class OutOfFoldEncoder:
    """Works on rows of positive weight. `folds` gives each a fold below `N_FOLDS`.

    Held-out rows have the fold `N_FOLDS`. Their targets enter the tables but no training row's
    columns, from which the trees would learn them.
    """

    def __init__(
        self, X: ColumnTable, outcomes: np.ndarray, weights: np.ndarray, folds: np.ndarray
    ) -> None:
        self.X = X
        # The floor keeps the ratios and their squares finite, however far apart weights lie.
        self.weights = weights / max(np.median(weights), 1e-50 * weights.max())
        self.weighted = outcomes * self.weights
        self.folds = [np.flatnonzero(folds == fold) for fold in range(N_FOLDS + 1)]
        self._varieties: dict[ColumnSet, Variety] = {}

    def count(self, group: ColumnSet) -> tuple[Codes, np.ndarray]:
        """The group's cells, and the number of rows in each."""
        cells = Codes.crossing([Codes.of(self.X.columns[j]) for j in group])
        counts = np.bincount(cells.of_row)
        self._varieties[group] = Variety(cells.n, np.count_nonzero(counts == 1) / counts.sum())
        return cells, counts

    def variety(self, group: ColumnSet) -> Variety:
        if group not in self._varieties:
            self.count(group)
        return self._varieties[group]

    def fit(
        self, group: ColumnSet, steps: np.ndarray | None = None
    ) -> tuple[EncodingTable, list[np.ndarray]]:
        """The table for new rows, and the training rows' own columns, made from other folds."""
        cells, counts = self.count(group)
        too_rare = np.partition(counts, -MAX_CELLS)[-MAX_CELLS] if cells.n > MAX_CELLS else 0
        kept = counts > too_rare
        of_cells, of_rows = [_count_levels(counts)], [_count_levels(counts - 1)[cells.of_row]]
        totals = np.bincount(cells.of_row, self.weights, cells.n)
        others = self._without_own_fold(cells, self.weights, totals)
        # A row is known if a new one would be, without this row and its fold.
        known = (counts - 1 > too_rare)[cells.of_row] & (others > 1e-9)
        widths = np.empty(len(self.weighted)) if steps is None else steps
        for k, weighted in enumerate(self.weighted):
            sums = np.bincount(cells.of_row, weighted, cells.n)
            means = self._without_own_fold(cells, weighted, sums) / (others + PRIOR_ROWS)
            if steps is None:
                widths[k] = np.sqrt(np.mean(means**2)) / LEVELS_PER_DEVIATION + 1e-9
            of_cells.append(_levels(sums / (totals + PRIOR_ROWS) / widths[k]))
            of_rows.append(_levels(means / widths[k]))
        example = np.empty(cells.n, np.intp)
        example[cells.of_row] = np.arange(len(cells.of_row))
        values = np.array([self.X.columns[j][example[kept]] for j in group], np.float64).T
        table = EncodingTable(group, values, np.column_stack(of_cells)[kept], widths)
        return table, [levels * known for levels in of_rows]

    def refit(self, old: EncodingTable) -> tuple[EncodingTable, list[np.ndarray]]:
        """As `fit`, on the old scale. A cell that had over twice these rows stays as it was."""
        if len(old.steps) != len(self.weighted):
            raise ValueError("The stored statistics do not fit the classes. Set warm_start=False.")
        new, columns = self.fit(old.columns, old.steps)
        values = np.array([self.X.columns[j] for j in old.columns], np.float64).T
        before, now = _look_up(old, values), _look_up(new, values)
        stays = before[:, 0] > now[:, 0] + LEVELS_PER_DOUBLING
        columns = list(np.where(stays, before.T, columns).astype(np.int8))
        is_fresh = _look_up(old, new.values)[:, 0] <= new.quantized[:, 0] + LEVELS_PER_DOUBLING
        new = new._replace(values=new.values[is_fresh], quantized=new.quantized[is_fresh])
        is_kept = _look_up(new, old.values)[:, 0] == 0
        cells = np.vstack([new.values, old.values[is_kept]])
        levels = np.vstack([new.quantized, old.quantized[is_kept]])
        return old._replace(values=cells, quantized=levels), columns

    def _without_own_fold(self, cells: Codes, values: np.ndarray, sums: np.ndarray) -> np.ndarray:
        result = np.empty(len(values))
        held, own = self.folds[N_FOLDS], cells.of_row[self.folds[N_FOLDS]]
        sums = sums - np.bincount(own, values[held], cells.n)
        result[held] = sums[own]
        for rows in self.folds[:N_FOLDS]:
            own = cells.of_row[rows]
            result[rows] = sums[own] - np.bincount(own, values[rows], cells.n)[own]
        return result


def _levels(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(-127, 127).astype(np.int8)


def _count_levels(counts: np.ndarray) -> np.ndarray:
    return _levels(LEVELS_PER_DOUBLING * np.log2(1 + np.maximum(counts, 0)))


def _look_up(table: EncodingTable, cells: np.ndarray) -> np.ndarray:
    alone = table._replace(columns=tuple(range(len(table.columns))))
    return TargetEncoding([alone]).extend(cells)[:, len(table.columns) :]
