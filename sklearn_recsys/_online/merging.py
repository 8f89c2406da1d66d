"""Merges copies of an online model that each learned a partition from the same start.

Adding up their changes is right for a rare feature, which no copy has finished learning. It
overshoots for a common one, where every copy has made the whole correction. So a copy is taken to
go a share 1 - exp(-e) of a weight's way, where its effort e sums step size times Hessian over
the feature's rows. One model that saw all rows would go 1 - exp(-sum of e), and the added changes
are scaled to that. AdaGrad's sums and the clocks simply add up.

That treats each feature alone, but all of them together also shift the mean score, and every copy
corrects that in full. So the merged weights are moved until they shift it as the average copy did.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from .._core.rows import Rows
from .._data.duplicates import WeightedRows
from .moments import column_moments

OVERLAP = 2.0  # features that say the same thing, whose efforts add up
COUPLING = 0.3  # the share of a row's other features that count toward the effort on a factor
LOG_LOSS_HESSIAN = 0.2
REDUCERS = {"shrink": np.minimum, "field": np.maximum}  # all other parts add up


Parts = dict[str, np.ndarray]


class State(ABC):
    """The last of any `columns` is the intercept."""

    # Copies of a young model would all learn the same things. So a round of the first epoch has at
    # most this many partitions for each one that came before it.
    growth = 1.0

    def __init__(self, model: Any) -> None:
        self.model = model

    @abstractmethod
    def read(self, columns: np.ndarray) -> Parts:
        """At least the weights and the sums of their squared gradients, by column and output."""

    @abstractmethod
    def write(self, columns: np.ndarray, parts: Parts, n_rows: int) -> None:
        """Set what `read` gives, as of `n_rows` rows later."""

    @abstractmethod
    def steps(self, parts: Parts) -> np.ndarray:
        """The change of each weight for a unit of gradient."""


def sums_for(weights: np.ndarray, rates: Any, thresholds: Any, z: np.ndarray) -> np.ndarray:
    """Solve `weights = -rates * soft(sums, thresholds)`. At zero, evidence goes on adding up."""
    return np.where(weights != 0, -weights / rates - np.copysign(thresholds, weights), z)


class Change(NamedTuple):
    """What some copies learned. `parts` go by `columns`, of which the intercept is the last."""

    columns: np.ndarray
    parts: Parts
    shift: np.ndarray  # of the scores, summed over the rows
    progress: np.ndarray
    n_rows: int
    largest_target: float


def change_between(start: Any, model: Any, rows: Rows, updates: WeightedRows) -> Change:
    """`model` is a copy of `start` that has learned the updates."""
    moments = column_moments(rows, updates.rows, updates.weights)
    columns = np.flatnonzero(moments[:, 1] > 0)
    mass, sizes, squares = moments.take(columns, axis=0).T
    old, new = start.mergeable(), model.mergeable()
    before, after = old.read(columns), new.read(columns)
    if "shrink" in after:  # an FM scales large values down
        scales = np.append(after["shrink"][:-1, 0], 1)
        mass, sizes, squares = mass * scales, sizes * scales, squares * scales**2
    steps = 2 / (1 / old.steps(before) + 1 / new.steps(after)).mean(axis=1)
    steps *= _typical_hessian(model.objective, updates)
    efforts = [OVERLAP * steps * squares]
    if "factors" in after:
        efforts.append(steps * squares + COUPLING * sizes * (sizes * steps).sum() / sizes[-1])
    parts = {
        name: part if name in REDUCERS else part - before[name] for name, part in after.items()
    }
    parts["mass"], parts["effort"] = mass, np.column_stack(efforts)
    parts["way"] = -np.expm1(-parts["effort"])
    shift = _dot(mass, parts["weight"])
    progress = model.progress - start.progress_after(len(updates.rows))
    return Change(columns, parts, shift, progress, len(updates.rows), model.largest_target)


def _typical_hessian(objective: Any, updates: WeightedRows) -> float:
    if objective.n_classes:
        return LOG_LOSS_HESSIAN
    mean = float(np.average(updates.targets, weights=updates.weights))
    return objective.loss().typical_hessian(mean) or 1.0


def _dot(vector: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Not by BLAS, whose rounding depends on the worker's threads."""
    return (vector * matrix.T).sum(axis=1)


def added(changes: list[Change]) -> Change:
    columns = np.unique(np.concatenate([change.columns for change in changes]))
    parts = {
        name: np.full((len(columns), *part.shape[1:]), name == "shrink", part.dtype)
        for name, part in changes[0].parts.items()
    }
    for change in changes:
        places = np.searchsorted(columns, change.columns)
        for name, total in parts.items():
            total[places] = REDUCERS.get(name, np.add)(total.take(places, 0), change.parts[name])
    return Change(
        columns,
        parts,
        np.sum([change.shift for change in changes], axis=0),
        np.sum([change.progress for change in changes], axis=0),
        sum(change.n_rows for change in changes),
        max(change.largest_target for change in changes),
    )


def apply(change: Change, model: Any) -> None:
    state, sums = model.mergeable(), dict(change.parts)
    before = state.read(change.columns)
    scales = -np.expm1(-sums["effort"]) / np.maximum(sums["way"], 1e-300)
    for name, scale in zip(("weight", "factors"), scales.T, strict=False):
        sums[name] = (sums[name].T * scale).T
    # Weights that the penalty holds at zero stay there.
    direction = state.steps(before) * sums["mass"][:, None] * (sums["weight"] != 0)
    excess = _dot(sums["mass"], sums["weight"]) - change.shift
    sums["weight"] -= direction * (excess / np.maximum(_dot(sums["mass"], direction), 1e-300))
    after = {name: sums[name] + (0 if name in REDUCERS else part) for name, part in before.items()}
    state.write(change.columns, after, change.n_rows)
    model.progress = model.progress_after(change.n_rows) + change.progress
    model.largest_target = change.largest_target
