"""Passes over the rows given to `fit`, and the choice of their number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .._core.grouping import Groups
from .._core.rows import Rows
from .._core.stopping import Patience
from .model import OnlineModel
from .visits import shuffled, split_into_visits


@dataclass
class Passes:
    rows: Rows
    shuffle: bool
    max_iter: int
    tol: float
    n_iter_no_change: int
    verbose: bool

    def _each(self, model: OnlineModel, groups: Groups, n_passes: int) -> Iterator[float]:
        """Learn the groups again and again, and yield the mean loss of each pass."""
        visits = split_into_visits(groups) if self.shuffle else groups
        for _ in range(n_passes):
            totals = np.zeros(2)
            order = shuffled(visits, model.seed, model.n_passes) if self.shuffle else visits
            model.learn(self.rows, order, totals)
            if model.n_passes == 0:  # later passes score rows that the model has already learned
                model.progress = model.progress + totals
            model.n_passes += 1
            loss = float(totals[0] / totals[1])
            if self.verbose:
                print(f"pass {model.n_passes}: training loss {loss:.6g}")
            yield loss

    def exactly(self, model: OnlineModel, groups: Groups, n_passes: int) -> list[float]:
        return list(self._each(model, groups, n_passes))

    def until_converged(self, model: OnlineModel, groups: Groups) -> list[float]:
        """Stop on the training loss, unless `tol` is 0. Return the loss of each pass."""
        patience = Patience(self.tol, self.n_iter_no_change)
        for loss in self._each(model, groups, self.max_iter):
            if patience.runs_out(loss) and self.tol > 0:
                break
        return patience.losses

    def search(
        self, model: OnlineModel, groups: Groups, held_out_loss: Callable[[OnlineModel], float]
    ) -> Patience:
        """Train `model` past its best, to find out how many passes that takes."""
        patience = Patience(self.tol, self.n_iter_no_change)
        for _ in self._each(model, groups, self.max_iter):
            loss = held_out_loss(model)
            if self.verbose:
                print(f"pass {model.n_passes}: validation loss {loss:.6g}")
            if patience.runs_out(loss):
                break
        return patience
