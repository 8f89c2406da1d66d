"""A linear model of the out-of-fold target encodings, from which the trees start.

The effects of many ids mostly add up, and trees need hundreds of noisy rounds to learn a long sum.
The model is written as a tree for each encoded column, so that it is stored, explained and exported
as the other rounds are.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._loss.base import ratios
from .._loss.objective import Objective
from ._design import newton_sums, scores_of
from ._encoding.crosses import FEW_CATEGORIES
from ._encoding.tables import EncodingTable, mean_columns, sources_of

MOST_ROWS = 2**17
N_STEPS = 4
ROWS_PER_CATEGORY = 5000  # with fewer, a whole step on each category would be too noisy


class Term(NamedTuple):
    """One column's part of each row's score. Without values, it is Newton's step."""

    column: int
    values: Any = None
    slope: float = 0.0
    intercept: float = 0.0
    rows: np.ndarray | None = None  # the training rows among the values, unless all are

    def scores(self) -> np.ndarray:
        return self.intercept + self.slope * self.values


def suits(objective: Objective) -> bool:
    loss = objective.loss()
    return objective.n_outputs == 1 and bool(loss.families) and not loss.center


def fit_slopes(
    objective: Objective, design: np.ndarray, data: Dataset, n_threads: int
) -> np.ndarray:
    """The intercept and the slopes, none of them negative, by Newton's method."""
    y, loss = np.ascontiguousarray(data.y), objective.loss()
    weights = np.ones(len(y)) if data.weights is None else data.weights / data.weights.mean()
    if data.offset is None:
        base = np.full(len(y), objective.constant_scores(y, weights)[0])
    else:
        sums_at = partial(objective.sums_at, y, weights, data.offset)
        base = data.offset[:, 0] + objective.constant_beside(sums_at)[0]

    pairs = np.empty((len(y), 2))

    def measure(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and the scores."""
        scores = (base + scores_of(design, slopes, n_threads))[None]
        return loss.total(scores, y, weights, n_threads), scores

    slopes, is_free = np.zeros(len(design)), np.ones(len(design), bool)
    total, scores = measure(slopes)
    for _ in range(N_STEPS):
        loss.derivatives(scores, y, weights, 0, True, pairs, n_threads)
        gradient, curvature = newton_sums(design[is_free], pairs, n_threads)
        curvature += np.diag(1e-3 * np.diag(curvature) + 1e-12)
        step = np.zeros(len(design))
        step[is_free] = np.linalg.solve(curvature, gradient)
        for length in 1, 0.5, 0.2, 0.05:
            trial = slopes - length * step
            trial[1:] = np.maximum(trial[1:], 0)
            if (measured := measure(trial))[0] < total:
                slopes, is_free[1:], (total, scores) = trial, trial[1:] > 0, measured
                break
    # The last digits of `solve` depend on the threads of the BLAS.
    return np.array([float(f"{slope:.3g}") for slope in slopes])


def linear_columns(tables: Sequence[EncodingTable], n_columns: int) -> list[int]:
    """The positions of the encoded means, if ids are half the table. Otherwise trees do better."""
    n_ids = sum(len(table.columns) == 1 for table in tables)
    return mean_columns(tables, n_columns) if n_ids >= max(2, n_columns / 2) else []


def terms_of(
    objective: Objective, positions: list[int], data: Dataset, rows: Any, n_threads: int
) -> list[Term]:
    """For the encodings at these positions of the table, whose training rows `rows` selects."""
    if not (positions and suits(objective)):
        return []
    columns = [data.X.columns[j] for j in positions]
    some = slice(None, None, 1 + len(data.y) // MOST_ROWS)
    sample = np.arange(data.X.shape[0], dtype=np.int32)[rows][some].astype(np.intp)
    design = np.array([np.ones(len(sample), np.int8), *(column.take(sample) for column in columns)])
    intercept, *slopes = fit_slopes(objective, design, data.take(some), n_threads).tolist()
    # The terms share the intercept, so that the model is about calibrated after each.
    shares = ratios(np.square(slopes), np.square(slopes).sum())
    terms = map(Term, positions, columns, slopes, intercept * shares)
    return sorted((term for term in terms if term.slope), key=lambda term: -term.slope)


def linear_start(
    objective: Objective,
    tables: Sequence[EncodingTable],
    n_categories: Mapping[int, int],
    data: Dataset,
    rows: Any,
    n_threads: int = 1,
) -> list[Term]:
    """The encoded columns, and then those with so few categories that they need no encoding."""
    n_columns = data.X.shape[1] - len(sources_of(tables))
    terms = terms_of(objective, linear_columns(tables, n_columns), data, rows, n_threads)
    return terms and terms + [
        Term(j)
        for j, size in n_categories.items()
        if 1 < size <= min(FEW_CATEGORIES, len(data.y) / ROWS_PER_CATEGORY)
    ]
