"""`fit` for linear models and FMs: passes made of `partial_fit` calls, one for each partition."""

import math
from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed
from distributed import Client

from .._base.callbacks import Reporter
from .._core.rows import Rows
from .._data.duplicates import Groups, in_arrival_order
from .._online.estimator import OnlineEstimator
from .._online.passes import Passes
from ..fm._base import Factorization
from ._census import Census, Share, count_all, find_all_classes, learned_by
from ._merging import Change, added, apply, change_between
from ._partitions import Batch, Partitions, reduced, shared

# Copies of a young model would all learn the same things, so a round of the first pass has at most
# as many partitions as came before it. Factors build on each other, and get this share of that.
FACTOR_GROWTH = 0.125


def fit_online(
    estimator: OnlineEstimator,
    client: Client,
    partitions: Partitions,
    validation: Partitions | None,
    reporter: Reporter,
    n_copies: int,
) -> None:
    """It chooses the number of passes as a local fit does."""
    if not hasattr(estimator, "partial_fit"):
        raise ValueError(
            f"solver={estimator.solver!r} cannot be distributed, because it needs all rows at "
            'once. Use solver="adagrad", "ftrl" or "sgd".'
        )
    is_resumed = estimator.warm_start and estimator.__sklearn_is_fitted__()
    if is_resumed:
        estimator._check_unchanged()
    else:
        estimator._forget()
    counts = count_all(estimator, client, partitions)
    find_all_classes(estimator, counts)
    census = Census.of(estimator, partitions, counts)
    held = census.of_validation(estimator, client, validation) if validation else None
    start = census.reader(estimator)
    seed = estimator._model.seed if is_resumed else estimator._draw_seed()
    origin = shared(start)
    if not is_resumed:
        origin = census.partitions.task(0, _begin, origin, seed)

    splits = estimator._holds_out(is_resumed, census.n_rows)
    searched = census.shares(estimator.validation_fraction if splits and not held else 0, seed)
    judges: Any = (held.partitions, held.all_held()) if held else (census.partitions, searched)
    nothing: Any = None  # a remote model has its rows already
    passes = Passes(
        nothing,
        False,
        estimator.max_iter,
        estimator.tol,
        estimator._patience(census.n_rows),
        bool(estimator.verbose),
        1,
        reporter,
        lambda remote: remote.fetch()._model,  # type: ignore[attr-defined]
    )

    growth = FACTOR_GROWTH if isinstance(estimator, Factorization) else 1.0

    def remote(shares: list[Share]) -> Any:
        return RemoteModel(client, census.partitions, shares, n_copies, origin, growth)

    origin = client.persist(origin)
    fitted = client.compute(origin, sync=True)
    _adopt(estimator, fitted)  # callbacks see the fitted attributes
    with reporter.task("fit", 2 if held or splits else 1):
        search = passes.search(remote(searched), nothing, *judges) if held or splits else None
        model = remote(census.shares(0, seed))
        if search:
            losses = passes.exactly(model, nothing, search.n_best)
        else:
            losses = passes.until_converged(model, nothing)
        _adopt(estimator, model.fetch())
        estimator.n_iter_, estimator.train_loss_ = len(losses), np.array(losses)
        estimator.validation_loss_ = np.array(search.losses if search else [])
    estimator._warn_if_astray(losses[-1], _stand_in(census, estimator))


def _adopt(estimator: OnlineEstimator, fitted: OnlineEstimator) -> None:
    estimator.__dict__.update(learned_by(fitted))


def _stand_in(census: Census, estimator: OnlineEstimator) -> Groups:
    """Two targets with about the mean and the spread of all."""
    spread = np.sqrt(max(census.moments[1] / census.totals.sum() - census.mean**2, 0))
    targets = census.mean + np.array([-spread, spread])
    if estimator._model.objective.name == "poisson":
        targets = np.array([0, census.mean + spread**2 / (census.mean or 1)])
        share = census.mean / (targets[1] or 1)
        return Groups(np.arange(2), targets, np.array([1 - share, share]))
    return Groups(np.arange(2), targets, np.ones(2))


@dataclass
class RemoteModel:
    """What `Passes` needs of a model. Dask recomputes it from its tasks if a worker is lost."""

    client: Client
    partitions: Partitions
    shares: list[Share]
    n_copies: int
    estimator: Delayed
    growth: float
    n_passes: int = 0
    can_converge: bool = True
    first_progress: Any = None

    def passes(self, *_: Any) -> Iterator[float]:
        before = self._progress()
        while True:
            for indices in self._rounds():
                self.estimator = self._after(indices)
            self.estimator = self.client.persist(self.estimator)
            self.n_passes += 1
            loss, weight = (after := self._progress()) - before
            before = after
            if self.n_passes == 1:
                self.first_progress = after
            yield float(loss / weight)

    def _progress(self) -> np.ndarray:
        return self.client.compute(delayed(_progress)(self.estimator), sync=True)

    def _rounds(self) -> Iterator[list[int]]:
        """Rounds grow with what the model has learned, and shrink again to even out the merges."""
        indices = [index for index, share in enumerate(self.shares) if share.n_training]
        n_done = 0
        while n_done < len(indices):
            size = min(self.n_copies, (len(indices) - n_done) // 2)
            if not self.n_passes:
                size = min(size, math.ceil(self.growth * n_done))
            size = max(size, 1)
            yield indices[n_done : n_done + size]
            n_done += size

    def _after(self, indices: list[int]) -> Delayed:
        task, start = self.partitions.task, self.estimator
        if len(indices) == 1:
            return task(indices[0], _learn, start, self.shares[indices[0]])
        changes = [task(index, _learn_apart, start, self.shares[index]) for index in indices]
        return delayed(_merge)(start, reduced(added, changes))

    def mean_loss(self, partitions: Partitions, shares: list[Share]) -> float:
        tasks = [
            partitions.task(index, _held_out_loss, self.estimator, share)
            for index, share in enumerate(shares)
            if share.n_held
        ]
        loss, weight = self.client.compute(reduced(sum, tasks), sync=True)
        return float(loss / weight)

    def fetch(self) -> OnlineEstimator:
        """As after a local fit, `progress` leaves out rows that had been learned before."""
        estimator = deepcopy(self.client.compute(self.estimator, sync=True))
        estimator._model.progress = self.first_progress.copy()
        estimator._model.n_passes += self.n_passes
        return estimator


def _begin(batch: Batch, blank: OnlineEstimator, seed: int) -> OnlineEstimator:
    """The estimator as `partial_fit` sets it up from its first batch."""
    estimator = copy(blank)
    estimator._adapt(Rows(estimator._check_X(batch.X, reset=True)), None)
    estimator._model = estimator._new_model(
        estimator._new_objective(), estimator._settings(), seed, None
    )
    return estimator


def _progress(estimator: OnlineEstimator) -> np.ndarray:
    return estimator._model.progress.copy()


def _training_rows(batch: Batch, estimator: OnlineEstimator, share: Share) -> tuple[Rows, Groups]:
    data = batch.checked_by(estimator)
    visits = in_arrival_order(data)
    return Rows(data.X), visits.take(share.divide(data)[0][visits.rows])


def _having_learned(start: OnlineEstimator, rows: Rows, visits: Groups) -> OnlineEstimator:
    """A task leaves its inputs alone, since Dask may run it again."""
    estimator = deepcopy(start)
    estimator._model.learn(rows, visits, estimator._model.progress)
    return estimator


def _learn(batch: Batch, start: OnlineEstimator, share: Share) -> OnlineEstimator:
    return _having_learned(start, *_training_rows(batch, start, share))


def _learn_apart(batch: Batch, start: OnlineEstimator, share: Share) -> Change:
    rows, visits = _training_rows(batch, start, share)
    model = _having_learned(start, rows, visits)._model
    return change_between(start._model, model, rows, visits)


def _merge(start: OnlineEstimator, change: Change) -> OnlineEstimator:
    estimator = deepcopy(start)
    apply(change, estimator._model)
    return estimator


def _held_out_loss(batch: Batch, estimator: OnlineEstimator, share: Share) -> np.ndarray:
    """The summed loss, and the weight."""
    data = batch.checked_by(estimator)
    held = share.divide(data)[1]
    groups = in_arrival_order(data.targets_of(held))._replace(rows=held)
    return np.array([estimator._model.mean_loss(Rows(data.X), groups), 1]) * groups.weights.sum()
