"""What the driver needs from a model, and what all share: units, updates and bookkeeping.

Every linear model and FM stores these keys:

    objective       the loss's name and constants, and the number of classes
    settings        the parameters that the state was built under; a compact copy adds `compact`
    seed, n_passes  what the order of the next epoch follows from
    units           the offset and the scales that `learning_rate="auto"` measured
    seen            the features that have any state
    progress        online solvers: the summed loss and weight behind `progressive_loss_`, and then
                    the recent sums, which older models lack
    largest_target  online solvers: the scale against which divergence is measured
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._core.blocks import blocks
from .._core.interrupts import uninterrupted
from .._core.quantiles import weighted_quantile
from .._core.rows import Rows
from .._core.scan import all_finite
from .._core.stored import require, stored_array
from .._data.duplicates import WeightedRows
from .._loss.base import LARGEST_LOG_MEAN
from .._loss.objective import Objective

# Splitting may make an epoch this many times longer than the data, or this long outright.
MAX_GROWTH = 4
FREE_UPDATES = 25_000
# A score this many times the largest target can only come from divergence.
DIVERGENCE_RATIO = 1e12
DIVERGED = (
    "Training diverged: the scores grew without bound. Scale the features (with MaxAbsScaler, or "
    "FieldHasher's bins), or lower learning_rate."
)
SMALL_STEP, MOST_SMALL_STEPS = 0.1, 100_000
RECENT_ROWS = 10_000  # the half-life of the recent sums, in a model that has none

# Each item unpacks as `array, where, values`. `array[where] = values` puts a model back as it was.
Journal = list[Iterable[Any]]


class DivergenceError(ValueError):
    """The steps were too large for the data."""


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
    if data.offset is not None:
        targets, weights = objective.residuals(targets, weights, data.offset)
    mean = float(np.average(targets, weights=weights))
    spread = float(np.sqrt(np.average((targets - mean) ** 2, weights=weights))) or 1.0
    if loss.link == "logit":
        center = objective.constant_scores(targets, weights)[0] if data.offset is None else 0.0
        return Units(float(center), 1.0, spread if data.offset is None else 1.0)
    if loss.link == "log":
        if data.offset is not None:  # the gradient is in counts, and not in rates
            errors = data.targets - mean * weights / data.weights
            spread = float(np.sqrt(np.average(errors**2, weights=data.weights))) or 1.0
        size = float(np.average(data.targets, weights=data.weights)) or 1.0
        spread *= loss.typical_hessian(size) / size  # from a residual to a gradient
        return Units(float(objective.constant_scores(targets, weights)[0]), 1.0, spread)
    if loss.center:  # outliers are why it was chosen, so they must not set the scale
        median = weighted_quantile(targets, weights, 0.5)
        spread = 1.5 * weighted_quantile(np.abs(targets - median), weights, 0.5) or spread
        return Units(median, spread, min(spread, loss.delta))
    return Units(mean, spread, spread)


def split_into_updates(data: WeightedRows) -> WeightedRows:
    """Turn a row of weight W into about W updates.

    One step of weight W teaches an online model far less than W steps of weight one.
    """
    if data.weights.max(initial=0) <= 1:
        return data
    budget = max(MAX_GROWTH * len(data.rows), FREE_UPDATES)
    weight_per_update = max(1.0, data.weights.sum() / budget)
    counts = np.maximum(np.rint(data.weights / weight_per_update), 1).astype(np.int64)
    shares = data._replace(weights=data.weights / counts)
    return shares.take(np.repeat(np.arange(len(counts)), counts))


def shuffled(
    updates: WeightedRows, seed: int, n_epochs_done: int, most: int | None = None
) -> WeightedRows:
    """The order depends on the epoch alone, so a resumed fit continues an unbroken one."""
    rng, n = np.random.default_rng([seed, n_epochs_done]), len(updates.rows)
    return updates.take(rng.choice(n, most, False) if most and most < n else rng.permutation(n))


def undo(journal: Journal) -> None:
    for array, where, values in journal:
        array[where] = values


@dataclass(eq=False, repr=False)
class IterativeModel(ABC):
    """A model that learns in place, epoch by epoch."""

    objective: Objective
    settings: dict[str, Any]  # the parameters that its state was built under
    seed: int
    n_features: int
    units: Units

    can_converge = True  # otherwise its training loss says nothing about when to stop

    def __post_init__(self) -> None:
        self.n_epochs = 0
        self._set_units(self.units)

    def _set_units(self, units: Units) -> None:
        self.units = units.with_intercept(self.settings["fit_intercept"])

    @property
    @abstractmethod
    def steps_per_entry(self) -> int:
        """The work that one non-zero of X causes."""

    @abstractmethod
    def epochs(
        self, rows: Rows, data: WeightedRows, shuffle: bool, n_threads: int
    ) -> Iterator[float]:
        """Learn the rows again and again, and yield the mean loss of each epoch."""

    def take_small_steps(self, rows: Rows, data: WeightedRows, n_threads: int) -> None:  # noqa: B027
        """Take out the noise that the last steps have left, if there is any."""

    @abstractmethod
    def _score(self, rows: Rows, order: np.ndarray, scores: np.ndarray) -> None: ...

    def _blocks(self, rows: Rows, n_updates: int) -> Iterator[slice]:
        return blocks(n_updates, (1 + rows.n_stored / rows.n_rows) * self.steps_per_entry)

    def scores_of(self, rows: Rows, order: np.ndarray) -> np.ndarray:
        scores = np.empty((len(order), self.objective.n_outputs))
        for block in self._blocks(rows, len(order)):
            self._score(rows, order[block], scores[block])
        if not all_finite(scores.ravel()):
            raise ValueError("X holds values so large that a score overflows. Scale the features.")
        return scores

    def scores(self, X: Any) -> np.ndarray:
        return self.scores_of(Rows(X), np.arange(X.shape[0]))

    def scores_with_offset(self, rows: Rows, data: WeightedRows) -> np.ndarray:
        scores = self.scores_of(rows, data.rows)
        return scores if data.offset is None else scores + data.offset

    def mean_loss(self, rows: Rows, data: WeightedRows) -> float:
        scores = self.scores_with_offset(rows, data)
        return self.objective.loss().mean(scores, data.targets, data.weights)

    def to_state(self) -> dict[str, Any]:
        return {
            "objective": self.objective.to_state(),
            "settings": self.settings,
            "seed": self.seed,
            "n_passes": self.n_epochs,
            "units": list(self.units),
        }

    def load(self, state: dict[str, Any]) -> None:
        """Fill a new model with what `to_state` gave."""
        self.n_epochs = int(state["n_passes"])
        require(self.n_epochs >= 0, "n_passes is negative")
        self._set_units(Units.from_state(state["units"]))


class OnlineModel(IterativeModel):
    """A model that learns a row at a time.

    `progress` holds sums over the rows that were scored before being learned; see `progress.pxd`.
    """

    def __post_init__(self) -> None:
        half_life = self.settings["half_life"]
        self.is_compact = "compact" in self.settings
        self.ages = half_life is not None and not self.is_compact
        self.decay = math.log(2) / half_life if self.ages else 0.0
        self.window = half_life if self.decay else RECENT_ROWS
        super().__post_init__()
        self.progress = np.zeros(4 + 2 * self.objective.n_outputs)
        self.largest_target = 1.0

    def progress_after(self, n_rows: int) -> np.ndarray:
        """What is left of it after more rows, to which their own totals can be added."""
        return np.append(self.progress[:2], self.progress[2:] * 0.5 ** (n_rows / self.window))

    @abstractmethod
    def step_sizes(self, columns: np.ndarray) -> np.ndarray:
        """The AdaGrad steps, by column and output, as scores. The last column is the intercept."""

    @abstractmethod
    def pruned_state(self, max_age: float) -> dict[str, Any]:
        """`to_state`, without the features that this many latest rows lack."""

    @abstractmethod
    def compact_state(self) -> dict[str, Any]:
        """The state of a model that only predicts."""

    @abstractmethod
    def retuned(self, settings: dict[str, Any]) -> "OnlineModel":
        """A copy that goes on under another rate and other penalties. A rate moves no weight."""

    @abstractmethod
    def _learn_blocks(
        self,
        rows: Rows,
        updates: WeightedRows,
        largest_score: float,
        totals: np.ndarray,
        n_threads: int,
        journal: Journal | None,
    ) -> bool:
        """False means divergence."""

    def learn(
        self,
        rows: Rows,
        updates: WeightedRows,
        totals: np.ndarray,
        n_threads: int = 1,
        journal: Journal | None = None,
    ) -> None:
        """Record the updates in `totals`, shaped as `progress`, and their changes in `journal`."""
        if not self.objective.n_classes:
            self.largest_target = float(np.abs(updates.targets).max(initial=self.largest_target))
        limit = DIVERGENCE_RATIO * self.largest_target
        if self.objective.kind.link == "log":
            limit = min(limit, LARGEST_LOG_MEAN)
        if not self._learn_blocks(rows, updates, limit, totals, n_threads, journal):
            raise DivergenceError(DIVERGED)

    def epochs(
        self, rows: Rows, data: WeightedRows, shuffle: bool, n_threads: int
    ) -> Iterator[float]:
        updates = split_into_updates(data) if shuffle else data
        while True:
            totals = np.zeros_like(self.progress)
            ordered = shuffled(updates, self.seed, self.n_epochs) if shuffle else updates
            self.learn(rows, ordered, totals, n_threads)
            if self.n_epochs == 0:  # later epochs score rows that the model has already learned
                self.progress = self.progress_after(len(ordered.rows)) + totals
            self.n_epochs += 1
            yield float(totals[0] / totals[1])

    def take_small_steps(self, rows: Rows, data: WeightedRows, n_threads: int) -> None:
        """Small steps move the common features, which hold the noise, and hardly the rare ones."""
        updates = shuffled(split_into_updates(data), self.seed, self.n_epochs, MOST_SMALL_STEPS)
        light = updates._replace(weights=SMALL_STEP * updates.weights)
        self.learn(rows, light, np.zeros_like(self.progress), n_threads)

    @contextmanager
    def undone_on_failure(self) -> Iterator[Journal]:
        """Yield the journal that `learn` has to keep."""
        journal: Journal = []
        counters = self.progress.copy(), self.largest_target
        try:
            yield journal
        except BaseException:
            with uninterrupted():
                undo(journal)
                self.progress, self.largest_target = counters
            raise

    def to_state(self) -> dict[str, Any]:
        own = {"progress": self.progress.copy(), "largest_target": self.largest_target}
        return super().to_state() | own

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        progress = stored_array(state, "progress", np.float64, (None,))
        # Older models have no recent sums.
        require(len(progress) in (2, len(self.progress)), "progress has the wrong length")
        self.progress[: len(progress)] = progress
        self.largest_target = float(state["largest_target"])
        require(self.largest_target >= 1, "largest_target is out of range")
