"""Out-of-fold target encoding, in which no training row sees its own target."""

from collections.abc import Sequence
from copy import copy
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from ..._data.encoded import ColumnTable
from ..._loss.objective import Objective
from .combinations import cross, means_outside_runs, renumbered, tally
from .tables import ColumnSet, EncodingTable, TargetEncoding

N_FOLDS = 8
MAX_CLASSES = 32  # that get a mean of their own
MAX_ENTRIES = 2**20  # of a table; past it, the rarest are left out
SMALL_TABLE, NEGLIGIBLE_SHARE = 10_000, 0.01  # a larger one may lose this share of its variance
LEAST_WORTH = 1e-9  # the share of the target's variance that each entry of a cross must explain
# Coarse values keep a tree from telling a category's folds apart, which would leak their targets.
STEPS_PER_DEVIATION = 6
STEPS_PER_DOUBLING = 4
PRIOR_ROWS = 3  # a mean shrinks as if so many average rows were in every category
PRIORS = PRIOR_ROWS * 2.0 ** np.arange(7)
NO_WEIGHT = 1e-9  # what rounding may leave of a code's weight, once its only fold is taken out


class Codes(NamedTuple):
    """Each row's category or combination, numbered from 0. Each of the `n` codes has a row."""

    of_row: np.ndarray
    n: int

    @classmethod
    def of(cls, column: np.ndarray) -> "Codes":
        """Values count as the float64 that a table keeps, which can join huge integers."""
        may_be_codes = column.dtype in (np.int16, np.int32)
        if may_be_codes and -2 <= column.min() <= column.max() < len(column):
            return cls(*renumbered(column))  # codes need no sort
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
    outcomes = outcomes - np.average(outcomes, axis=1, weights=weights)[:, None]
    deviations = np.sqrt(np.average(outcomes**2, axis=1, weights=weights))[:, None]
    return outcomes / np.where(deviations > 0, deviations, 1)


def usual_weight(weights: np.ndarray) -> float:
    """The floor keeps the ratios and their squares finite, however far apart weights lie."""
    return max(np.median(weights), 1e-50 * weights.max())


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
        self.weights = weights / usual_weight(weights)
        self.weighted = outcomes * self.weights
        self._varieties: dict[ColumnSet, Variety] = {}
        self._arrange(folds)

    def _arrange(self, folds: np.ndarray) -> None:
        self._order = np.argsort(folds, kind="stable")
        self._starts = np.append(0, np.bincount(folds, minlength=N_FOLDS + 1).cumsum())
        self._folds = np.split(self._order, self._starts[1:-1])
        self._sample = np.concatenate(
            [rows[:: 1 + len(rows) // 2**13] for rows in self._folds[:-1]]
        )

    def holding_out(self, fold: int) -> "OutOfFoldEncoder":
        """A copy for which the rows of `fold` are validation rows too."""
        folds = np.full(len(self._order), N_FOLDS, np.uint8)
        for own in {*range(N_FOLDS)} - {fold}:
            folds[self._folds[own]] = own
        encoder = copy(self)
        encoder._arrange(folds)
        return encoder

    def codes_of(self, column_set: ColumnSet) -> Codes:
        return Codes.crossing([Codes.of(self.X.columns[j]) for j in column_set])

    def _tally(self, column_set: ColumnSet, codes: Codes) -> tuple[np.ndarray, np.ndarray]:
        """The number of rows of each code, and one of them."""
        counts, examples = tally(*codes)
        self._varieties[column_set] = Variety(codes.n, np.count_nonzero(counts == 1) / counts.sum())
        return counts, examples

    def variety(self, column_set: ColumnSet) -> Variety:
        if column_set not in self._varieties:
            self._tally(column_set, self.codes_of(column_set))
        return self._varieties[column_set]

    def fit(
        self, column_set: ColumnSet, steps: np.ndarray | None = None
    ) -> tuple[EncodingTable, list[np.ndarray]]:
        """The table for new rows, and the training rows' own columns, made from other folds."""
        codes = self.codes_of(column_set)
        counts, examples = self._tally(column_set, codes)
        of_codes, of_rows = [quantize_counts(counts)], [self._count_others(codes, counts)]
        widths = np.empty(len(self.weighted)) if steps is None else steps
        for k, weighted in enumerate(self.weighted):
            means, others, sums, totals = self._outside_own_fold(codes, weighted, self.weights)
            prior = self._best_prior(means, others, weighted)
            means *= (others + PRIOR_ROWS) / (others + np.float32(prior))
            if steps is None:
                widths[k] = step_for(np.einsum("i,i", means, means, dtype=np.float64) / len(means))
            of_codes.append(quantize(sums / (totals + prior) / widths[k]))
            of_rows.append(quantize(np.divide(means, widths[k], out=means)))
        too_rare = too_rare_count(column_set, counts, of_codes[1:], widths)
        kept = counts > too_rare
        # A row is known if a new one would be, without this row and its fold.
        known = (counts - 1 > too_rare).take(codes.of_row) & (others > NO_WEIGHT)
        values = np.array([self.X.columns[j][examples[kept]] for j in column_set], np.float64).T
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

    def _best_prior(self, means: np.ndarray, others: np.ndarray, weighted: np.ndarray) -> float:
        means, others, weighted, weights = (
            vector[self._sample].astype(float) for vector in (means, others, weighted, self.weights)
        )
        errors = errors_by_prior(means * (others + PRIOR_ROWS), others, weighted, weights)
        return PRIORS[errors.argmin()]

    def _count_others(self, codes: Codes, counts: np.ndarray) -> np.ndarray:
        """How often each row's code occurs without the row and its group, quantized."""
        if self.in_time:  # as a rate, or the count would be one more clock
            ones = np.broadcast_to(1.0, len(codes.of_row))
            earlier = self._outside_own_fold(codes, ones, ones)[1]
            for rows, n_before in zip(self._folds, self._starts, strict=False):
                earlier[rows] *= len(earlier) / max(n_before, 1)
            return quantize_counts(earlier)
        if self.groups is None:
            return quantize_counts(counts - 1).take(codes.of_row)
        in_group = Codes.crossing([codes, self.groups])
        return quantize_counts(counts[codes.of_row] - tally(*in_group)[0][in_group.of_row])

    def _outside_own_fold(
        self, codes: Codes, values: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        folds: Any = self._order, self._starts, N_FOLDS, self.in_time
        return means_outside_runs(*codes, values, weights, PRIOR_ROWS, *folds)


def errors_by_prior(
    outside: np.ndarray, others: np.ndarray, sums: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each shrinkage in `PRIORS`, the squared error of the other folds' means, less a constant.

    An entry is a row, or the rows of one code in one fold. They have these weighted `sums` and
    `weights`. Their code has the sum `outside` and the weight `others` in the other folds.
    """
    shrunken = (outside / (others + prior) for prior in PRIORS)
    return np.array([(means * (weights * means - 2 * sums)).sum() for means in shrunken])


def step_for(variance: float) -> float:
    """What an integer is worth, in a column of means that has this variance."""
    return np.sqrt(variance) / STEPS_PER_DEVIATION + 1e-9


def crowded_out_count(counts: np.ndarray) -> int:
    """The largest count that a table has no room for."""
    if len(counts) <= MAX_ENTRIES:
        return 0
    return int(np.partition(counts, -MAX_ENTRIES)[-MAX_ENTRIES])


def too_rare_count(
    column_set: ColumnSet, counts: np.ndarray, means: list[np.ndarray], steps: np.ndarray
) -> int:
    """The largest count that a large table leaves out, since such entries say next to nothing."""
    if len(counts) <= min(SMALL_TABLE, MAX_ENTRIES):
        return 0
    # A new row meets an entry about as often as one of its own rows would meet the others.
    squares = sum(np.square(mean, dtype=np.float64) for mean in means)
    variance = np.bincount(counts, squares * np.maximum(counts - 1, 0.5)).cumsum()
    is_negligible = variance <= NEGLIGIBLE_SHARE * variance[-1]
    if len(column_set) > 1:  # a long cross can have an entry for nearly every row
        worth = variance * np.square(steps).mean() / counts.sum()
        is_negligible |= worth <= LEAST_WORTH * np.bincount(counts).cumsum()
    negligible = np.flatnonzero(is_negligible)[-1]
    return int(max(min(negligible, counts.max() - 1), crowded_out_count(counts)))


def quantize(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(-127, 127).astype(np.int8)


def quantize_counts(counts: np.ndarray) -> np.ndarray:
    return quantize(STEPS_PER_DOUBLING * np.log2(1 + np.maximum(counts, 0), dtype=np.float32))


def _look_up(table: EncodingTable, values: np.ndarray) -> np.ndarray:
    alone = table._replace(columns=tuple(range(len(table.columns))))
    return TargetEncoding([alone]).extend(values)[:, len(table.columns) :]
