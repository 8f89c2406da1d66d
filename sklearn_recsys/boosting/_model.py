"""A fitted booster.

It stores these keys, and its forest's:

    objective   the loss's name and constants, and the number of classes
    seed        what later rounds draw from
    schema      for each categorical column, its position and its values in the order of their
                codes; for each column of times, its position and "time"
    baseline    the scores before any tree
    statistics  the target encoding: `hidden`, the columns that trees do not see, and `tables`. A
                table has its `columns`, the categories or combinations that occur (`cells`), their
                quantized values (`levels`), which trees see as further columns, and the `steps`
                between those values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.stored import require, stored_array
from .._data.encoded import as_matrix
from .._loss.objective import Objective
from ..tree._forest import Forest, Tree
from ..tree._prediction import run_in_blocks
from ..tree._predictor import Predictor
from ..tree._schema import Schema
from ._encoding.tables import TargetEncoding


def add_trees(trees: Sequence[Tree], X: Any, scores: np.ndarray, n_jobs: int | None) -> None:
    predictor = Predictor(Forest.of(trees))
    run_in_blocks(predictor.add_scores, predictor.steps_per_row, X, scores, n_jobs)


@dataclass(eq=False)
class BoostedModel:
    """A score is its baseline plus a leaf's value from each round. A round has a tree per score.

    The methods take X as the schema encodes it and the target encoding extends it.
    """

    objective: Objective
    schema: Schema
    encoding: TargetEncoding
    seed: int
    baseline: np.ndarray
    forest: Forest

    def __post_init__(self) -> None:
        self._predictor = Predictor(self.forest)
        self._tables_in_use: np.ndarray | None = None

    @property
    def n_rounds(self) -> int:
        return self.forest.n_trees // len(self.baseline)

    def tables_in_use(self, n_columns: int) -> np.ndarray:
        """The positions of the encoding's tables that some tree splits on."""
        if self._tables_in_use is None:
            nodes, tables = self.forest.nodes, self.encoding.tables
            derived = nodes["column"][nodes["left"] > 0].astype(np.int64) - n_columns
            width = tables[0].quantized.shape[1] if tables else 1
            self._tables_in_use = np.unique(derived[derived >= 0] // width)
        return self._tables_in_use

    def with_trees(self, trees: Sequence[Tree]) -> "BoostedModel":
        return replace(self, forest=Forest.of(trees))

    def trees(self) -> list[Tree]:
        return [self.forest.tree(index) for index in range(self.forest.n_trees)]

    def baselines(self, n_rows: int) -> np.ndarray:
        return self.baseline[None].repeat(n_rows, axis=0)

    def scores(self, X: Any, n_jobs: int | None) -> np.ndarray:
        add, steps = self._predictor.add_scores, self._predictor.steps_per_row
        return run_in_blocks(add, steps, X, self.baselines(X.shape[0]), n_jobs)

    def staged_scores(self, X: Any, n_jobs: int | None) -> Iterator[np.ndarray]:
        X = as_matrix(X)
        scores, trees, n_outputs = self.baselines(X.shape[0]), self.trees(), len(self.baseline)
        for start in range(0, len(trees), n_outputs):
            add_trees(trees[start : start + n_outputs], X, scores, n_jobs)
            yield scores.copy()

    def leaves(self, X: Any, n_jobs: int | None) -> np.ndarray:
        find, steps = self._predictor.find_leaves, self._predictor.steps_per_row
        leaves = np.empty((X.shape[0], self.forest.n_trees), np.int32)
        return run_in_blocks(find, steps, X, leaves, n_jobs)

    def to_state(self) -> dict[str, Any]:
        return self.forest.to_state() | {
            "objective": self.objective.to_state(),
            "schema": self.schema.to_state(),
            "statistics": self.encoding.to_state(),
            "seed": self.seed,
            "baseline": self.baseline,
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], objective: Objective, n_columns: int
    ) -> "BoostedModel":
        baseline = stored_array(state, "baseline", np.float64, (objective.n_outputs,))
        encoding = TargetEncoding.from_state(state["statistics"], n_columns)
        forest = Forest.from_state(state, n_columns + len(encoding.sources))
        require(forest.n_trees % len(baseline) == 0, "the last round lacks trees")
        schema = Schema.from_state(state["schema"], n_columns)
        return cls(objective, schema, encoding, int(state["seed"]), baseline, forest)
