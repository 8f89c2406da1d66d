"""From the encoded training table to the columns that trees split on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..._core.threads import map_in_threads
from ..._data.dataset import Dataset
from ..._data.encoded import ColumnTable
from ..._data.split import fold_numbers
from ..._loss.objective import Objective
from .._queries import is_same_within
from .._resolved import most_crosses
from .crosses import FEW_CATEGORIES, CrossSearch, Regression, is_informative
from .out_of_fold import MAX_CLASSES, N_FOLDS, Codes, OutOfFoldEncoder, outcomes_of
from .pilot import Pilot
from .tables import ColumnSet, EncodingTable, TargetEncoding, by_source, sources_of

# Rows per category. With PLENTY, trees may also split a column's categories into two sets. Down to
# SCARCE, such splits stay if they clearly lower the validation error of a trial model, the pilot.
PLENTY, ENOUGH, SCARCE = 500, 40, 8
MOST_ROWS_TO_SEARCH = 2**17
MOST_COLUMNS_TO_CROSS = 24
MOST_OUTCOMES_TO_TRY = 4
LEAST_UNSEEN = 0.04  # the share of the training rows that must look like those of a new id

Fitted = list[tuple[EncodingTable, list[np.ndarray]]]  # each table, and the training rows' columns


@dataclass
class TargetEncoder:
    """`data.X` is the whole table. `held_out` lists the validation rows, or is None."""

    data: Dataset
    held_out: np.ndarray | None
    objective: Objective
    n_categories: Mapping[int, int]
    seed: int
    n_threads: int

    def __post_init__(self) -> None:
        X, targets, weights = self.data.X, self.data.y, self.data.weights
        weights = np.ones(len(targets)) if weights is None else weights
        self._has_all_rows = weights.all()
        self._rows = rows = slice(None) if self._has_all_rows else np.flatnonzero(weights)
        self._X = X if self._has_all_rows else X.take(rows)
        targets, weights = targets[rows], weights[rows]
        ranks = bool(self.objective.loss().center)  # a robust loss needs robust means
        outcomes = outcomes_of(self.objective, targets, weights, ranks=ranks)
        # Choices go by unweighted ranks, so that no few rows can decide them.
        self._probes = outcomes_of(self.objective, targets, None, ranks=True)
        self._rng = np.random.default_rng([self.seed, 2**32])
        self._queries = None if self.data.queries is None else self.data.queries[rows]
        folds = fold_numbers(N_FOLDS, self._rng, self._probes[0] > 0, self._queries)
        if self.held_out is not None:
            folds[np.isin(np.arange(X.shape[0])[rows], self.held_out, kind="table")] = N_FOLDS
        self._folds, self._encoder = folds, OutOfFoldEncoder(self._X, outcomes, weights, folds)

    def learn(
        self, max_crosses: int, constrained: set[int], n_events: float | None
    ) -> tuple[TargetEncoding, ColumnTable]:
        """No encoding may depend on a `constrained` column. `n_events` is of an aggregated log."""
        column_sets, rows_per_category = self._choose_columns(n_events or self._X.shape[0])
        fitted = self._fit(column_sets)
        options = [
            tuple(j for j, n in rows_per_category.items() if n < threshold)
            for threshold in self._thresholds(n_events)
        ]
        hidden, *others = dict.fromkeys(options)
        if not ((others or max_crosses) and self._folds[rows := self._sample()].any()):
            return self._finish(fitted, hidden)
        pilot = self._run_pilot(fitted, hidden, rows)
        if max_crosses:
            gains = by_source(pilot.gains, sources_of([table for table, _ in fitted]))
            search = self._cross_search(pilot, gains, rows, constrained)
            crosses = search.run(self.n_categories, max_crosses)
            fitted += self._fit(crosses)
            if crosses and others:
                pilot = self._run_pilot(fitted, hidden, rows)
        for fewer in others:
            if (trial := self._run_pilot(fitted, fewer, rows)).beats(pilot):
                pilot, hidden = trial, fewer
        return self._finish(fitted, hidden)

    def _thresholds(self, n_events: float | None) -> list[int]:
        if self.objective.n_classes > MAX_CLASSES:  # only sets can tell the other classes apart
            return [SCARCE]
        if n_events:  # its rows cannot be held out from each other
            return [ENOUGH]
        return [PLENTY, ENOUGH, SCARCE]

    def relearn(self, old: TargetEncoding) -> tuple[TargetEncoding, ColumnTable]:
        """For a warm start. The crosses stay, because the old trees split on them."""
        fitted = map_in_threads(self._encoder.refit, old.tables, self.n_threads)
        return self._finish(fitted, tuple(old.hidden))

    def _fit(self, column_sets: list[ColumnSet]) -> Fitted:
        return map_in_threads(self._encoder.fit, column_sets, self.n_threads)

    def _choose_columns(self, n_rows: float) -> tuple[list[ColumnSet], dict[int, float]]:
        """Of the columns with many categories: those that inform, and the rows per category."""
        pairs, rows_per_category = _with_unit_weights(self._probes), {}
        column_sets: list[ColumnSet] = []
        for j in self.n_categories:
            codes = self._encoder.count((j,))[0]
            if codes.n > FEW_CATEGORIES:
                rows_per_category[j] = n_rows / codes.n
                if rows_per_category[j] >= ENOUGH and self._is_shared_in_queries(codes):
                    del rows_per_category[j]  # it acts only in interactions, so it keeps its sets
                if is_informative(codes, pairs):
                    column_sets.append((j,))
        return column_sets, rows_per_category

    def _is_shared_in_queries(self, codes: Codes) -> bool:
        return self._queries is not None and is_same_within(self._queries, codes.of_row)

    def _sample(self) -> np.ndarray:
        rows = np.flatnonzero(self._folds < N_FOLDS)
        if len(rows) <= MOST_ROWS_TO_SEARCH:
            return rows
        return np.sort(self._rng.choice(rows, MOST_ROWS_TO_SEARCH, replace=False))

    def _run_pilot(self, fitted: Fitted, hidden: tuple[int, ...], rows: np.ndarray) -> Pilot:
        X = self._X.with_columns([c for _, columns in fitted for c in columns]).take(rows)
        return Pilot.fit(
            *TargetEncoding((), hidden).hide(X, self.n_categories),
            self._probes[:MOST_OUTCOMES_TO_TRY, rows],
            bool(self.objective.n_classes),
            self._folds[rows] == 0,
            self.n_threads,
        )

    def _cross_search(
        self, pilot: Pilot, gains: np.ndarray, rows: np.ndarray, constrained: set[int]
    ) -> CrossSearch:
        columns = self._X.take(rows).columns
        usable = [
            j for j, column in enumerate(columns) if j not in constrained and _is_whole(column)
        ]
        usable.sort(key=lambda j: (j not in self.n_categories, -gains[j]))
        codes = {j: Codes.of(columns[j]) for j in sorted(usable[:MOST_COLUMNS_TO_CROSS])}
        pairs = _with_unit_weights(self._probes[:MOST_OUTCOMES_TO_TRY, rows])
        regressions = list(map(Regression, pairs, pilot.scores, pilot.derivatives))
        return CrossSearch(codes, regressions, self.n_threads)

    def _finish(
        self, fitted: Fitted, hidden: tuple[int, ...]
    ) -> tuple[TargetEncoding, ColumnTable]:
        masked, derived = cache(self._rows_to_mask_as_unseen), []
        for table, columns in fitted:
            sources = {table.columns, *((j,) for j in table.columns if j in self.n_categories)}
            for column in columns:
                for column_set in sources:
                    column[masked(column_set)] = 0
                derived.append(self._padded(column))
        encoding = TargetEncoding([table for table, _ in fitted], hidden)
        return encoding, self.data.X.with_columns(derived)

    def _rows_to_mask_as_unseen(self, column_set: ColumnSet) -> np.ndarray:
        """Pick training rows to encode as unseen ids.

        If every id recurs, trees would otherwise never learn what to predict for a new one.
        """
        n_codes, lone_share = self._encoder.variety(column_set)
        if n_codes <= FEW_CATEGORIES or lone_share >= LEAST_UNSEEN:
            return np.empty(0, np.intp)
        rng = np.random.default_rng([self.seed, 2**33, *column_set])
        chances = rng.random(len(self._folds), np.float32)
        return np.flatnonzero((chances < LEAST_UNSEEN - lone_share) & (self._folds < N_FOLDS))

    def _padded(self, column: np.ndarray) -> np.ndarray:
        if self._has_all_rows:
            return column
        padded = np.zeros(self.data.X.shape[0], np.int8)
        padded[self._rows] = column
        return padded


def _with_unit_weights(outcomes: np.ndarray) -> np.ndarray:
    pairs = np.ones((*outcomes.shape, 2))
    pairs[..., 0] = outcomes
    return pairs


def _is_whole(column: np.ndarray) -> bool:
    """Whole numbers may be ids or calendar fields. Other numbers never repeat for a reason."""
    return column.dtype.kind != "f" or not (np.floor(column) < column).any()


def would_encode(booster: Any, n_rows: int) -> bool:
    """Whether a new fit could give any column, alone or in a cross, a target encoding."""
    sizes = booster._model.schema.sizes
    if not (sizes and booster.target_statistics):
        return False
    return max(sizes.values()) > FEW_CATEGORIES or most_crosses(booster.max_crosses, n_rows, 1) > 0
