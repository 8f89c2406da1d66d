"""Early stopping: the rows that are held out, and their loss round by round."""

from collections.abc import Sequence

import numpy as np

from .._core.stopping import Patience
from .._core.tasks import Data
from ..tree._forest import Tree
from ..tree._table import as_matrix
from ._model import BoostedModel, add_trees
from ._targets import Targets

MAX_ROWS_TO_STRATIFY = 200_000  # past it, chance gives each class its share without a sort


def hold_out(
    targets: np.ndarray, eligible: np.ndarray, fraction: float, by_class: bool, seed: int
) -> np.ndarray:
    """Pick a share of the eligible rows: one at random from each of so many equal stretches."""
    n_rows, rng = int(np.count_nonzero(eligible)), np.random.default_rng(seed)
    if n_rows < 2:
        raise ValueError("Early stopping needs two rows or more. Set early_stopping=False.")
    n_held = min(max(round(fraction * n_rows), 1), n_rows - 1)
    bounds = np.arange(n_held + 1) * n_rows // n_held
    picks = rng.integers(bounds[:-1], bounds[1:])
    if by_class and n_rows < MAX_ROWS_TO_STRATIFY:
        rows = rng.permutation(np.flatnonzero(eligible))
        return np.sort(rows[np.argsort(targets[rows], kind="stable")[picks]])
    return picks if n_rows == len(eligible) else np.flatnonzero(eligible)[picks]


class Monitor:
    """`history` holds the held-out losses of the rounds that `model` has, as far as known."""

    def __init__(
        self,
        model: BoostedModel,
        data: Data,
        training: Targets,
        patience: Patience,
        history: np.ndarray,
    ) -> None:
        self.X = as_matrix(data.X)
        self.targets = training.for_rows(data.targets, data.weights)
        self.scores = model.scores(self.X, self.targets.n_threads)
        self.patience = patience
        if model.n_rounds:
            history, loss = history[: model.n_rounds], self._loss()
            is_of_other_rows = len(history) < model.n_rounds or history[-1] != loss
            if is_of_other_rows:
                history = np.append(np.full(model.n_rounds - 1, np.inf), loss)
            for loss in history.tolist():
                patience.runs_out(loss)

    def _loss(self) -> float:
        return self.targets.mean_loss(np.ascontiguousarray(self.scores.T))

    def says_stop(self, trees: Sequence[Tree]) -> bool:
        """Take in one more round."""
        add_trees(trees, self.X, self.scores, self.targets.n_threads)
        return self.patience.runs_out(self._loss())
