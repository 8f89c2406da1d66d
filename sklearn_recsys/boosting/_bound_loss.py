"""A loss bound to the rows that it is measured on."""

from copy import copy
from typing import Any, Self

import numpy as np

from .._data.dataset import Dataset
from .._loss.losses import MultinomialLogLoss
from .._loss.objective import Objective
from ..tree._fixed_point import RowSums


class BoundLoss:
    """Scores have a row per output."""

    has_own_derivatives = False  # that its `loss` does not know

    def __init__(
        self, objective: Objective, data: Dataset, hessian_factor: float = 1, n_threads: int = 1
    ) -> None:
        self.objective, self.hessian_factor, self.n_threads = objective, hessian_factor, n_threads
        self.reported: Any = None  # what the loss measured at first, so that rounds can be compared
        self._bind(data)

    def _bind(self, data: Dataset) -> None:
        self.y, self.weights, self.loss = data.y, data.weights, self.objective.loss()
        self.offset = data.offset
        self.total_weight = len(data.y) if data.weights is None else data.weights.sum()
        if isinstance(self.loss, MultinomialLogLoss):
            self.loss.hessian_factor = self.hessian_factor

    def on(self, data: Dataset) -> Self:
        """The same loss on other rows."""
        other = copy(self)
        other._bind(data)
        return other

    def total(self, scores: np.ndarray) -> float:
        """Call it once the scores of a round are known, and before the next round's derivatives."""
        if self.reported is not None:
            self.loss.adapt(self.reported)
        return self.loss.total(scores, self.y, self.weights, self.n_threads)

    def start_round(self, scores: np.ndarray, measured: Any) -> None:
        self.loss.adapt(measured)

    def derivatives(
        self, scores: np.ndarray, output: int, with_hessians: bool, pairs: np.ndarray
    ) -> None:
        self.loss.derivatives(
            scores, self.y, self.weights, output, with_hessians, pairs, self.n_threads
        )

    def offer(self, scores: np.ndarray, output: int, with_hessians: bool, rows: RowSums) -> None:
        """Give a tree its derivatives, if possible without writing them out as doubles."""
        if self.has_own_derivatives:
            self.derivatives(scores, output, with_hessians, rows.derivatives)
        else:
            rows.follow(self.loss, scores, self.y, self.weights, output, with_hessians)
