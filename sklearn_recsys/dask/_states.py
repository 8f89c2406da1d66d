"""The state of an online model by column, in the terms that copies of it are merged in."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._core.rows import Rows
from .._data.duplicates import Groups
from ..fm._online_model import OnlineFM
from ..linear._fobos_rule import AdaptiveFOBOS, PlainFOBOS
from ..linear._ftrl_rule import FTRL
from ..linear._model import LinearModel
from ..linear._rda_rule import AdaptiveRDA, PlainRDA

Parts = dict[str, np.ndarray]


class State(ABC):
    """The last of any `columns` is the intercept."""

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


class Slots(NamedTuple):
    """Where a rule keeps what. Slot 0 always holds what the weight is a function of."""

    squares: int | None = None
    holds_root: bool = False  # of the squares
    stamp: int | None = None
    hand: int = 0  # the entry of the clock that the stamp records


SLOTS = {
    FTRL: Slots(squares=1, holds_root=True),
    AdaptiveRDA: Slots(squares=1),
    PlainRDA: Slots(),
    AdaptiveFOBOS: Slots(squares=2, holds_root=True, stamp=1),
    PlainFOBOS: Slots(stamp=1, hand=1),
}


class LinearState(State):
    model: LinearModel

    def _weights(self, entries: np.ndarray) -> np.ndarray:
        model = self.model
        intercept = model._weights(model.intercept_rule, entries[-1:])
        return np.concatenate([model._weights(model.rule, entries)[:-1], intercept])

    def read(self, columns: np.ndarray) -> Parts:
        entries, slots = self.model.table[columns], SLOTS[type(self.model.rule)]
        parts = {"weight": self._weights(entries), "squares": np.zeros(entries.shape[:2])}
        if slots.squares:
            parts["squares"] = entries[..., slots.squares] ** (1 + slots.holds_root)
        if not slots.stamp:
            parts["z"] = entries[..., 0]
        return parts

    def steps(self, parts: Parts) -> np.ndarray:
        model = self.model
        if SLOTS[type(model.rule)].squares:
            return model.rate / (model.settings["beta"] + 1e-20 + np.sqrt(parts["squares"]))
        decay = np.sqrt(model.clock[0] + 1) if model.settings["schedule"] == "invscaling" else 1
        return np.full_like(parts["squares"], model.rate / decay)

    def write(self, columns: np.ndarray, parts: Parts, n_rows: int) -> None:
        model, slots = self.model, SLOTS[type(self.model.rule)]
        model.rule.advance(model.clock, n_rows)
        entries, weights = model.table[columns], parts["weight"]
        if slots.squares:
            entries[..., slots.squares] = parts["squares"] ** (0.5 if slots.holds_root else 1)
        if slots.stamp:
            entries[..., 0], entries[..., slots.stamp] = weights, model.clock[slots.hand]
        else:
            threshold = model.settings["l1"] * (1 if type(model.rule) is FTRL else model.clock[0])
            thresholds = np.append(np.full(len(columns) - 1, threshold), 0)[:, None]
            entries[..., 0] = -2 * thresholds - 1
            slopes = self._weights(entries) / (thresholds + 1)
            entries[..., 0] = _sums_for(weights, slopes, thresholds, parts["z"])
        model.table[columns] = entries


def _sums_for(weights: np.ndarray, slopes: Any, thresholds: Any, z: np.ndarray) -> np.ndarray:
    """Solve `weights = -slopes * soft(sums, thresholds)`. At zero, evidence goes on adding up."""
    return np.where(weights != 0, -weights / slopes - np.copysign(thresholds, weights), z)


class MachineState(State):
    model: OnlineFM

    def read(self, columns: np.ndarray) -> Parts:
        model = self.model
        entries = np.concatenate([model.table[model.slots[columns[:-1]]], model.intercepts[None]])
        parts = {name: part.copy() for name, part in model._parts(entries).items()}
        is_new = np.flatnonzero(parts["shrink"][:-1, 0] == 0)
        parts["factors"][is_new] = self._first_factors(columns[is_new])
        return parts

    def _first_factors(self, columns: np.ndarray) -> np.ndarray:
        """They follow from the seed and the column. A row of no weight makes a model draw them."""
        model, n, width = self.model, len(columns), len(self.model.slots)
        blank = OnlineFM(
            model.objective, model.settings, model.seed, width, model.units, model.fields
        )
        if n:
            blank._give_slots(columns)
            rows = Rows(sp.csr_array((np.ones(n), columns, np.arange(n + 1)), (n, width)))
            blank._learn(rows, Groups(np.arange(n), *np.zeros((2, n))), np.inf, np.zeros(2))
        return blank._parts(blank.table[1 : n + 1])["factors"]

    def steps(self, parts: Parts) -> np.ndarray:
        rate, beta = self.model.steps[:2]
        if self.model.settings["solver"] == "sgd":
            return np.full_like(parts["squares"], rate)
        return rate / (beta + np.sqrt(parts["squares"]))

    def write(self, columns: np.ndarray, parts: Parts, n_rows: int) -> None:
        model, features = self.model, columns[:-1]
        if model.settings["solver"] == "ftrl":
            is_feature = (columns < len(model.slots))[:, None]
            l1, l2 = (penalty * is_feature for penalty in model.steps[2:4])
            slopes = 1 / (1 / self.steps(parts) + l2)
            parts["z"] = _sums_for(parts["weight"], slopes, l1, parts["z"])
        entries = np.zeros(parts["weight"].shape, model.intercepts.dtype)
        for name, part in model._parts(entries).items():
            part[:] = parts[name]
        model._give_slots(features[model.slots[features] == 0])
        model.table[model.slots[features]], model.intercepts[:] = entries[:-1], entries[-1]


def state_of(model: Any) -> State:
    return LinearState(model) if isinstance(model, LinearModel) else MachineState(model)
