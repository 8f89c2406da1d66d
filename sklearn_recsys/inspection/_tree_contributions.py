"""The contributions of trees and boosters, by the columns of X."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from .._core.blocks import blocks
from .._core.memory import check_fits_in_memory
from .._core.rows import Rows
from .._core.threads import count_threads
from .._data.encoded import ColumnTable
from ..boosting._encoding.tables import TargetEncoding, by_source
from ..boosting._model import BoostedModel
from ..decision_tree._estimator import TreeModel
from ..tree._prediction import MIN_STEPS_FOR_THREADS
from ._shapley import Shapley
from ._trees import end_to_end

Output = tuple[np.ndarray, Any]  # for one score: each row's baseline, and the contributions


class TreeGame:
    """The players are X's columns, each with its own target encodings, and the crosses."""

    def __init__(self, model: BoostedModel | TreeModel, n_columns: int) -> None:
        if isinstance(model, TreeModel):
            model.require_one_target("explained")
            self.tree, self.encoding = model.tree, TargetEncoding()
            roots, spreads = np.array([0, len(model.tree.nodes)]), model.spreads
        else:
            self.tree, self.encoding = end_to_end(model.forest), model.encoding
            roots, spreads = model.forest.roots, False
        columns, sources = self.tree.nodes["column"].copy(), self.encoding.sources
        # A cross plays under the first of its derived columns.
        firsts = {s: j for j, s in reversed(list(enumerate(sources, n_columns)))}
        stand_ins = [s[0] if len(s) == 1 else firsts[s] for s in sources]
        is_derived = columns >= n_columns
        columns[is_derived] = np.array(stand_ins, int)[columns[is_derived] - n_columns]
        self.columns = np.unique(columns[self.tree.nodes["n_children"] > 0])
        players = np.searchsorted(self.columns, columns).astype(np.int32)
        self.kernel = Shapley(self.tree, roots, players, spreads)
        self.roots, self.n_columns = roots, n_columns
        self.n_outputs = model.objective.n_outputs

    def play(
        self, X: Any, values: np.ndarray, n_jobs: int | None, trees: slice = slice(None)
    ) -> Output:
        """For the sum of some trees, with a value by node. X is encoded and extended."""
        n_rows, is_sparse = X.shape[0], sp.issparse(X)
        size = self.n_outputs * (12 * len(self.columns) if is_sparse else 8 * self.n_columns)
        check_fits_in_memory(n_rows * size, "The contributions", "Explain fewer rows at a time.")
        values = np.where(self.tree.nodes["n_children"] == 0, values, 0.0)
        baseline = np.add.reduceat(values * self.kernel.reach, self.roots[:-1])[trees].sum()
        parts = self._by_player(X, values, np.arange(len(self.roots) - 1)[trees].copy(), n_jobs)
        if is_sparse:
            found = sp.vstack([sp.csr_array(part) for _, part in parts], "csr")
            result = sp.csr_array((found.data, self.columns[found.indices], found.indptr), X.shape)
        else:
            result = np.empty((n_rows, self.n_columns))
            for block, part in parts:
                extended = np.zeros((len(part), X.shape[1]))
                extended[:, self.columns] = part
                result[block] = by_source(extended, self.encoding.sources)
        return np.full(n_rows, baseline), result

    def _by_player(
        self, X: Any, values: np.ndarray, trees: np.ndarray, n_jobs: int | None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        steps = self.kernel.steps_per_row * len(trees) / max(len(self.roots) - 1, 1)
        n_threads = count_threads(n_jobs) if X.shape[0] * steps > MIN_STEPS_FOR_THREADS else 1
        rows = None if isinstance(X, ColumnTable) else Rows(X)
        width = len(self.columns) if sp.issparse(X) else X.shape[1]
        for block in blocks(X.shape[0], steps / (16 * n_threads) + 8 * width):
            out = np.zeros((len(self.columns), block.stop - block.start))
            source, start = (rows, block.start) if rows else (Rows(X.matrix(block)), 0)
            self.kernel.add_values(source, start, trees, values, out, n_threads)
            yield block, out.T


_GAMES: WeakKeyDictionary[Any, TreeGame] = WeakKeyDictionary()


def game_of(model: BoostedModel | TreeModel, n_columns: int) -> TreeGame:
    """It takes longer to make than to play for a row. A fit replaces a model, never changes it."""
    if model not in _GAMES:
        _GAMES[model] = TreeGame(model, n_columns)
    return _GAMES[model]


def tree_contributions(estimator: Any, X: Any) -> Iterator[Output]:
    """X is checked."""
    model, n_jobs = estimator._model, estimator.n_jobs
    if isinstance(model, BoostedModel):
        estimator._require_no_init("explained")
    game = game_of(model, estimator.n_features_in_)
    values, n_outputs = game.tree.values, game.n_outputs
    for k in range(n_outputs):
        if isinstance(model, TreeModel):  # of two classes, the last
            yield game.play(X, values[:, k - n_outputs], n_jobs)
        else:
            baselines, contributions = game.play(X, values[:, 0], n_jobs, slice(k, None, n_outputs))
            yield baselines + model.baseline[k], contributions
