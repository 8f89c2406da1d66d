"""From the encoded training table to the columns that trees split on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .._core.objective import Objective
from .._core.tasks import Data
from .._core.threads import map_in_threads
from ..tree._binning import bin_table
from ..tree._rules import GrowthRules
from ..tree._table import ColumnTable
from ._cross_fitting import N_FOLDS, Cells, CrossFitter, merged, outcomes_of
from ._groups import FEW_CATEGORIES, CrossSearch, Regression, is_informative
from ._queries import QueryData
from ._rounds import Method, Rounds
from ._statistics import Group, Statistics
from ._targets import Targets

MOST_CATEGORIES_IN_SETS = 255
ROWS_PER_CATEGORY_IN_SETS = 500
MOST_ROWS_TO_SEARCH = 2**17
MOST_COLUMNS_TO_CROSS = 24
PILOT = Method(GrowthRules(None, 16, 1e-3, l2=10.0), True, False, 1.0)
PILOT_ROUNDS, PILOT_RATE, PILOT_BINS = 20, 0.35, 63


@dataclass
class FeatureMaker:
    """`data.X` is the whole table. `held` lists the rows that are held out, or is None."""

    data: Data | QueryData
    held: np.ndarray | None
    objective: Objective
    n_categories: Mapping[int, int]
    seed: int
    n_threads: int

    def __post_init__(self) -> None:
        X, targets, weights = self.data[:3]
        self._rows = None if weights is None or weights.all() else np.flatnonzero(weights)
        rows = slice(None) if self._rows is None else self._rows
        self._X = X if self._rows is None else X.take(self._rows)
        self._weights = np.ones(len(targets)) if weights is None else weights[rows]
        self._outcomes = outcomes_of(self.objective, targets[rows], self._weights)
        self._rng = np.random.default_rng([self.seed, 2**32])
        folds = self._deal_folds(rows)
        if self.held is not None:
            folds[np.isin(np.arange(X.shape[0])[rows], self.held, kind="table")] = N_FOLDS
        self._fitter = CrossFitter(self._X, self._outcomes, self._weights, folds)

    def _deal_folds(self, rows: slice | np.ndarray) -> np.ndarray:
        """A query stays together. Otherwise each fold gets its share of high and low targets."""
        if isinstance(self.data, QueryData):
            queries = self.data.queries[rows]
            return self._rng.integers(N_FOLDS, size=queries.max() + 1)[queries]
        order = self._rng.permutation(len(self._weights))
        order = order[np.argsort(self._outcomes[0, order] > 0, kind="stable")]
        folds = np.empty(len(order), np.uint8)
        folds[order] = np.arange(len(order)) % N_FOLDS
        return folds

    def learn(self, most_crosses: int, constrained: set[int]) -> tuple[Statistics, ColumnTable]:
        """Choose the groups. No statistic may depend on a `constrained` column."""
        weights = self._fitter.weights
        pairs = self._pairs(slice(None))
        groups: list[Group] = []
        hidden = []
        for j in self.n_categories:
            cells = self._fitter.cells((j,))
            n_seen = np.count_nonzero(np.bincount(cells.of_row))
            if n_seen > FEW_CATEGORIES:
                if n_seen > min(MOST_CATEGORIES_IN_SETS, len(weights) / ROWS_PER_CATEGORY_IN_SETS):
                    hidden.append(j)
                if is_informative(cells, pairs):
                    groups.append((j,))
        del pairs
        tables, columns = self._fit(groups)
        if most_crosses:
            so_far = Statistics(tables, hidden)
            crosses = self._find_crosses(so_far, columns, most_crosses, constrained)
            more_tables, more_columns = self._fit(crosses)
            tables, columns = tables + more_tables, columns + more_columns
        return Statistics(tables, hidden), self._extended(columns)

    def relearn(self, old: Statistics) -> tuple[Statistics, ColumnTable]:
        """For a warm start. The groups stay, because the old trees split on them."""
        tables, columns = self._fit([table.columns for table in old.tables])
        tables = [merged(*pair) for pair in zip(old.tables, tables, strict=True)]
        return Statistics(tables, old.hidden), self._extended(columns)

    def _pairs(self, rows: slice | np.ndarray) -> np.ndarray:
        weighted, weights = self._fitter.weighted[:, rows], self._fitter.weights[rows]
        pairs = np.empty((*weighted.shape, 2))
        pairs[..., 0], pairs[..., 1] = weighted, weights
        return pairs

    def _fit(self, groups: list[Group]) -> tuple[list, list[np.ndarray]]:
        fitted = map_in_threads(self._fitter.fit, groups, self.n_threads)
        return [table for table, _ in fitted], [c for _, columns in fitted for c in columns]

    def _extended(self, columns: list[np.ndarray]) -> ColumnTable:
        if self._rows is not None:
            padded = np.zeros((len(columns), self.data.X.shape[0]), np.int8)
            padded[:, self._rows] = np.reshape(columns, (len(columns), len(self._rows)))
            columns = list(padded)
        return self.data.X.with_columns(columns)

    def _find_crosses(
        self, statistics: Statistics, columns: list[np.ndarray], most: int, constrained: set[int]
    ) -> list[Group]:
        rows = np.concatenate(self._fitter.folds[:N_FOLDS])
        if len(rows) > MOST_ROWS_TO_SEARCH:
            rows = self._rng.choice(rows, MOST_ROWS_TO_SEARCH, replace=False)
        rows.sort()
        X = self._X.with_columns(columns).take(rows)
        usable = [
            j for j in range(self._X.shape[1]) if j not in constrained and _is_whole(X.columns[j])
        ]
        regressions, gains = self._run_pilot(statistics, X, rows)
        usable.sort(key=lambda j: (j not in self.n_categories, -gains[j]))
        cells = {j: Cells.of(X.columns[j]) for j in sorted(usable[:MOST_COLUMNS_TO_CROSS])}
        categorical = [j for j in cells if j in self.n_categories]
        return CrossSearch(cells, regressions, self.n_threads).run(categorical, most)

    def _run_pilot(
        self, statistics: Statistics, X: ColumnTable, rows: np.ndarray
    ) -> tuple[list[Regression], np.ndarray]:
        """What a small booster leaves unexplained, and its gain from each column."""
        weights = None if self.data.weights is None else self._fitter.weights[rows]
        visible, sizes = statistics.hide(X, self.n_categories)
        bins = bin_table(visible, None, weights, sizes, PILOT_BINS, self.n_threads)
        regressions, derivatives, gains = [], np.empty((len(rows), 2)), np.zeros(X.shape[1])
        for outcome, pairs in zip(self._outcomes, self._pairs(rows), strict=True):
            objective, values = Objective("squared_error"), outcome[rows]
            if self.objective.n_classes:
                objective, values = Objective("log_loss", 2), (values > 0).astype(float)
            targets = Targets(objective, values, weights, 0.0, 1.0, self.n_threads)
            scores = np.full((1, len(rows)), objective.constant_scores(values, weights)[0])
            rounds = Rounds(PILOT, bins, targets, scores, {}, PILOT_RATE, 1.0, 1.0, 0)
            for index in range(PILOT_ROUNDS):
                nodes = rounds.grow(index)[0].nodes
                gains += np.bincount(nodes["column"], nodes["gain"], len(gains))
            targets.derivatives(scores, 0, True, derivatives)
            regressions.append(Regression(pairs, scores[0], derivatives))
        return regressions, statistics.by_source(gains)


def _is_whole(column: np.ndarray) -> bool:
    """Whole numbers may be ids or calendar fields. Other numbers never repeat for a reason."""
    return column.dtype.kind != "f" or not (np.floor(column) < column).any()
