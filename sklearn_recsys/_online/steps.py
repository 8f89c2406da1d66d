"""Step sizes that follow the units of a regression target."""

from typing import NamedTuple

import numpy as np

from .._core.quantiles import weighted_quantile
from .._core.stored import require
from .._data.duplicates import WeightedRows
from .._loss.objective import Objective


class Units(NamedTuple):
    """The typical score, and the typical sizes of a change in it and of the loss's gradient."""

    center: float = 0.0
    score: float = 1.0
    gradient: float = 1.0

    @classmethod
    def from_state(cls, state: list[float]) -> "Units":
        units = cls(*map(float, state))
        require(np.isfinite(units).all() and min(units[1:]) > 0, "units are out of range")
        return units

    def with_intercept(self, fit_intercept: bool) -> "Units":
        """The center is part of the intercept, so a model without one has none."""
        return self if fit_intercept else self._replace(center=0.0)


def units_of(objective: Objective, data: WeightedRows) -> Units:
    """Steps in these units treat a price in cents like the same price in millions."""
    loss, targets, weights = objective.loss(), data.targets, data.weights
    mean = float(np.average(targets, weights=weights))
    spread = float(np.sqrt(np.average((targets - mean) ** 2, weights=weights))) or 1.0
    if loss.link == "log":
        return Units(float(objective.constant_scores(targets, weights)[0]), 1.0, spread)
    if loss.center:  # outliers are why it was chosen, so they must not set the scale
        median = weighted_quantile(targets, weights, 0.5)
        spread = 1.5 * weighted_quantile(np.abs(targets - median), weights, 0.5) or spread
        return Units(median, spread, min(spread, loss.delta))
    return Units(mean, spread, spread)
