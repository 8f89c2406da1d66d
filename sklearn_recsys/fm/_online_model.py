"""The learned state of a factorization machine under the online solvers.

One thread learns the rows in order. In a large batch the others work ahead of it: they look up the
features, get the memory for new ones, and copy old ones so that a failed call can be undone.

It stores the keys of `_online/model.py`, and these:

    weight, factors             by seen feature and output; the intercept comes last
    z, squares, factor_squares  the optimizer's sums, likewise; a compact copy lacks them
    shrink, field               the factor on each column's values, and its field
    clock                       with `half_life` or `inclusion_probability`, the number of rows
    stamps                      with `half_life`, the clock at each feature's last update

The "auto" values come from the estimator's `auto_params_`, and without it are the usual ones.
"""

from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.memory import aligned_zeros
from .._core.rows import Rows
from .._core.stored import require, stored_array, stored_columns
from .._core.threads import map_in_threads, run_ahead
from .._data.duplicates import WeightedRows
from .._online.merging import Parts, State, sums_for
from .._online.model import Journal, OnlineModel, Units
from ._field_pairs import FieldPairs
from ._fields import Fields
from ._inclusion import included
from ._interactions import Anova, Interactions, Pairs
from ._learner import Learner
from ._lookup import Lookup
from ._parameters import FMParameters, check_model_fits

AUTO = {
    "sgd": {"learning_rate": 0.01, "l2": 0.0, "l2_factors": 0.04},
    "adagrad": {"learning_rate": 0.05, "l2": 0.0, "l2_factors": 0.04},
    "ftrl": {"learning_rate": 0.05, "l2": 0.0, "l2_factors": 0.04},
}
# Factors start near zero and grow by each other, so with small steps the linear weights overfit
# first. And the penalty erases pair effects below its own size. Noisy data needs both as they are.
ALTERNATIVES = (
    {"learning_rate": 0.4, "l2_factors": 0.04},
    {"learning_rate": 0.2, "l2_factors": 0.01},
)
FACTOR_BETA = 2.0  # times beta, since a vector's AdaGrad sum covers all its factors
LOOKUP_STEPS = 16  # as much as keeps the `Lookup` of a block in the cache

Job = Callable[[], Any]
# A row, and a job on entries that no earlier row uses. It can run while those are being learned.
Chore = tuple[int, Job]


def _padded(n: int) -> int:
    return n + -n % 8


def entry_dtype(n_factors: int, n_fields: int | None) -> np.dtype:
    """All that belongs to a feature lies together, in whole vectors of eight floats.

    Those run along the factors, or in a field-aware machine along the fields.
    """
    head = [("z", "f8"), ("squares", "f8"), ("weight", "f4"), ("shrink", "f4"), ("field", "i4")]
    squares = ("factor_squares", "f4", (1 + _padded(n_fields or 0),))
    shape = (n_factors, _padded(n_fields)) if n_fields else (1, _padded(n_factors))
    return np.dtype([*head, squares, ("factors", "f4", shape)])


def compact_dtype(n_factors: int, n_fields: int | None) -> np.dtype:
    head = [("weight", "f4"), ("shrink", "f4"), ("field", "i4")]
    shape = (n_factors, n_fields) if n_fields else (1, n_factors)
    return np.dtype([*head, ("factors", "f4", shape)])


@dataclass(eq=False, repr=False)
class OnlineFM(OnlineModel):
    """`table` has an entry for each slot and output. It grows as features arrive.

    `clock` counts the rows. With a half-life, `stamps` has its value at each slot's last update.
    """

    fields: Fields | None
    tuned: dict[str, float]  # what "auto" stands for, where that may differ from AUTO

    def __post_init__(self) -> None:
        super().__post_init__()
        settings, fields = self.settings, self.fields
        self.accepted_labels: Any = None  # the estimator's `fields`, once found to match those
        self.n_vectors = fields.n_fields if fields else 1
        auto = AUTO[settings["solver"]] | self.tuned
        chosen = settings | {name: auto[name] for name in auto if settings[name] == "auto"}
        rate, beta = chosen["learning_rate"], max(chosen["beta"], 1e-20)
        penalties = chosen["l1"], chosen["l2"], FACTOR_BETA * beta, chosen["l2_factors"]
        self.steps = (rate, beta, *penalties, chosen["init_scale"])
        self.slots = np.zeros(self.n_features, np.int32)
        self.n_slots = 1
        layout = compact_dtype if self.is_compact else entry_dtype
        self.intercepts = np.zeros(
            self.objective.n_outputs,
            layout(settings["n_factors"], self.n_vectors if fields else None),
        )
        self.table = self._new_table(1)
        self.clock, self.stamps = np.zeros(1, np.int64), np.zeros(1, np.int64)
        self.is_selective = settings["inclusion_probability"] < 1 and not self.is_compact

    def _set_units(self, units: Units) -> None:
        super()._set_units(units)
        self.degree = self.settings.get("degree", 2)
        self.factor_unit = units.score ** (1 / self.degree)

    @property
    def steps_per_entry(self) -> int:
        return self.intercepts.nbytes * self.degree // 32 + LOOKUP_STEPS

    def new_interactions(self) -> Interactions:
        n_padded, n_outputs = self.table.dtype["factors"].shape[1], self.objective.n_outputs
        if self.fields:
            return FieldPairs(self.settings["n_factors"], n_padded, n_outputs)
        return (Pairs if self.degree == 2 else Anova)(n_padded, self.degree, n_outputs)

    def _new_table(self, n_slots: int) -> np.ndarray:
        check_model_fits(n_slots * self.intercepts.nbytes, n_slots - 1, self.settings["n_factors"])
        return aligned_zeros((n_slots, len(self.intercepts)), self.intercepts.dtype)

    def _make_room(self, n_new: int) -> None:
        n_slots = self.n_slots + n_new
        if n_slots > len(self.table):
            table = self._new_table(
                max(n_slots, min(len(self.table) * 3 // 2, len(self.slots) + 1))
            )
            _raw(table)[: self.n_slots] = _raw(self.table)[: self.n_slots]
            if self.ages:
                self.stamps = np.pad(self.stamps, (0, max(len(table) - len(self.stamps), 0)))
            self.table = table

    def _give_slots(self, columns: np.ndarray) -> np.ndarray:
        """Return their entries. Each stays empty, and counts as unseen, until it is learned."""
        self._make_room(len(columns))
        first = self.n_slots
        self.n_slots += len(columns)  # at once, so that Ctrl-C cannot make features share a slot
        self.slots[columns] = np.arange(first, self.n_slots, dtype=np.int32)
        return self.table[first : self.n_slots]

    def _prepare(
        self, rows: Rows, updates: WeightedRows, journal: Journal | None, n_threads: int
    ) -> list[Chore]:
        """Give out slots in order of arrival, which puts the common features on few pages.

        Return what is left to do. Getting pages from the system, for the new entries and for the
        journal's copy of the old ones, can take as long as learning them.
        """
        cohorts = rows.cohorts(n_threads)
        found = map_in_threads(
            self.slots.take, [columns for _, columns in cohorts], min(n_threads, len(cohorts) or 1)
        )
        self._make_room(sum(len(slots) - int(np.count_nonzero(slots)) for slots in found))
        chores: list[Chore] = []
        for (first_row, columns), slots in zip(cohorts, found, strict=True):
            if len(new_columns := columns[slots == 0]):
                new = self._give_slots(new_columns)
                chores.append((first_row, partial(new["z"].fill, 0)))  # to get their pages
                if journal is not None:
                    journal.append((_raw(new), ..., 0))
                slots = slots[slots > 0]
            if journal is not None:
                chores.append((first_row, partial(_save, _raw(self.table), slots, journal)))
                if self.ages:
                    chores.append((first_row, partial(_save, self.stamps, slots, journal)))
        if journal is not None:
            journal.append((self.clock, ..., self.clock.copy()))
            journal.append((self.intercepts, ..., self.intercepts.copy()))
        if self.fields:
            empty = rows.used_columns()[~self._has_entered(rows.used_columns())]
            fields = self.fields.of_columns(empty, rows, updates.rows, self.slots, self.n_slots)
            self.table["field"][self.slots[empty]] = fields[:, None]
        return chores

    def _has_entered(self, columns: np.ndarray) -> np.ndarray:
        return self.table["shrink"][self.slots[columns], 0] > 0

    def _learn_blocks(
        self,
        rows: Rows,
        updates: WeightedRows,
        largest_score: float,
        totals: np.ndarray,
        n_threads: int,
        journal: Journal | None,
    ) -> bool:
        """While one thread learns a block, the others prepare the next few."""
        if self.is_selective and len(updates.rows):
            draws = self.settings["inclusion_probability"], self.seed, self.clock[0]
            rows = Rows(included(rows.matrix, updates.rows, self._has_entered, *draws))
            updates = updates._replace(rows=np.arange(rows.n_rows))
        blocks = list(self._blocks(rows, len(updates.rows)))
        n_threads = n_threads if len(blocks) > 1 else 1
        chores, jobs = deque(self._prepare(rows, updates, journal, n_threads)), []
        for block in blocks:
            last_row = updates.rows[block].max()
            while chores and chores[0][0] <= last_row:
                jobs.append(chores.popleft()[1])
            jobs.append(partial(Lookup, self, rows, updates.rows[block]))
        learner, loss = Learner(self, rows.longest_row), self.objective.loss()
        with closing(run_ahead(jobs, n_threads)) as results:
            lookups = filter(None, results)  # a chore returns nothing
            for block, lookup in zip(blocks, lookups, strict=True):
                _, y, weights, offset = updates.take(block)
                if not learner.learn(lookup, loss, y, weights, offset, largest_score, totals):
                    return False
        return True

    def fm_parameters(self) -> FMParameters:
        table, units = self.table, self.units
        return FMParameters(
            self.slots,
            units.center + units.score * self.intercepts["weight"].astype(np.float64),
            table["weight"],
            self._factors_of(table),
            table["shrink"][:, 0],
            units.score,
            self.factor_unit,
            self.degree,
            table["field"][:, 0] if self.fields else None,
        )

    def _score(self, rows: Rows, order: np.ndarray, scores: np.ndarray) -> None:
        self.fm_parameters().score(rows, order, scores)

    def _parts(self, entries: np.ndarray) -> dict[str, np.ndarray]:
        """Views of what is worth storing, without the padding."""
        parts = {name: entries[name] for name in entries.dtype.names or ()}
        if not self.is_compact:
            parts["factor_squares"] = entries["factor_squares"][..., : self.n_vectors]
        return parts | {"factors": self._factors_of(entries)}

    def _factors_of(self, entries: np.ndarray) -> np.ndarray:
        """A view by vector and factor, however they lie."""
        factors = entries["factors"].swapaxes(-1, -2) if self.fields else entries["factors"]
        return factors[..., : self.n_vectors, : self.settings["n_factors"]]

    def step_sizes(self, columns: np.ndarray) -> np.ndarray:
        (rate, beta), slots = self.steps[:2], self.slots[columns[:-1]]
        roots = np.sqrt(np.vstack([self.table["squares"][slots], self.intercepts["squares"]]))
        if self.ages:
            ages = np.append(np.maximum(self.clock - self.stamps[slots], 0), 1)
            roots *= np.exp(-self.decay * ages)[:, None]
        shrinks = np.append(self.table["shrink"][slots, 0], 1)
        return self.units.score * rate * np.where(shrinks, shrinks, 1)[:, None] / (beta + roots)

    def pruned_state(self, max_age: float) -> dict[str, Any]:
        seen = self._seen()
        return self._state_of(seen[self.clock - self.stamps[self.slots[seen]] <= max_age])

    def compact_state(self) -> dict[str, Any]:
        return self.to_state() | {"settings": self.settings | {"compact": True}}

    def retuned(self, settings: dict[str, Any]) -> "OnlineFM":
        model, state = replace(self, settings=settings), self.to_state()
        if settings["solver"] == "ftrl":
            (old_rate, *old), (rate, beta, l1, l2) = self.steps[:4], model.steps[:4]
            z, weights, sizes = state["z"], state["weight"], beta + np.sqrt(state["squares"])
            z -= weights * sizes * (1 / rate - 1 / old_rate)
            if old[1:] != [l1, l2]:  # the intercept has no penalty
                weights[:-1] = ((z.clip(-l1, l1) - z) / (sizes / rate + l2))[:-1]
        model.load(state)
        return model

    def mergeable(self) -> "FMState":
        return FMState(self)

    def _seen(self) -> np.ndarray:
        columns = np.flatnonzero(self.slots)
        return columns[self._has_entered(columns)]

    def to_state(self) -> dict[str, Any]:
        return self._state_of(self._seen())

    def _state_of(self, seen: np.ndarray) -> dict[str, Any]:
        entries = np.concatenate([self.table[self.slots[seen]], self.intercepts[None]])
        parts = {name: part.copy() for name, part in self._parts(entries).items()}
        if self.ages or self.is_selective:
            parts["clock"] = self.clock.copy()
        if self.ages:
            parts["stamps"] = self.stamps[self.slots[seen]]
        return super().to_state() | parts | {"seen": seen.astype(np.uint32)}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        seen = stored_columns(state, len(self.slots))
        entries: np.ndarray = np.zeros((len(seen) + 1, len(self.intercepts)), self.intercepts.dtype)
        for name, part in self._parts(entries).items():
            part[:] = stored_array(state, name, part.dtype, part.shape)
        fields = entries["field"]
        require(((fields >= 0) & (fields < self.n_vectors)).all(), "a field is out of range")
        self._give_slots(seen)[:], self.intercepts[:] = entries[:-1], entries[-1]
        if self.ages or self.is_selective:
            self.clock = stored_array(state, "clock", np.int64, (1,))
            require(0 <= self.clock[0] < 2**62, "the clock is out of range")
        if self.ages:
            stamps = stored_array(state, "stamps", np.int64, (len(seen),))
            require(((stamps >= 0) & (stamps < self.clock)).all(), "a stamp is out of range")
            self.stamps[self.slots[seen]] = stamps


def _save(table: np.ndarray, slots: np.ndarray, journal: Journal) -> None:
    journal.append((table, slots, table.take(slots, axis=0)))


def _raw(table: np.ndarray) -> np.ndarray:
    """NumPy copies records a field at a time, and bytes at once."""
    return table.view(np.uint8)


class FMState(State):
    """The model by column, in the terms that copies of it are merged in."""

    growth = 0.125  # factors build on each other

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
        blank = replace(model)  # built anew from the same arguments
        if n:
            blank._give_slots(columns)
            rows = Rows(sp.csr_array((np.ones(n), columns, np.arange(n + 1)), (n, width)))
            lookup, zeros = Lookup(blank, rows, np.arange(n)), np.zeros(n)
            loss = blank.objective.loss()
            Learner(blank, 1).learn(lookup, loss, zeros, zeros, None, np.inf, blank.progress)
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
            rates = 1 / (1 / self.steps(parts) + l2)
            parts["z"] = sums_for(parts["weight"], rates, l1, parts["z"])
        entries = np.zeros(parts["weight"].shape, model.intercepts.dtype)
        for name, part in model._parts(entries).items():
            part[:] = parts[name]
        model._give_slots(features[model.slots[features] == 0])
        model.table[model.slots[features]], model.intercepts[:] = entries[:-1], entries[-1]
