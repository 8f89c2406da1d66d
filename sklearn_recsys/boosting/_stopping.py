"""Early stopping: the rows that are held out, and their loss round by round."""

from collections.abc import Sequence

import numpy as np

from .._core.stopping import Patience
from .._core.tasks import Data
from ..tree._forest import Tree
from ..tree._table import as_matrix
from ._model import BoostedModel, add_trees
from ._targets import Targets


def hold_out(
    targets: np.ndarray, eligible: np.ndarray, fraction: float, by_class: bool, seed: int
) -> np.ndarray:
    """Pick a random share of the eligible rows."""
    order = np.flatnonzero(eligible).astype(np.uint32)
    if len(order) < 2:
        raise ValueError("Early stopping needs two rows or more. Set early_stopping=False.")
    np.random.default_rng(seed).shuffle(order)
    if by_class:  # evenly spaced picks then take each class's share
        order = order[np.argsort(targets.astype(np.int16)[order], kind="stable")]
    n_held = min(max(round(fraction * len(order)), 1), len(order) - 1)
    return np.sort(order[((np.arange(n_held) + 0.5) * (len(order) / n_held)).astype(np.intp)])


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
            if (
                len(history) < model.n_rounds or history[-1] != loss
            ):  # it was measured on other rows
                history = np.append(np.full(model.n_rounds - 1, np.inf), loss)
            for loss in history.tolist():
                patience.runs_out(loss)

    def _loss(self) -> float:
        return self.targets.mean_loss(np.ascontiguousarray(self.scores.T))

    def says_stop(self, trees: Sequence[Tree]) -> bool:
        """Take in one more round."""
        add_trees(trees, self.X, self.scores, self.targets.n_threads)
        return self.patience.runs_out(self._loss())
