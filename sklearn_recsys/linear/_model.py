"""The learned state of a linear model.

It stores the keys of `_online/model.py`, where `n_features` in `seen` is the intercept, and these:

    clock    the number of rows, and the elapsed time of plain FOBOS
    entries  the state of the seen features, of shape (seen, outputs, slots). Each rule's file names
             its slots, and a `half_life` adds the row count at the last update. A compact copy's
             one slot is the weight.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._core.blocks import blocks
from .._core.memory import aligned_zeros, check_fits_in_memory, claim_pages
from .._core.rows import Rows
from .._core.stored import stored_array, stored_columns
from .._core.threads import count_threads
from .._data.duplicates import WeightedRows
from .._online.merging import Parts, State, sums_for
from .._online.model import Journal, OnlineModel, Units
from ._ageing_rule import Fading, Fixed
from ._backup import Backup
from ._fobos_rule import AdaptiveFOBOS, PlainFOBOS
from ._ftrl_rule import FTRL
from ._kernel import Walk, current_weights
from ._rda_rule import AdaptiveRDA, PlainRDA
from ._rule import Rule

DEFAULT_RATES = {"adagrad": 0.1, "invscaling": 0.1, "constant": 0.01}
LARGE_TABLE = 2**21  # numbers; clearing their pages takes milliseconds
USES_WORTH_A_COPY = 4  # of each entry, on average; then noting the first uses would cost more


@dataclass(eq=False, repr=False)
class LinearModel(OnlineModel):
    """`table` has an entry per feature and a last one for the intercept. See `_kernel.pyx`."""

    rule_type: Callable[..., Rule]

    def __post_init__(self) -> None:
        super().__post_init__()
        n_features, objective = self.n_features, self.objective
        self.fit_intercept = self.settings["fit_intercept"]
        shape = (n_features + 1, objective.n_outputs, self.rule.n_slots)
        check_fits_in_memory(
            8 * shape[0] * shape[1] * shape[2],
            f"A model of {n_features:,} features and {shape[1]:,} outputs",
            "Hash the features into fewer columns.",
        )
        self.table = aligned_zeros(shape)
        self.clock = np.zeros(2)

    def _set_units(self, units: Units) -> None:
        super()._set_units(units)
        schedule = self.settings.get("schedule", "adagrad")
        rate, beta, l1, l2 = (self.settings[name] for name in ("learning_rate", "beta", "l1", "l2"))
        if rate == "auto":
            # An AdaGrad step is a change of weight; a plain one is that per unit of gradient.
            rate = DEFAULT_RATES[schedule] * units.score
            rate /= 1.0 if schedule == "adagrad" else units.gradient
        decays = schedule == "invscaling"
        self.rate = rate
        self.beta = max(beta * units.gradient, 1e-100)
        self.bare_rules = [
            Fixed() if self.is_compact else self.rule_type(rate, self.beta, *penalties, decays)
            for penalties in ((l1, l2), (0.0, 0.0))
        ]
        self.rule, self.intercept_rule = (
            Fading(rule, self.decay) if self.ages else rule for rule in self.bare_rules
        )

    @property
    def steps_per_entry(self) -> int:
        return self.objective.n_outputs

    def _learn_blocks(
        self,
        rows: Rows,
        updates: WeightedRows,
        largest_score: float,
        totals: np.ndarray,
        n_threads: int,
        journal: Journal | None,
    ) -> bool:
        if journal is not None and not journal:
            journal += self.journal_for(rows, len(updates.rows))
        backup = journal[-1] if journal and isinstance(journal[-1], Backup) else None
        is_blank = self.clock[0] == 0
        if is_blank and LARGE_TABLE <= self.table.size <= 4 * rows.n_stored:
            claim_pages(self.table, count_threads(None))  # these rows will touch about all
        loss = self.objective.loss()
        for block in self._blocks(rows, len(updates.rows)):
            order, y, weights, offset = updates.take(block)
            walk = Walk(self, rows, order)
            if not walk.learn(loss, y, weights, offset, largest_score, totals, backup):
                return False
        return True

    def journal_for(self, rows: Rows, n_updates: int) -> Journal:
        """One that is good for this many updates in all, in any number of calls."""
        journal: Journal = [(self.clock, ..., self.clock.copy())]
        if n_updates * rows.n_stored >= USES_WORTH_A_COPY * rows.n_rows * len(self.table):
            return [*journal, (self.table, ..., self.table.copy())]
        backup = Backup(self.table, n_updates * rows.longest_row)
        return [*journal, (self.table, -1, self.table[-1].copy()), backup]

    def _score(self, rows: Rows, order: np.ndarray, scores: np.ndarray) -> None:
        Walk(self, rows, order).score(scores)

    def _weights(self, rule: Rule, entries: np.ndarray) -> np.ndarray:
        slots = np.array(entries.reshape(-1, rule.n_slots).T, order="C")
        return current_weights(rule, slots, self.clock).reshape(entries.shape[:2]) + 0.0  # no -0.0

    def coefficients(self) -> np.ndarray:
        """Shape (n_outputs, n_features). The state is only read."""
        features = self.table[:-1]
        result = np.empty(features.shape[1::-1])
        for block in blocks(len(features), 64 * self.steps_per_entry):
            result[:, block] = self._weights(self.rule, features[block]).T
        return result

    def intercepts(self) -> np.ndarray:
        return self.units.center + self._weights(self.intercept_rule, self.table[-1:])[0]

    def _seen(self) -> np.ndarray:
        return np.flatnonzero(self.table.any(axis=(1, 2)))

    def _weights_of(self, entries: np.ndarray, *, faded: bool = True) -> np.ndarray:
        """The last entry is the intercept's."""
        rule, last_rule = (self.rule, self.intercept_rule) if faded else self.bare_rules
        entries = entries[..., : rule.n_slots]
        weights = self._weights(rule, entries)
        weights[-1:] = self._weights(last_rule, entries[-1:])
        return weights

    def step_sizes(self, columns: np.ndarray) -> np.ndarray:
        entries, slots = self.table[columns], SLOTS[self.rule_type]
        roots = entries[..., slots.squares] ** (1 if slots.holds_root else 0.5)
        if self.ages:
            roots *= np.exp(self.decay * np.minimum(entries[..., -1] - self.clock[0], 0))
        return self.rate * self.units.gradient / (self.beta + roots)

    def pruned_state(self, max_age: float) -> dict[str, Any]:
        state = self.to_state()
        is_kept = self.clock[0] - state["entries"][:, 0, -1] <= max_age
        return state | {name: state[name][is_kept] for name in ("seen", "entries")}

    def compact_state(self) -> dict[str, Any]:
        seen = np.union1d(self._seen(), [self.n_features])
        weights = self._weights_of(self.table[seen])
        is_kept = weights.any(axis=1)
        return super().to_state() | {
            "settings": self.settings | {"compact": True},
            "clock": self.clock.copy(),
            "seen": seen[is_kept].astype(np.uint32),
            "entries": weights[is_kept, :, None],
        }

    def retuned(self, settings: dict[str, Any]) -> "LinearModel":
        seen, slots = np.union1d(self._seen(), [self.n_features]), SLOTS[self.rule_type]
        entries = self.table[seen]
        if slots.stamp:  # the shrinking that is due so far is paid at the old rates
            is_learned = entries.any(axis=2)
            entries[..., 0] = self._weights_of(entries, faded=False)
            entries[..., slots.stamp] = is_learned * self.clock[slots.hand]
        else:  # where a weight is not zero, it is linear in slot 0
            paced = replace(
                self, settings=self.settings | {"learning_rate": settings["learning_rate"]}
            )
            paced.clock, doubled = self.clock, entries.copy()
            doubled[..., 0] *= 2
            now = paced._weights_of(entries)
            gap, slope = self._weights_of(entries) - now, paced._weights_of(doubled) - now
            entries[..., 0] *= 1 + np.divide(gap, slope, out=np.zeros_like(gap), where=slope != 0)
        model = replace(self, settings=settings)
        own = {"clock": self.clock, "seen": seen.astype(np.uint32), "entries": entries}
        model.load(super().to_state() | own)
        return model

    def mergeable(self) -> "LinearState":
        return LinearState(self)

    def to_state(self) -> dict[str, Any]:
        seen = self._seen().astype(np.uint32)
        return super().to_state() | {
            "clock": self.clock.copy(),
            "seen": seen,
            "entries": self.table[seen],
        }

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.clock = stored_array(state, "clock", np.float64, (2,))
        seen = stored_columns(state, len(self.table))
        shape = (len(seen), *self.table.shape[1:])
        self.table[seen] = stored_array(state, "entries", np.float64, shape)


class Slots(NamedTuple):
    """Where a rule keeps what. Slot 0 always holds what the weight is a function of."""

    squares: int | None = None
    holds_root: bool = False  # of the squares
    stamp: int | None = None
    hand: int = 0  # the entry of the clock that the stamp records


SLOTS: dict[Any, Slots] = {
    FTRL: Slots(squares=1, holds_root=True),
    AdaptiveRDA: Slots(squares=1),
    PlainRDA: Slots(),
    AdaptiveFOBOS: Slots(squares=2, holds_root=True, stamp=1),
    PlainFOBOS: Slots(stamp=1, hand=1),
}


class LinearState(State):
    """The model by column, in the terms that copies of it are merged in."""

    def read(self, columns: np.ndarray) -> Parts:
        entries, slots = self.model.table[columns], SLOTS[type(self.model.rule)]
        parts = {"weight": self.model._weights_of(entries), "squares": np.zeros(entries.shape[:2])}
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
            rates = self.model._weights_of(entries) / (thresholds + 1)
            entries[..., 0] = sums_for(weights, rates, thresholds, parts["z"])
        model.table[columns] = entries
