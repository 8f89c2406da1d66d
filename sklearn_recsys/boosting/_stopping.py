"""Early stopping: the loss of the held-out rows, round by round."""

from collections.abc import Sequence

import numpy as np

from .._core.stopping import Patience
from .._core.tasks import Data
from ..tree._forest import Tree
from ..tree._table import as_matrix
from ._model import BoostedModel, add_trees
from ._targets import Targets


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
        self.targets = training.for_data(data)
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
