"""Target encoding from sums, for rows that lie in many blocks.

What to encode is chosen on a sample, by the local `TargetEncoder`. Each table then takes three
passes over the blocks: one finds the commonest combinations, one sums their rows by fold, and one
gives every row the values of the other folds. Nothing but the blocks grows with the rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._data.dataset import Dataset
from ..._data.encoded import ColumnTable
from ..._data.row_keys import row_keys_of
from ..._loss.objective import Objective
from .encoder import TargetEncoder, rows_to_mask_as_unseen
from .out_of_fold import (
    MAX_ENTRIES,
    N_FOLDS,
    NO_WEIGHT,
    PRIORS,
    Variety,
    crowded_out_count,
    errors_by_prior,
    quantize,
    quantize_counts,
    step_for,
    too_rare_count,
    usual_weight,
)
from .tables import ColumnSet, EncodingTable

HELD_OUT, GIVEN = N_FOLDS, N_FOLDS + 1  # as folds: validation rows from X, and from X_val
MOST_TALLIED = 2 * MAX_ENTRIES
MOST_KNOTS = 2**14
HEAVIEST = 1e20  # times the usual weight, so that sums fit in float32


class Outcomes(NamedTuple):
    """What is averaged, as a function of the target that goes through a sample's own outcomes."""

    objective: Objective
    knots: list[tuple[np.ndarray, np.ndarray]]  # for each mean: rising targets, and their outcomes
    usual_weight: float

    @classmethod
    def through(cls, objective: Objective, sample: Dataset, outcomes: np.ndarray) -> "Outcomes":
        targets, weights = _targets(objective, sample, len(outcomes))
        knots = []
        for own, outcome in zip(targets, outcomes, strict=True):
            rows = np.unique(own, return_index=True)[1]
            rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_KNOTS)).astype(np.intp)]
            knots.append((own[rows], outcome[rows]))
        return cls(objective, knots, usual_weight(weights))

    def weighted(self, data: Dataset) -> np.ndarray:
        """The weights, and then a row for each weighted outcome."""
        targets, weights = _targets(self.objective, data, len(self.knots))
        weights = np.minimum(weights / self.usual_weight, HEAVIEST)
        outcomes = (np.interp(own, *knots) for own, knots in zip(targets, self.knots, strict=True))
        return np.array([weights, *(weights * outcome for outcome in outcomes)], np.float32)


def _targets(objective: Objective, data: Dataset, n_means: int) -> tuple[Any, np.ndarray]:
    y, weights = data.y, np.ones(len(data.y)) if data.weights is None else data.weights
    if data.offset is not None:
        y, weights = objective.residuals(y, weights, data.offset)
    return y[:n_means] if y.ndim == 2 else [y] * n_means, weights


@dataclass
class SampleEncoder(TargetEncoder):
    """It makes its choices on a sample of `n_rows` rows."""

    n_rows: int

    def _find_outcomes(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        outcomes, weights = super()._find_outcomes(data)
        self.outcomes = Outcomes.through(self.objective, data, outcomes)
        return outcomes, weights

    def _choose_columns(self) -> tuple[list[ColumnSet], dict[int, float]]:
        column_sets, rows_per_category = super()._choose_columns()
        if len(self.data.y) == self.n_rows:
            return column_sets, rows_per_category
        rows_per_category = {j: self.n_rows / self.n_categories[j] for j in rows_per_category}
        # Rows of one id seldom meet in a sample, so it cannot show that an id is noise.
        recurring = {(j,) for j, n_rows in rows_per_category.items() if n_rows >= 2}
        return sorted(recurring.union(column_sets)), rows_per_category


def _keys_of(X: ColumnTable, column_set: ColumnSet) -> np.ndarray:
    columns = [X.columns[j] for j in column_set]
    return row_keys_of(ColumnTable(columns, [], (X.shape[0], len(columns))), rounds=False)


def _places_among(known: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """-1 for a key that is not among the rising `known` ones."""
    order, places = np.argsort(keys), np.empty(len(keys), np.intp)
    keys = keys[order]  # a search for rising keys stays in the cache
    found = np.searchsorted(known, keys)
    places[order] = np.where(known.take(found, mode="clip") == keys, found, -1)
    return places


class Candidates(NamedTuple):
    """The combinations that a table may keep. All others had at most `crowded_out` rows."""

    keys: np.ndarray
    crowded_out: int


class Tally(NamedTuple):
    """The rows of each combination, by rising key. A long tally drops its rarest."""

    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, X: ColumnTable, column_set: ColumnSet) -> "Tally":
        return cls(*np.unique(_keys_of(X, column_set), return_counts=True))

    @classmethod
    def merged(cls, parts: Sequence["Tally"]) -> "Tally":
        keys, counts = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(keys, kind="stable")  # quick on sorted runs
        keys, counts = keys[order], counts[order]
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        keys, counts = keys[starts], np.add.reduceat(counts, starts)
        if len(keys) <= MOST_TALLIED:
            return cls(keys, counts)
        # The lowest keys win a tie in every part alike, so that those are counted in full.
        kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_TALLIED])
        return cls(keys[kept], counts[kept])

    def candidates(self) -> Candidates:
        crowded_out = crowded_out_count(self.counts)
        is_kept = self.counts > crowded_out
        is_kept[self.counts.argmax()] = True  # so that there is one
        return Candidates(self.keys[is_kept], crowded_out)

    def variety(self, n_rows: int) -> Variety:
        return Variety(len(self.keys), 1 - self.counts[self.counts > 1].sum() / n_rows)


class FoldSums(NamedTuple):
    """For some cells, each a fold and a candidate: the rows, their weight and their outcomes.

    `values` has those that the columns take for the candidates at `places`.
    """

    cells: np.ndarray | slice
    sums: np.ndarray
    places: np.ndarray | slice
    values: np.ndarray

    @classmethod
    def of(
        cls,
        X: ColumnTable,
        folds: np.ndarray,
        weighted: np.ndarray,
        column_set: ColumnSet,
        candidates: Candidates,
    ) -> "FoldSums":
        places = _places_among(candidates.keys, _keys_of(X, column_set))
        rows, n_keys = np.flatnonzero(places >= 0), len(candidates.keys)
        row_cells = folds[rows].astype(np.intp) * n_keys + places[rows]
        cells, of_row = np.unique(row_cells, return_inverse=True)
        sums = [np.bincount(of_row, own) for own in (None, *weighted[:, rows])]
        examples = np.full(n_keys, -1)
        examples[places[rows]] = rows
        present = np.flatnonzero(examples >= 0)
        values = np.array([X.columns[j][examples[present]] for j in column_set], np.float64).T
        return cls(cells.astype(np.int32), np.array(sums, np.float32), present, values)

    @classmethod
    def added(cls, parts: Sequence["FoldSums"], candidates: Candidates) -> "FoldSums":
        """The total has all cells."""
        n_keys = len(candidates.keys)
        sums = np.zeros((len(parts[0].sums), (N_FOLDS + 1) * n_keys), np.float32)
        values = np.full((n_keys, parts[0].values.shape[1]), np.nan)
        for part in parts:
            for total, own in zip(sums, part.sums, strict=True):
                total[part.cells] += own
            values[part.places] = np.fmax(values[part.places], part.values)
        return cls(slice(None), sums, slice(None), values)


class FoldTable(NamedTuple):
    """`quantized` has each derived column's value by fold and key, and then a 0 for other keys."""

    table: EncodingTable
    keys: np.ndarray
    quantized: np.ndarray

    @classmethod
    def of(
        cls,
        column_set: ColumnSet,
        candidates: Candidates,
        total: FoldSums,
        fold_sizes: np.ndarray,
        in_time: bool,
        has_groups: bool,
    ) -> "FoldTable":
        """`OutOfFoldEncoder.fit`, with a fold's rows of one combination in place of a row."""
        n_rows, weights, *outcomes = total.sums.reshape(len(total.sums), N_FOLDS + 1, -1)
        informs = (
            np.tri(N_FOLDS + 1, k=-1, dtype=bool) if in_time else ~np.eye(N_FOLDS + 1, dtype=bool)
        )
        informs[:, HELD_OUT] = False

        def outside(by_fold: np.ndarray) -> np.ndarray:
            return np.array([by_fold[folds].sum(axis=0) for folds in informs])

        counts, others = n_rows.sum(axis=0, dtype=np.int64), outside(weights)
        quantized = np.zeros((1 + len(outcomes), GIVEN + 1, len(counts) + 1), np.int8)
        of_rows, of_keys = quantized[:, :GIVEN, :-1], quantized[:, GIVEN, :-1]
        of_keys[0], of_rows[0] = quantize_counts(counts), quantize_counts(counts - 1)
        if in_time or has_groups:  # a group may span blocks, so its whole fold is left out
            scales = fold_sizes.sum() / np.maximum(informs @ fold_sizes, 1)
            n_others = outside(n_rows) * scales.astype(np.float32)[:, None]
            of_rows[0] = quantize_counts(n_others if in_time else np.floor(n_others))
        steps = np.empty(len(outcomes))
        for k, sums in enumerate(outcomes):
            means = outside(sums)
            prior = _best_prior(means, others, sums, weights)
            means /= others + np.float32(prior)
            variance = np.einsum("fi,fi,fi", n_rows, means, means, dtype=float) / fold_sizes.sum()
            steps[k] = step_for(variance)
            of_rows[1 + k] = quantize(means / np.float32(steps[k]))
            of_keys[1 + k] = quantize(sums.sum(axis=0) / (weights.sum(axis=0) + prior) / steps[k])
        negligible = too_rare_count(column_set, counts, list(of_keys[1:]), steps)
        too_rare = max(negligible, candidates.crowded_out)
        kept = counts > too_rare
        of_keys *= kept
        of_rows *= (counts - 1 > too_rare) & (others > NO_WEIGHT)
        table = EncodingTable(column_set, total.values[kept], of_keys.T[kept], steps)
        return cls(table, candidates.keys, quantized)

    def columns_for(
        self, X: ColumnTable, folds: np.ndarray, varieties: Mapping[ColumnSet, Variety], *seed: int
    ) -> np.ndarray:
        """`varieties` are those of the table's own columns, together and each alone."""
        columns = self.quantized[
            :, folds, _places_among(self.keys, _keys_of(X, self.table.columns))
        ]
        for column_set, variety in varieties.items():
            columns[:, rows_to_mask_as_unseen(column_set, variety, folds, *seed)] = 0
        return np.ascontiguousarray(columns)


def _best_prior(
    outside: np.ndarray, others: np.ndarray, sums: np.ndarray, weights: np.ndarray
) -> float:
    """The arrays go by fold and key. One fold is taken at a time, to save memory."""
    errors = np.zeros(len(PRIORS))
    for fold in range(N_FOLDS):
        keys = np.flatnonzero(weights[fold] * (others[fold] > 0))
        errors += errors_by_prior(*(own[fold, keys] for own in (outside, others, sums, weights)))
    return PRIORS[errors.argmin()]
