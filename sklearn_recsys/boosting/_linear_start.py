"""A linear model of the out-of-fold target encodings, from which the trees start.

The effects of many ids mostly add up, and trees need hundreds of noisy rounds to learn a long sum.
The model is written as a tree for each encoded column, so that it is stored, explained and exported
as the other rounds are.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._loss.base import ratios
from .._loss.objective import Objective
from ._encoding.crosses import FEW_CATEGORIES
from ._encoding.tables import EncodingTable, mean_columns, sources_of

MOST_ROWS = 2**17
ROWS_AT_ONCE = 2**11  # as floats, they stay in the cache
N_STEPS = 4
ROWS_PER_CATEGORY = 5000  # with fewer, a whole step on each category would be too noisy


class Term(NamedTuple):
    """One column's part of each row's score. Without values, it is Newton's step."""

    column: int
    values: Any = None
    slope: float = 0.0
    intercept: float = 0.0

    def scores(self) -> np.ndarray:
        return self.intercept + self.slope * self.values


def suits(objective: Objective) -> bool:
    loss = objective.loss()
    return objective.n_outputs == 1 and bool(loss.families) and not loss.center


def fit_slopes(objective: Objective, columns: Iterable[np.ndarray], data: Dataset) -> np.ndarray:
    """The intercept and the slopes, none of them negative, by Newton's method on a sample."""
    rows = slice(None, None, 1 + len(data.y) // MOST_ROWS)
    data, loss = data.take(rows), objective.loss()
    y = np.ascontiguousarray(data.y)
    weights = np.ones(len(y)) if data.weights is None else data.weights / data.weights.mean()
    design = np.array([np.ones(len(y), np.int8), *(column[rows].copy() for column in columns)])
    if data.offset is None:
        base = np.full(len(y), objective.constant_scores(y, weights)[0])
    else:
        sums_at = partial(objective.sums_at, y, weights, data.offset)
        base = data.offset[:, 0] + objective.constant_beside(sums_at)[0]

    def sums_in(block: slice, slopes: np.ndarray) -> tuple[Any, ...]:
        part, own = design[:, block].astype(float), weights[block]
        losses, gradients, hessians = loss.newton_terms(base[block] + slopes @ part, y[block])
        return own @ losses, part @ (own * gradients), (part * (own * hessians)) @ part.T

    def measure(slopes: np.ndarray) -> list[Any]:
        """The loss, its gradient and its Hessian."""
        parts = [slice(start, start + ROWS_AT_ONCE) for start in range(0, len(y), ROWS_AT_ONCE)]
        return list(map(sum, zip(*(sums_in(block, slopes) for block in parts), strict=True)))

    slopes, is_free = np.zeros(len(design)), np.ones(len(design), bool)
    total, gradient, hessian = measure(slopes)
    for _ in range(N_STEPS):
        curvature, step = hessian[np.ix_(is_free, is_free)], np.zeros(len(design))
        curvature += np.diag(1e-3 * np.diag(curvature) + 1e-12)
        step[is_free] = np.linalg.solve(curvature, gradient[is_free])
        for length in 1, 0.5, 0.2, 0.05:
            trial = slopes - length * step
            trial[1:] = np.maximum(trial[1:], 0)
            if (measured := measure(trial))[0] < total:
                slopes, is_free[1:], (total, gradient, hessian) = trial, trial[1:] > 0, measured
                break
    # The last digits depend on the threads of the BLAS.
    return np.array([float(f"{slope:.3g}") for slope in slopes])


def linear_columns(tables: Sequence[EncodingTable], n_columns: int) -> list[int]:
    """The positions of the encoded means, if ids are half the table. Otherwise trees do better."""
    n_ids = sum(len(table.columns) == 1 for table in tables)
    return mean_columns(tables, n_columns) if n_ids >= max(2, n_columns / 2) else []


def terms_of(objective: Objective, positions: list[int], data: Dataset, rows: Any) -> list[Term]:
    """For the encodings at these positions of the table, whose training rows `rows` selects."""
    if not (positions and suits(objective)):
        return []
    columns = [data.X.columns[j] for j in positions]
    intercept, *slopes = fit_slopes(objective, (c[rows] for c in columns), data).tolist()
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
) -> list[Term]:
    """The encoded columns, and then those with so few categories that they need no encoding."""
    n_columns = data.X.shape[1] - len(sources_of(tables))
    terms = terms_of(objective, linear_columns(tables, n_columns), data, rows)
    return terms and terms + [
        Term(j)
        for j, size in n_categories.items()
        if 1 < size <= min(FEW_CATEGORIES, len(data.y) / ROWS_PER_CATEGORY)
    ]
