"""A fitted single tree with what it needs to read rows."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.rows import Rows
from .._data.encoded import as_matrix
from .._loss.objective import Objective
from ..tree._prediction import run_in_blocks
from ..tree._schema import Schema
from ._structure import SingleTree
from ._walker import Walker


class TreeModel:
    """If it `spreads`, a row with a missing value goes down every branch."""

    def __init__(
        self, objective: Objective, schema: Schema, tree: SingleTree, spreads: bool
    ) -> None:
        self.objective = objective
        self.schema = schema
        self.tree = tree
        self.spreads = spreads
        self._walker = Walker(tree, spreads)

    def values(self, X: Any, n_jobs: int | None) -> np.ndarray:
        out = np.zeros((X.shape[0], self.tree.values.shape[1]))
        return run_in_blocks(self._walker.add_values, self._walker.steps_per_row, X, out, n_jobs)

    def leaves(self, X: Any, n_jobs: int | None) -> np.ndarray:
        out = np.empty(X.shape[0], np.int32)
        return run_in_blocks(self._walker.find_leaves, self._walker.steps_per_row, X, out, n_jobs)

    def paths(self, X: Any) -> sp.csr_matrix:
        parts = self._walker.paths(Rows(as_matrix(X)))
        return sp.csr_matrix(parts, (X.shape[0], len(self.tree.nodes)))

    def to_state(self) -> dict[str, Any]:
        return self.tree.to_state() | {
            "objective": self.objective.to_state(),
            "schema": self.schema.to_state(),
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], objective: Objective, n_columns: int, spreads: bool
    ) -> "TreeModel":
        tree = SingleTree.from_state(state, n_columns, objective.n_classes or 1)
        return cls(objective, Schema.from_state(state["schema"], n_columns), tree, spreads)
