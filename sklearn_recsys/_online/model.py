"""What the driver needs from a model, and the bookkeeping that all online models share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from .._core.blocks import blocks
from .._core.grouping import Groups
from .._core.objective import Objective
from .._core.rows import Rows
from .._core.stored import require, stored_array

# A score this many times the largest target can only come from divergence.
DIVERGENCE_RATIO = 1e12


class OnlineModel(ABC):
    """A model that learns in place.

    `settings` holds the parameters that its state was built under. `progress` holds the summed
    loss and weight of the rows that were scored before they were learned.
    """

    def __init__(self, objective: Objective, settings: dict[str, Any], seed: int) -> None:
        self.objective = objective
        self.settings = settings
        self.seed = seed
        self.progress = np.zeros(2)
        self.n_passes = 0
        self.largest_target = 1.0

    @property
    @abstractmethod
    def steps_per_entry(self) -> int:
        """The work that one non-zero of X causes."""

    @abstractmethod
    def _learn(self, rows: Rows, visits: Groups, largest_score: float, totals: np.ndarray) -> bool:
        """Learn the visits, adding their loss and weight to `totals`. False means divergence."""

    @abstractmethod
    def _score(self, rows: Rows, order: np.ndarray, scores: np.ndarray) -> None: ...

    @abstractmethod
    def save(self, rows: Rows) -> Any:
        """Copy the state that learning these rows may change."""

    @abstractmethod
    def restore(self, saved: Any) -> None: ...

    def _blocks(self, rows: Rows, n_visits: int) -> Iterator[slice]:
        return blocks(n_visits, (1 + rows.n_stored / rows.n_rows) * self.steps_per_entry)

    def learn(self, rows: Rows, visits: Groups, totals: np.ndarray) -> None:
        if not self.objective.n_classes:
            self.largest_target = float(np.abs(visits.targets).max(initial=self.largest_target))
        for block in self._blocks(rows, len(visits.rows)):
            limit = DIVERGENCE_RATIO * self.largest_target
            if not self._learn(rows, visits.take(block), limit, totals):
                raise ValueError(
                    "Training diverged: the scores grew without bound. Scale the features (with "
                    "MaxAbsScaler, or FieldHasher's bins), or lower learning_rate."
                )

    def scores_of(self, rows: Rows, order: np.ndarray) -> np.ndarray:
        scores = np.empty((len(order), self.objective.n_outputs))
        for block in self._blocks(rows, len(order)):
            self._score(rows, order[block], scores[block])
        if not np.isfinite(scores).all():
            raise ValueError("X holds values so large that a score overflows. Scale the features.")
        return scores

    def scores(self, X: Any) -> np.ndarray:
        return self.scores_of(Rows(X), np.arange(X.shape[0]))

    def mean_loss(self, rows: Rows, groups: Groups) -> float:
        scores = self.scores_of(rows, groups.rows)
        return self.objective.loss().mean(scores, groups.targets, groups.weights)

    @contextmanager
    def undone_on_failure(self, rows: Rows) -> Iterator[None]:
        saved = self.save(rows)
        counters = self.progress.copy(), self.n_passes, self.largest_target
        try:
            yield
        except BaseException:
            self.restore(saved)
            self.progress, self.n_passes, self.largest_target = counters
            raise

    def to_state(self) -> dict[str, Any]:
        return {
            "objective": asdict(self.objective),
            "settings": self.settings,
            "seed": self.seed,
            "progress": self.progress.copy(),
            "n_passes": self.n_passes,
            "largest_target": self.largest_target,
        }

    def load(self, state: dict[str, Any]) -> None:
        """Fill a new model with what `to_state` gave."""
        self.progress = stored_array(state, "progress", np.float64, (2,))
        self.n_passes = int(state["n_passes"])
        self.largest_target = float(state["largest_target"])
        require(self.n_passes >= 0 and self.largest_target >= 1, "a counter is out of range")
