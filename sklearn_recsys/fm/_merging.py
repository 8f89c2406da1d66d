"""The state of an online FM by column, in the terms that copies of it are merged in."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from .._core.rows import Rows
from .._data.duplicates import WeightedRows
from .._online.merging import Parts, State, sums_for


class FMState(State):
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
            blank._learn(rows, WeightedRows(np.arange(n), *np.zeros((2, n))), np.inf, np.zeros(2))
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
