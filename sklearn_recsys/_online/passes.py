"""Passes over the rows given to `fit`, and the choice of their number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .._base.callbacks import Reporter
from .._base.stopping import Patience
from .._core.rows import Rows
from .._data.duplicates import Groups
from .model import IterativeModel


@dataclass
class Passes:
    rows: Rows
    shuffle: bool
    max_iter: int
    tol: float
    n_iter_no_change: int
    verbose: bool
    n_threads: int
    reporter: Reporter
    copy_of: Callable[[IterativeModel], IterativeModel]

    def _each(self, model: IterativeModel, groups: Groups, n_passes: int) -> Iterator[float]:
        losses = model.passes(self.rows, groups, self.shuffle, self.n_threads)
        for _ in self.reporter.steps("pass", range(n_passes), lambda: self.copy_of(model)):
            loss = next(losses)
            if self.verbose:
                print(f"pass {model.n_passes}: training loss {loss:.6g}")
            yield loss

    def exactly(self, model: IterativeModel, groups: Groups, n_passes: int) -> list[float]:
        with self.reporter.task("train", n_passes):
            return list(self._each(model, groups, n_passes))

    def until_converged(self, model: IterativeModel, groups: Groups) -> list[float]:
        """Stop on the training loss, unless `tol` is 0. Return the loss of each pass."""
        patience = Patience(self.tol, self.n_iter_no_change)
        with self.reporter.task("train", self.max_iter):
            for loss in self._each(model, groups, self.max_iter):
                if patience.runs_out(loss) and self.tol > 0 and model.can_converge:
                    break
        return patience.losses

    def search(
        self, model: IterativeModel, groups: Groups, held_rows: Rows, held_groups: Groups
    ) -> Patience:
        """Train `model` past its best, to find out how many passes that takes."""
        patience = Patience(self.tol, self.n_iter_no_change)
        with self.reporter.task("search", self.max_iter):
            for _ in self._each(model, groups, self.max_iter):
                loss = model.mean_loss(held_rows, held_groups)
                if self.verbose:
                    print(f"pass {model.n_passes}: validation loss {loss:.6g}")
                if patience.runs_out(loss):
                    break
        return patience
