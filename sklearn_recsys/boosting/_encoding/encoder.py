"""From the encoded training table to the columns that trees split on."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..._core.threads import map_in_threads
from ..._data.dataset import Dataset
from ..._data.encoded import ColumnTable
from ..._data.split import fold_numbers, latest_times, period_numbers
from ..._loss.objective import Objective
from .._linear_start import linear_columns
from .._queries import is_same_within
from .._resolved import most_crosses
from .crosses import FEW_CATEGORIES, CrossSearch, Others, Regression, is_informative
from .out_of_fold import (
    MAX_CLASSES,
    N_FOLDS,
    Codes,
    OutOfFoldEncoder,
    Variety,
    outcomes_of,
    standardized,
)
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
        X, has_weight = self.data.X, self.data.has_weight()
        self._has_all_rows = has_weight.all()
        self._rows = rows = slice(None) if self._has_all_rows else np.flatnonzero(has_weight)
        self._X, data = X if self._has_all_rows else X.take(rows), self.data.take(rows)
        self._queries, self._groups = data.queries, data.groups
        outcomes, weights = self._find_outcomes(data)
        self._rng = np.random.default_rng([self.seed, 2**32])
        is_held = np.zeros(X.shape[0], bool)
        if self.held_out is not None:
            is_held[self.held_out] = True
        is_held, times = is_held[rows], None if data.time is None else latest_times(data)
        # Training rows of a single time have no past, and would all look unseen.
        self.in_time = times is not None and bool((times[~is_held] > times.min()).any())
        if times is not None and self.in_time:
            self._folds = np.zeros(len(times), np.uint8)
            self._folds[~is_held] = period_numbers(N_FOLDS, times[~is_held])
        else:
            self._folds = fold_numbers(N_FOLDS, self._rng, self._probes[0] > 0, data.groups)
        # The pilot is tested on one fold: in time, the last.
        self._tested = self._folds.max() if self.in_time else 0
        self._folds[is_held] = N_FOLDS
        self._encoder = OutOfFoldEncoder(
            self._X, outcomes, weights, self._folds, data.groups, self.in_time
        )

    def _find_outcomes(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Return what is averaged, and its weights. Set the `_probes` that choices go by."""
        objective, y = self.objective, data.y
        weights = np.ones(len(y)) if data.weights is None else data.weights
        self._probes_classify = bool(objective.n_classes) and data.offset is None
        if data.offset is not None:  # encode what the offset leaves to learn
            y, weights = objective.residuals(y, weights, data.offset)
            if y.ndim == 2:
                self._probes = standardized(y[:MAX_CLASSES], None)
                return standardized(y[:MAX_CLASSES], weights), weights
        # Choices go by unweighted ranks, so that no few rows can decide them.
        self._probes = outcomes_of(objective, y, None, ranks=True)
        ranks = bool(objective.loss().center)  # a robust loss needs robust means
        return outcomes_of(objective, y, weights, ranks=ranks), weights

    def _others(self, rows: np.ndarray | slice) -> Others:
        groups = None if self._groups is None else self._groups[rows]
        return Others(groups, self._folds[rows] if self.in_time else None)

    def learn(
        self, max_crosses: int, constrained: set[int], unused: set[int]
    ) -> tuple[TargetEncoding, ColumnTable]:
        """No cross may depend on a `constrained` column, and trees see no `unused` one."""
        column_sets, rows_per_category = self._choose_columns()
        column_sets = [columns for columns in column_sets if columns[0] not in unused]
        rows_per_category |= dict.fromkeys(sorted(unused), 0)
        fitted = self._fit(column_sets)
        # With so many classes, only sets can tell the others apart.
        is_crowded = self.objective.n_classes > MAX_CLASSES
        thresholds = [SCARCE] if is_crowded else [PLENTY, ENOUGH, SCARCE]
        options = [
            tuple(j for j, n in rows_per_category.items() if n < threshold)
            for threshold in thresholds
        ]
        hidden, *others = dict.fromkeys(options)
        if not ((others or max_crosses) and np.ptp(self._folds[rows := self._sample()])):
            return self._finish(fitted, hidden)
        pilot = self._run_pilot(fitted, hidden, rows)
        if max_crosses:
            gains = by_source(pilot.gains, sources_of([table for table, _ in fitted]))
            search = self._cross_search(pilot, gains, rows, constrained)
            crosses = search.run(self.n_categories, max_crosses)
            # A cross says more beside the counts and means of its own columns.
            parts = {(j,) for cross in crosses for j in cross if j in rows_per_category}
            crossed = fitted + self._fit([*crosses, *sorted(parts - {*column_sets, *crosses})])
            # Effects drift, and trees combine numbers unaided: there crosses must prove themselves.
            has_numbers = any(j not in self.n_categories for cross in crosses for j in cross)
            needs_proof = self.in_time or has_numbers
            if crosses and (others or needs_proof):
                trial = self._run_pilot(crossed, hidden, rows)
                if needs_proof and not trial.beats(pilot):
                    crossed, trial = fitted, pilot
                pilot = trial
            fitted = crossed
        for fewer in others:
            trial = self._run_pilot(fitted, fewer, rows, rival=pilot)
            if trial.beats(pilot) and self._sets_help_new_rows(fitted, hidden, fewer, rows):
                pilot, hidden = trial, fewer
        return self._finish(fitted, hidden)

    def _sets_help_new_rows(
        self, fitted: Fitted, hidden: tuple[int, ...], fewer: tuple[int, ...], rows: np.ndarray
    ) -> bool:
        """Repeat a trial that sets have won, with the tested fold's targets in no encoding.

        A tree that knows both a category and its mean in the other folds can work out the targets
        of the row's own fold. That works on the tested fold too, but not on new rows.
        """
        shown = {*hidden} - {*fewer}
        leaky = [table.columns for table, _ in fitted if shown.intersection(table.columns)]
        if self.in_time or not leaky:
            return True
        encoder = self._encoder.holding_out(self._tested)
        anew = dict(zip(leaky, map_in_threads(encoder.fit, leaky, self.n_threads), strict=True))
        fitted = [anew.get(table.columns, (table, columns)) for table, columns in fitted]
        pilot = self._run_pilot(fitted, hidden, rows)
        return self._run_pilot(fitted, fewer, rows, rival=pilot).beats(pilot)

    def relearn(self, old: TargetEncoding) -> tuple[TargetEncoding, ColumnTable]:
        """For a warm start. The crosses stay, because the old trees split on them."""
        fitted = map_in_threads(self._encoder.refit, old.tables, self.n_threads)
        return self._finish(fitted, tuple(old.hidden))

    def _fit(self, column_sets: list[ColumnSet]) -> Fitted:
        return map_in_threads(self._encoder.fit, column_sets, self.n_threads)

    def _choose_columns(self) -> tuple[list[ColumnSet], dict[int, float]]:
        """Of the columns with many categories: those that inform, and the rows per category."""
        pairs, others = _with_unit_weights(self._probes), self._others(slice(None))
        informative, rows_per_category = set(), {}

        def examine(j: int) -> None:
            codes = self._encoder.codes_of((j,))
            if codes.n > FEW_CATEGORIES:
                n_rows = self._X.shape[0] / codes.n
                # One that is shared acts only in interactions, so it keeps its sets.
                if not (n_rows >= ENOUGH and self._is_shared_in_queries(codes)):
                    rows_per_category[j] = n_rows
                if is_informative(codes, pairs, others):
                    informative.add(j)

        map_in_threads(examine, list(self.n_categories), self.n_threads)
        return [(j,) for j in sorted(informative)], dict(sorted(rows_per_category.items()))

    def _is_shared_in_queries(self, codes: Codes) -> bool:
        return self._queries is not None and is_same_within(self._queries, codes.of_row)

    def _sample(self) -> np.ndarray:
        rows = np.flatnonzero(self._folds < N_FOLDS)
        if len(rows) <= MOST_ROWS_TO_SEARCH:
            return rows
        return np.sort(self._rng.choice(rows, MOST_ROWS_TO_SEARCH, replace=False))

    def _run_pilot(
        self, fitted: Fitted, hidden: tuple[int, ...], rows: np.ndarray, rival: Pilot | None = None
    ) -> Pilot:
        X = self._X.with_columns([c for _, columns in fitted for c in columns])
        encoding = TargetEncoding((), hidden)
        return Pilot.fit(
            encoding.hide(X).take(rows, self.n_threads),
            encoding.visible_sizes(self.n_categories),
            linear_columns([table for table, _ in fitted], self._X.shape[1]),
            self._probes[:MOST_OUTCOMES_TO_TRY, rows],
            self._probes_classify,
            self._folds[rows] == self._tested,
            self.n_threads,
            rival,
        )

    def _cross_search(
        self, pilot: Pilot, gains: np.ndarray, rows: np.ndarray, constrained: set[int]
    ) -> CrossSearch:
        columns = self._X.take(rows, self.n_threads).columns
        usable = [
            j for j, column in enumerate(columns) if j not in constrained and _is_whole(column)
        ]
        if self.in_time:  # the past means of a calendar field lag behind what trees learn of it
            usable = [j for j in usable if j in self.n_categories]
        usable.sort(key=lambda j: (j not in self.n_categories, -gains[j]))
        codes = {j: Codes.of(columns[j]) for j in sorted(usable[:MOST_COLUMNS_TO_CROSS])}
        pairs = _with_unit_weights(self._probes[:MOST_OUTCOMES_TO_TRY, rows])
        regressions = list(
            map(partial(Regression, self._others(rows)), pairs, pilot.scores, pilot.derivatives)
        )
        return CrossSearch(codes, regressions, self.n_threads)

    def _finish(
        self, fitted: Fitted, hidden: tuple[int, ...]
    ) -> tuple[TargetEncoding, ColumnTable]:
        def sources(table: EncodingTable) -> set[ColumnSet]:
            return may_be_unseen(table.columns, self.n_categories)

        column_sets = [*{columns for table, _ in fitted for columns in sources(table)}]
        rows = map_in_threads(self._rows_to_mask_as_unseen, column_sets, self.n_threads)
        masked, derived = dict(zip(column_sets, rows, strict=True)), []
        for table, columns in fitted:
            for column in columns:
                for column_set in sources(table):
                    column[masked[column_set]] = 0
                derived.append(self._padded(column))
        encoding = TargetEncoding([table for table, _ in fitted], hidden)
        return encoding, self.data.X.with_columns(derived)

    def _rows_to_mask_as_unseen(self, column_set: ColumnSet) -> np.ndarray:
        variety = self._encoder.variety(column_set)
        return rows_to_mask_as_unseen(column_set, variety, self._folds, self.seed)

    def _padded(self, column: np.ndarray) -> np.ndarray:
        if self._has_all_rows:
            return column
        padded = np.zeros(self.data.X.shape[0], np.int8)
        padded[self._rows] = column
        return padded


def may_be_unseen(column_set: ColumnSet, categorical: Container[int]) -> set[ColumnSet]:
    """A combination is new if it is so as a whole, or if one of its categories is."""
    return {column_set, *((j,) for j in column_set if j in categorical)}


def rows_to_mask_as_unseen(
    column_set: ColumnSet, variety: Variety, folds: np.ndarray, *seed: int
) -> np.ndarray:
    """Pick training rows to encode as unseen ids.

    If every id recurs, trees would otherwise never learn what to predict for a new one.
    """
    if variety.n_codes <= FEW_CATEGORIES or variety.lone_share >= LEAST_UNSEEN:
        return np.empty(0, np.intp)
    chances = np.random.default_rng([*seed, 2**33, *column_set]).random(len(folds), np.float32)
    return np.flatnonzero((chances < LEAST_UNSEEN - variety.lone_share) & (folds < N_FOLDS))


def _with_unit_weights(outcomes: np.ndarray) -> np.ndarray:
    pairs = np.ones((*outcomes.shape, 2))
    pairs[..., 0] = outcomes
    return pairs


def _is_whole(column: np.ndarray) -> bool:
    """Whole numbers may be ids or calendar fields. Other numbers never repeat for a reason."""
    return column.dtype.kind != "f" or not (np.floor(column) < column).any()


def encoding_choices(
    booster: Any, n_rows: int, clocks: list[int], has_time: bool
) -> tuple[int, set[int], set[int]]:
    """The arguments of `TargetEncoder.learn`."""
    model = booster._model
    most = most_crosses(booster._max_crosses, n_rows, model.objective.n_outputs)
    if clocks and not has_time and booster.max_crosses == "auto":
        most = 0  # random folds cannot tell which crosses outlast the drift
    unused = {*clocks} & model.schema.sizes.keys() if has_time else set()
    return most, {*booster._directions(model), *clocks}, unused


def would_encode(booster: Any, n_rows: int, has_time: bool) -> bool:
    """Whether a new fit could encode any column, alone or in a cross, or hide it as a clock."""
    sizes = booster._model.schema.sizes
    if not (sizes and booster.target_statistics):
        return False
    if has_time and booster._finds_rounds:
        return True
    return max(sizes.values()) > FEW_CATEGORIES or most_crosses(booster._max_crosses, n_rows, 1) > 0
