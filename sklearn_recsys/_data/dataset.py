"""Checked training rows."""

from typing import Any, NamedTuple

import numpy as np


class Data(NamedTuple):
    """Checked input. Targets are float64: an amount, or the index of a class."""

    X: Any
    targets: np.ndarray
    weights: np.ndarray | None

    def targets_of(self, rows: np.ndarray) -> "Data":
        """Some rows' targets and weights, beside the same X."""
        weights = None if self.weights is None else self.weights[rows]
        return Data(self.X, self.targets[rows], weights)
