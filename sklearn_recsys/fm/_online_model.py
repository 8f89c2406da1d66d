"""The learned state of a factorization machine under the online solvers."""

from typing import Any

import numpy as np

from .._core.grouping import Groups
from .._core.memory import aligned_zeros
from .._core.objective import Objective
from .._core.rows import Rows
from .._core.stored import require, stored_array, stored_columns
from .._online.model import OnlineModel
from .._online.steps import Units
from ._fields import Fields
from ._interactions import Anova, FieldPairs, Interactions, Pairs
from ._learner import Learner
from ._machine import Machine, check_model_fits

AUTO = {
    "sgd": {"learning_rate": 0.01, "l2": 0.0, "l2_factors": 0.04},
    "adagrad": {"learning_rate": 0.05, "l2": 0.0, "l2_factors": 0.04},
    "ftrl": {"learning_rate": 0.05, "l2": 0.0, "l2_factors": 0.04},
}
FACTOR_BETA = 2.0  # times beta, since a vector's AdaGrad sum covers all its factors


def entry_dtype(n_factors: int, n_vectors: int) -> np.dtype:
    """All that belongs to a feature lies together, in whole vectors of eight floats."""
    head = [("z", "f8"), ("squares", "f8"), ("weight", "f4"), ("shrink", "f4"), ("field", "i4")]
    squares = ("factor_squares", "f4", (n_vectors + (1 - n_vectors) % 8,))
    return np.dtype([*head, squares, ("factors", "f4", (n_vectors, n_factors + -n_factors % 8))])


class OnlineFM(OnlineModel):
    """`table` has an entry for each slot and output. It grows as features arrive."""

    def __init__(
        self,
        objective: Objective,
        settings: dict[str, Any],
        seed: int,
        n_features: int,
        units: Units,
        fields: Fields | None,
    ) -> None:
        super().__init__(objective, settings, seed)
        self.fields = fields
        self.degree = settings.get("degree", 2)
        self.n_vectors = fields.n_fields if fields else 1
        self._set_units(units)
        auto = AUTO[settings["solver"]]
        chosen = settings | {name: auto[name] for name in auto if settings[name] == "auto"}
        rate, beta = chosen["learning_rate"], max(chosen["beta"], 1e-20)
        penalties = chosen["l1"], chosen["l2"], FACTOR_BETA * beta, chosen["l2_factors"]
        self.steps = (rate, beta, *penalties, chosen["init_scale"])
        self.slots = np.zeros(n_features, np.int32)
        self.n_slots = 1
        self.intercepts = np.zeros(
            objective.n_outputs, entry_dtype(settings["n_factors"], self.n_vectors)
        )
        self.table = self._new_table(1)

    def _set_units(self, units: Units) -> None:
        self.units = units.with_intercept(self.settings["fit_intercept"])
        self.factor_unit = units.score ** (1 / self.degree)

    @property
    def steps_per_entry(self) -> int:
        return self.intercepts.nbytes * self.degree // 64 + 1

    def new_interactions(self) -> Interactions:
        kind = FieldPairs if self.fields else Pairs if self.degree == 2 else Anova
        n_vectors, n_padded = self.table.dtype["factors"].shape
        order = n_vectors if self.fields else self.degree
        return kind(n_padded, order, n_vectors, self.objective.n_outputs)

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
            self.table = table

    def _give_slots(self, new: np.ndarray) -> None:
        """A slot stays empty, and so counts as unseen, until its feature is first learned."""
        self._make_room(len(new))
        self.slots[new] = self.n_slots + np.arange(len(new))
        self.n_slots += len(new)

    def learn(self, rows: Rows, visits: Groups, totals: np.ndarray) -> None:
        is_unplaced = self.slots[rows.used_columns()] == 0
        if not self.fields:  # the kernel gives out the slots
            self._make_room(int(np.count_nonzero(is_unplaced)))
        else:
            self._give_slots(np.unique(rows.used_columns()[is_unplaced]))
            columns, fields = self.fields.of_columns(rows, visits.rows)
            is_new = self.table["shrink"][self.slots[columns], 0] == 0
            self.table["field"][self.slots[columns[is_new]]] = fields[is_new, None]
        super().learn(rows, visits, totals)

    def _learn(self, rows: Rows, visits: Groups, largest_score: float, totals: np.ndarray) -> bool:
        order, targets, weights = visits
        learner, loss = Learner(self, rows), self.objective.loss()
        try:
            return learner.learn(order, loss, targets, weights, largest_score, totals)
        finally:
            self.n_slots = learner.n_slots

    def machine(self) -> Machine:
        table, units = self.table, self.units
        return Machine(
            self.slots,
            units.offset + units.score * self.intercepts["weight"].astype(np.float64),
            table["weight"],
            table["factors"][..., : self.settings["n_factors"]],
            table["shrink"][:, 0],
            units.score,
            self.factor_unit,
            self.degree,
            table["field"][:, 0] if self.fields else None,
        )

    def _score(self, rows: Rows, order: np.ndarray, scores: np.ndarray) -> None:
        self.machine().score(rows, order, scores)

    def save(self, rows: Rows) -> Any:
        slots = self.slots[rows.used_columns()]
        slots = slots[slots > 0]
        return slots, _raw(self.table).take(slots, axis=0), self.intercepts.copy(), self.n_slots

    def restore(self, saved: Any) -> None:
        slots, entries, self.intercepts, n_slots = saved
        _raw(self.table)[n_slots : self.n_slots] = 0
        _raw(self.table)[slots] = entries

    def _parts(self, entries: np.ndarray) -> dict[str, np.ndarray]:
        """Views of what is worth storing, without the padding."""
        parts = {name: entries[name] for name in ("z", "squares", "weight", "shrink", "field")}
        parts["factor_squares"] = entries["factor_squares"][..., : self.n_vectors]
        return parts | {"factors": entries["factors"][..., : self.settings["n_factors"]]}

    def to_state(self) -> dict[str, Any]:
        seen = np.flatnonzero(self.slots)
        seen = seen[self.table["shrink"][self.slots[seen], 0] > 0]
        entries = np.concatenate([self.table[self.slots[seen]], self.intercepts[None]])
        parts = {name: part.copy() for name, part in self._parts(entries).items()}
        return (
            super().to_state() | parts | {"units": list(self.units), "seen": seen.astype(np.uint32)}
        )

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self._set_units(Units.from_state(state["units"]))
        seen = stored_columns(state, len(self.slots))
        entries: np.ndarray = np.zeros((len(seen) + 1, len(self.intercepts)), self.intercepts.dtype)
        for name, part in self._parts(entries).items():
            part[:] = stored_array(state, name, part.dtype, part.shape)
        fields = entries["field"]
        require(((fields >= 0) & (fields < self.n_vectors)).all(), "a field is out of range")
        self._give_slots(seen)
        self.table[1 : self.n_slots], self.intercepts[:] = entries[:-1], entries[-1]


def _raw(table: np.ndarray) -> np.ndarray:
    """NumPy copies records a field at a time, and bytes at once."""
    return table.view(np.uint8)
