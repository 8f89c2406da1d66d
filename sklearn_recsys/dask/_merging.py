"""Merges copies of an online model that each learned a partition from the same start.

Adding up their changes is right for a rare feature, which no copy has finished learning. It
overshoots for a common one, where every copy has made the whole correction. So a copy is taken to
go a share 1 - exp(-e) of a weight's way, where its effort e sums step size times curvature over
the feature's rows. One model that saw all rows would go 1 - exp(-sum of e), and the added changes
are scaled to that. AdaGrad's sums and the clocks simply add up.

That judges each feature alone, but all of them together also shift the mean score, and every copy
corrects that in full. So the merged weights are moved until they shift it as the average copy did.
"""

from typing import Any, NamedTuple

import numpy as np

from .._core.rows import Rows
from .._data.duplicates import Groups
from ._moments import column_moments
from ._states import Parts, state_of

OVERLAP = 2.0  # features that say the same thing, whose efforts add up
COUPLING = 0.3  # the share of a row's other features that count toward the effort on a factor
LOG_LOSS_CURVATURE = 0.2
REDUCERS = {"shrink": np.minimum, "field": np.maximum}  # all other parts add up


class Change(NamedTuple):
    """What some copies learned. `parts` go by `columns`, of which the intercept is the last."""

    columns: np.ndarray
    parts: Parts
    shift: np.ndarray  # of the scores, summed over the rows
    progress: np.ndarray
    n_rows: int
    largest_target: float


def change_between(start: Any, model: Any, rows: Rows, visits: Groups) -> Change:
    """`model` is a copy of `start` that has learned the visits."""
    moments = column_moments(rows, visits.rows, visits.weights)
    columns = np.flatnonzero(moments[:, 1] > 0)
    mass, sizes, squares = moments.take(columns, axis=0).T
    old, new = state_of(start), state_of(model)
    before, after = old.read(columns), new.read(columns)
    if "shrink" in after:  # an FM scales large values down
        scales = np.append(after["shrink"][:-1, 0], 1)
        mass, sizes, squares = mass * scales, sizes * scales, squares * scales**2
    steps = 2 / (1 / old.steps(before) + 1 / new.steps(after)).mean(axis=1)
    steps *= _curvature(model.objective, visits)
    efforts = [OVERLAP * steps * squares]
    if "factors" in after:
        efforts.append(steps * squares + COUPLING * sizes * (sizes * steps).sum() / sizes[-1])
    parts = {
        name: part if name in REDUCERS else part - before[name] for name, part in after.items()
    }
    parts["mass"], parts["effort"] = mass, np.column_stack(efforts)
    parts["way"] = -np.expm1(-parts["effort"])
    shift, progress = _dot(mass, parts["weight"]), model.progress - start.progress
    return Change(columns, parts, shift, progress, len(visits.rows), model.largest_target)


def _curvature(objective: Any, visits: Groups) -> float:
    """Of the loss at a typical row."""
    if objective.name == "poisson":
        return float(np.average(visits.targets, weights=visits.weights)) or 1.0
    return LOG_LOSS_CURVATURE if objective.n_classes else 1.0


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
    state, sums = state_of(model), dict(change.parts)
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
    model.progress = model.progress + change.progress
    model.largest_target = change.largest_target
