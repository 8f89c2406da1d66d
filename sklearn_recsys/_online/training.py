"""The one `fit` of linear models and FMs: search for the number of epochs, and then refit."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.callbacks import Reporter
from .._base.stopping import Patience, warn_unless_better
from .._core.warn import warn
from .._loss.objective import Objective
from .model import DivergenceError, IterativeModel


class Learner(Protocol):
    """A model and the rows that it learns, in this process or on a cluster."""

    can_converge: bool

    @property
    def n_epochs(self) -> int: ...

    def epoch(self) -> float:
        """Learn every row once, and return the mean loss."""

    def validate(self) -> tuple[float, float | None]:
        """The validation loss, and the value of `scoring` if that is not the loss."""

    def constant_validation_loss(self) -> float | None: ...

    def completed(self) -> "Completed | None":
        """After the first epoch of a search: the refit, if it can tell that one epoch is best."""

    def finish(self) -> None:
        """Take the final small steps, if this learner has any."""

    def model(self) -> IterativeModel: ...


class Completed(NamedTuple):
    """`refit` has gone on through the validation rows. It has one epoch to report, and no more."""

    refit: Learner
    validation_loss: float


class Source(Protocol):
    """The rows that an estimator's `fit` was given."""

    has_validation: bool
    can_tune: bool  # whether each new learner follows the estimator's `auto_params_`

    def read(self, is_resumed: bool) -> int:
        """Check the rows, record the columns and classes, and count the training rows."""

    def begin(self, seed: int, resumed: IterativeModel | None) -> None:
        """Fix the model that every learner starts from."""

    def start(self, validation_fraction: float | None) -> Learner:
        """A fraction asks for validation rows: those that were given, or else that share."""

    def constant_loss(self, objective: Objective) -> float | None:
        """Of the best constant in a regression. None if all targets are equal."""


class Search(NamedTuple):
    """A model's course on the validation rows. `patience` followed the loss, or minus the score."""

    patience: Patience
    losses: list[float]
    scores: list[float]
    constant_loss: float | None
    refit: Learner | None = None  # if it has made one on the way

    @property
    def best(self) -> float:
        return min(self.patience.losses)


@dataclass
class Training:
    estimator: Any
    source: Source
    reporter: Reporter

    def run(self) -> None:
        estimator, source = self.estimator, self.source
        resumed = estimator._resume_or_forget()
        n_rows = source.read(bool(resumed))
        source.begin(resumed.seed if resumed else estimator._draw_seed(), resumed)
        self._n_iter_no_change = estimator._patience(n_rows)
        searches = source.has_validation or estimator._holds_out(bool(resumed), n_rows)
        tunes = searches and source.can_tune and not resumed
        alternatives = estimator._alternatives(n_rows) if tunes else []
        with self.reporter.task("fit", 2 + len(alternatives) if searches else 1):
            estimator.validation_loss_, estimator.validation_score_ = np.empty((2, 0))
            search = self._choose(alternatives, n_rows) if searches else None
            learner = (search and search.refit) or source.start(None)
            if search:
                with self.reporter.task("train", search.patience.n_best):
                    losses = list(self._epochs(learner, search.patience.n_best))
                if not (source.has_validation or self.reporter.was_stopped):
                    learner.finish()
            else:
                losses = self._until_converged(learner)
            estimator._model = learner.model()
            estimator.n_iter_, estimator.train_loss_ = len(losses), np.array(losses)
        warn_if_worse_than_constant(losses[-1], estimator._model.objective, source.constant_loss)

    def _epochs(self, learner: Learner, n_epochs: int) -> Iterator[float]:
        copy_of = self.estimator._copy_of
        for _ in self.reporter.steps("pass", range(n_epochs), lambda: copy_of(learner.model())):
            loss = learner.epoch()
            if self.estimator.verbose:
                print(f"pass {learner.n_epochs}: training loss {loss:.6g}")
            yield loss

    def _choose(self, alternatives: list[dict[str, float]], n_rows: int) -> Search:
        """Search at the usual `auto_params_` and at each alternative, and keep the best."""
        estimator, search = self.estimator, self._search()
        # The best of several searches gains a little by chance, and more so on few rows.
        to_beat = search.best - abs(search.best) / np.sqrt(n_rows)
        for values in alternatives:
            if self.reporter.was_stopped:
                break
            if estimator.verbose:
                print(f"trying {values}")
            kept, estimator.auto_params_ = estimator.auto_params_, values
            with suppress(DivergenceError):
                if (other := self._search()).best < to_beat:
                    search, to_beat, kept = other, other.best, values
            estimator.auto_params_ = kept
        self._record(search)
        if search.constant_loss:
            warn_unless_better(min(search.losses), search.constant_loss)
        return search

    def _search(self) -> Search:
        """Train a model past its best, to find out how many epochs that takes."""
        estimator = self.estimator
        learner = self.source.start(estimator.validation_fraction)
        patience = Patience(estimator.tol, self._n_iter_no_change)
        search = Search(patience, [], [], learner.constant_validation_loss())
        with self.reporter.task("search", estimator.max_iter):
            for _ in self._epochs(learner, estimator.max_iter):
                completed = None if search.losses else learner.completed()
                loss, score = (completed.validation_loss, None) if completed else learner.validate()
                search.losses.append(loss)
                if score is not None:
                    search.scores.append(score)
                self._record(search)  # for callbacks
                if estimator.verbose:
                    print(f"pass {learner.n_epochs}: validation loss {loss:.6g}")
                if patience.runs_out(loss if score is None else -score) or completed:
                    break
        return search._replace(refit=completed.refit) if completed else search

    def _record(self, search: Search) -> None:
        self.estimator.validation_loss_ = np.array(search.losses)
        self.estimator.validation_score_ = np.array(search.scores)

    def _until_converged(self, learner: Learner) -> list[float]:
        """Stop on the training loss, unless `tol` is 0. Return the loss of each epoch."""
        estimator = self.estimator
        patience = Patience(estimator.tol, self._n_iter_no_change)
        with self.reporter.task("train", estimator.max_iter):
            for loss in self._epochs(learner, estimator.max_iter):
                if patience.runs_out(loss) and estimator.tol > 0 and learner.can_converge:
                    break
        return patience.losses


def warn_if_worse_than_constant(
    loss: float, objective: Objective, constant_loss: Callable[[Objective], float | None]
) -> None:
    """A step that is far too large or too small gives a useless model, but a finite one."""
    baseline = np.log(objective.n_classes) if objective.n_classes else constant_loss(objective)
    if baseline is not None and loss > 3 * baseline:
        warn(
            f"The training loss is {loss:.3g}, and a constant prediction has {baseline:.3g}. "
            "Scale the features (with MaxAbsScaler, or FieldHasher's bins) and any large "
            "target, or change learning_rate.",
            ConvergenceWarning,
        )
