"""Out-of-fold target encoding, in which no training row sees its own target."""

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
MAX_ENTRIES = 2**20  # of a table; past it, the rarest are left out
SMALL_TABLE, NEGLIGIBLE_SHARE = 10_000, 0.01  # a larger one may lose this share of its variance
# Coarse values keep a tree from telling a category's folds apart, which would leak their targets.
STEPS_PER_DEVIATION = 6
STEPS_PER_DOUBLING = 4
PRIOR_ROWS = 3  # a mean shrinks as if so many average rows were in every category
PRIORS = PRIOR_ROWS * 2.0 ** np.arange(7)


class Codes(NamedTuple):
    """Each row's category or combination, numbered from 0. Each of the `n` codes has a row."""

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
    n_codes: int
    lone_share: float  # of the rows, those that have a code of their own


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
    else:  # one wild target would widen the steps until all other categories shared one
        low, high = np.quantile(targets, [0.001, 0.999], method="nearest")
        outcomes = targets.clip(low, high)[None] if low < high else targets[None]
        outcomes = outcomes / (np.abs(outcomes).max() or 1)
    return standardized(outcomes, weights)


def standardized(outcomes: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    outcomes = outcomes - np.average(outcomes, 1, weights)[:, None]
    deviations = np.sqrt(np.average(outcomes**2, 1, weights))[:, None]
    return outcomes / np.where(deviations > 0, deviations, 1)


class OutOfFoldEncoder:
    """Works on rows of positive weight. `folds` gives each a fold below `N_FOLDS`.

    Validation rows have the fold `N_FOLDS`. Their targets enter the tables but no training row's
    columns, from which the trees would learn them. If the folds are `in_time`, a row knows only
    the earlier ones.
    """

    def __init__(
        self,
        X: ColumnTable,
        outcomes: np.ndarray,
        weights: np.ndarray,
        folds: np.ndarray,
        groups: np.ndarray | None = None,
        in_time: bool = False,
    ) -> None:
        self.X, self.in_time = X, in_time
        self.groups = None if groups is None or in_time else Codes.of(groups.astype(np.int32))
        # The floor keeps the ratios and their squares finite, however far apart weights lie.
        self.weights = weights / max(np.median(weights), 1e-50 * weights.max())
        self.weighted = outcomes * self.weights
        self.folds = [np.flatnonzero(folds == fold) for fold in range(N_FOLDS + 1)]
        self._varieties: dict[ColumnSet, Variety] = {}

    def count(self, column_set: ColumnSet) -> tuple[Codes, np.ndarray]:
        """The combinations that the columns take, and the number of rows of each."""
        codes = Codes.crossing([Codes.of(self.X.columns[j]) for j in column_set])
        counts = np.bincount(codes.of_row)
        self._varieties[column_set] = Variety(codes.n, np.count_nonzero(counts == 1) / counts.sum())
        return codes, counts

    def variety(self, column_set: ColumnSet) -> Variety:
        if column_set not in self._varieties:
            self.count(column_set)
        return self._varieties[column_set]

    def fit(
        self, column_set: ColumnSet, steps: np.ndarray | None = None
    ) -> tuple[EncodingTable, list[np.ndarray]]:
        """The table for new rows, and the training rows' own columns, made from other folds."""
        codes, counts = self.count(column_set)
        n_others = self._count_others(codes, counts)
        of_codes, of_rows = [_quantize_counts(counts)], [_quantize_counts(n_others)]
        totals = np.bincount(codes.of_row, self.weights, codes.n)
        others = self._without_own_fold(codes, self.weights, totals)
        widths = np.empty(len(self.weighted)) if steps is None else steps
        for k, weighted in enumerate(self.weighted):
            sums = np.bincount(codes.of_row, weighted, codes.n)
            outside = self._without_own_fold(codes, weighted, sums)
            prior = self._best_prior(outside, others, weighted)
            means = outside / (others + prior)
            if steps is None:
                widths[k] = np.sqrt(np.mean(means**2)) / STEPS_PER_DEVIATION + 1e-9
            of_codes.append(_quantize(sums / (totals + prior) / widths[k]))
            of_rows.append(_quantize(means / widths[k]))
        too_rare = _too_rare(counts, of_codes[1:])
        kept = counts > too_rare
        # A row is known if a new one would be, without this row and its fold.
        known = (counts - 1 > too_rare)[codes.of_row] & (others > 1e-9)
        example = np.empty(codes.n, np.intp)
        example[codes.of_row] = np.arange(len(codes.of_row))
        values = np.array([self.X.columns[j][example[kept]] for j in column_set], np.float64).T
        table = EncodingTable(column_set, values, np.column_stack(of_codes)[kept], widths)
        return table, [column * known for column in of_rows]

    def refit(self, old: EncodingTable) -> tuple[EncodingTable, list[np.ndarray]]:
        """As `fit`, on the old scale. A category that had over twice these rows stays as it was."""
        if len(old.steps) != len(self.weighted):
            raise ValueError("The stored statistics do not fit the classes. Set warm_start=False.")
        new, columns = self.fit(old.columns, old.steps)
        values = np.array([self.X.columns[j] for j in old.columns], np.float64).T
        before, now = _look_up(old, values), _look_up(new, values)
        stays = before[:, 0] > now[:, 0] + STEPS_PER_DOUBLING
        columns = list(np.where(stays, before.T, columns).astype(np.int8))
        is_fresh = _look_up(old, new.values)[:, 0] <= new.quantized[:, 0] + STEPS_PER_DOUBLING
        new = new._replace(values=new.values[is_fresh], quantized=new.quantized[is_fresh])
        is_kept = _look_up(new, old.values)[:, 0] == 0
        values = np.vstack([new.values, old.values[is_kept]])
        quantized = np.vstack([new.quantized, old.quantized[is_kept]])
        return old._replace(values=values, quantized=quantized), columns

    def _best_prior(self, sums: np.ndarray, totals: np.ndarray, weighted: np.ndarray) -> float:
        """The shrinkage under which the other folds' means best predict the training rows."""
        rows = np.concatenate([rows[:: 1 + len(rows) // 2**13] for rows in self.folds[:N_FOLDS]])
        sums, totals, weighted, weights = (v[rows] for v in (sums, totals, weighted, self.weights))
        means = sums / (totals + PRIORS[:, None])
        return PRIORS[(means * (weights * means - 2 * weighted)).sum(axis=1).argmin()]

    def _count_others(self, codes: Codes, counts: np.ndarray) -> np.ndarray:
        """How often each row's code occurs without the row and its group."""
        if self.in_time:  # as a rate, or the count would be one more clock
            earlier = self._without_own_fold(codes, np.ones(len(codes.of_row)), counts)
            n_before = 0
            for rows in self.folds:
                earlier[rows] *= len(earlier) / max(n_before, 1)
                n_before += len(rows)
            return earlier
        if self.groups is None:
            return (counts - 1)[codes.of_row]
        in_group = Codes.crossing([codes, self.groups]).of_row
        return counts[codes.of_row] - np.bincount(in_group)[in_group]

    def _without_own_fold(self, codes: Codes, values: np.ndarray, sums: np.ndarray) -> np.ndarray:
        result = np.empty(len(values))
        if self.in_time:
            sums = np.zeros(codes.n)
            for rows in self.folds:
                result[rows] = sums[own := codes.of_row[rows]]
                sums += np.bincount(own, values[rows], codes.n)
            return result
        validation, own = self.folds[N_FOLDS], codes.of_row[self.folds[N_FOLDS]]
        sums = sums - np.bincount(own, values[validation], codes.n)
        result[validation] = sums[own]
        for rows in self.folds[:N_FOLDS]:
            own = codes.of_row[rows]
            result[rows] = sums[own] - np.bincount(own, values[rows], codes.n)[own]
        return result


def _too_rare(counts: np.ndarray, means: list[np.ndarray]) -> int:
    """The largest count that a large table leaves out, since such entries say next to nothing."""
    if len(counts) <= min(SMALL_TABLE, MAX_ENTRIES):
        return 0
    # A new row meets an entry about as often as one of its own rows would meet the others.
    squares = sum(np.square(mean, dtype=np.float64) for mean in means)
    variance = np.bincount(counts, squares * np.maximum(counts - 1, 0.5)).cumsum()
    negligible = np.searchsorted(variance, NEGLIGIBLE_SHARE * variance[-1], "right") - 1
    crowded_out = (
        np.partition(counts, -MAX_ENTRIES)[-MAX_ENTRIES] if len(counts) > MAX_ENTRIES else 0
    )
    return int(max(min(negligible, counts.max() - 1), crowded_out))


def _quantize(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(-127, 127).astype(np.int8)


def _quantize_counts(counts: np.ndarray) -> np.ndarray:
    return _quantize(STEPS_PER_DOUBLING * np.log2(1 + np.maximum(counts, 0), dtype=np.float32))


def _look_up(table: EncodingTable, values: np.ndarray) -> np.ndarray:
    alone = table._replace(columns=tuple(range(len(table.columns))))
    return TargetEncoding([alone]).extend(values)[:, len(table.columns) :]
