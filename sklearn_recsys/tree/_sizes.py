"""What a least size, such as `min_samples_leaf`, comes to in weight."""

import math
from typing import NamedTuple

import numpy as np

from .._core.warn import warn
from .._data.dataset import Dataset

LIGHT = 0.05  # a mean weight


def lightest_of(sample_weight: np.ndarray | None) -> float | None:
    if sample_weight is None:
        return None
    return float(sample_weight.min(where=sample_weight > 0, initial=np.inf))


class Sizes(NamedTuple):
    """Of the training rows of positive weight."""

    n_rows: int
    total_weight: float
    lightest: float | None  # of `sample_weight`; None without one

    @classmethod
    def of(cls, data: Dataset, sample_weight: np.ndarray | None) -> "Sizes":
        total = len(data.y) if data.weights is None else float(data.weights.sum())
        return cls(data.count(), total, lightest_of(sample_weight))

    @property
    def row(self) -> float:
        """The weight that counts as one row. AdaBoost's weights, for one, add up to 1."""
        return min(self.total_weight / self.n_rows, 1.0)

    @property
    def penalty_unit(self) -> float:
        """Penalties count plain weight, as in XGBoost, unless that would leave nothing to learn."""
        return self.row if self.row < LIGHT or self.total_weight < 1 + 1e-6 else 1.0

    def in_weight(self, name: str, size: float, n_leaves: int = 1) -> float:
        """`size` bounds a node that has to hold `n_leaves` leaves."""
        if not 0 < size < 1:
            return size * self.row
        if self.lightest is None:
            return math.ceil(size * self.n_rows) * self.total_weight / self.n_rows
        if size <= n_leaves * self.lightest:
            warn(
                f"{name}={size} limits nothing: with sample_weight it is a weight, and the "
                f"lightest row has {self.lightest:.3g}. For a share of all the weight, pass "
                f"{size * self.total_weight / self.row:.6g}."
            )
        return size
