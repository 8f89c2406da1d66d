"""The state of a linear model by column, in the terms that copies of it are merged in."""

from typing import NamedTuple

import numpy as np

from .._online.merging import Parts, State, sums_for
from ._fobos_rule import AdaptiveFOBOS, PlainFOBOS
from ._ftrl_rule import FTRL
from ._rda_rule import AdaptiveRDA, PlainRDA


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
            rates = self._weights(entries) / (thresholds + 1)
            entries[..., 0] = sums_for(weights, rates, thresholds, parts["z"])
        model.table[columns] = entries
