"""The `Source` and `Learner` of online models on a cluster: a task for each partition."""

import math
from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from distributed import Client

from .._core.rows import Rows
from .._data.dataset import Dataset
from .._data.duplicates import WeightedRows, in_arrival_order
from .._loss.objective import Objective
from .._online.estimator import OnlineEstimator
from .._online.merging import Change, added, apply, change_between
from ._counts import CountedPartitions, count_all, find_all_classes, learned_by
from ._partitions import Partitions
from ._split import Share, split_partition
from ._tasks import Lazy, compute, lazy, persist, reduced, shared


@dataclass
class OnlineSource:
    estimator: OnlineEstimator
    client: Client
    partitions: Partitions
    given_validation: Partitions | None
    n_copies: int

    can_tune = False

    def __post_init__(self) -> None:
        self.has_validation = self.given_validation is not None
        if not hasattr(self.estimator, "partial_fit"):
            raise ValueError(
                f"solver={self.estimator.solver!r} cannot be distributed, because it needs all "
                'rows at once. Use solver="adagrad", "ftrl" or "sgd".'
            )

    def read(self, is_resumed: bool) -> int:
        estimator, client, given = self.estimator, self.client, self.given_validation
        counts = count_all(estimator, client, self.partitions)
        find_all_classes(estimator, counts)
        self.training = CountedPartitions.of(estimator, self.partitions, counts)
        self.validation = given and self.training.of_validation(estimator, client, given)
        return self.training.n_rows

    def begin(self, seed: int, resumed: Any) -> None:
        origin, self.seed = shared(self.training.reader(self.estimator)), seed
        if not resumed:
            origin = self.training.partitions.task(0, _begin, origin, seed)
        (self.origin,) = persist(self.client, origin)
        self.estimator.__dict__.update(learned_by(*compute(self.client, self.origin)))

    def start(self, validation_fraction: float | None) -> "RemoteLearner":
        training, given = self.training, self.validation
        shares = training.shares(
            self.client, self.estimator, None if given else validation_fraction, self.seed
        )
        validation = (
            (given.partitions, given.all_validation()) if given else (training.partitions, shares)
        )
        growth = self.estimator._model.mergeable().growth
        return RemoteLearner(
            self.client,
            training.partitions,
            shares,
            validation,
            self.n_copies,
            self.origin,
            growth,
            partial(self._constant_loss, *validation),
        )

    def constant_loss(self, objective: Objective) -> float | None:
        partitions = self.training.partitions
        shares = self.training.all_validation()
        loss = self._constant_loss(partitions, shares)
        return loss if loss > 1e-12 else None

    def _constant_loss(self, partitions: Partitions, shares: list[Share]) -> float:
        """On the validation rows of the shares, of the best constant for all training rows."""
        estimator, client, training = self.estimator, self.client, self.training
        objective, vectors = estimator._model.objective, training.partitions.without_X()
        reader = shared(training.reader(estimator))
        if vectors.has("offset"):
            scores = objective.constant_beside(
                lambda at: compute(client, reduced(sum, vectors.tasks(_sums_at, reader, at)))[0]
            )
        elif objective.n_classes:
            scores = objective.constant_scores(np.arange(objective.n_classes), training.totals)
        else:
            scores = objective.constant_scores(np.array([training.summary().mean]), None)
        return _mean_loss(client, partitions.without_X(), shares, reader, scores)


@dataclass
class RemoteLearner:
    """Dask recomputes `estimator` from its tasks if a worker is lost."""

    client: Client
    partitions: Partitions
    shares: list[Share]
    validation: tuple[Partitions, list[Share]]
    n_copies: int
    estimator: Lazy
    growth: float
    constant_validation_loss: Callable[[], float]
    n_epochs: int = 0
    can_converge: bool = True

    def epoch(self) -> float:
        before = self._progress()
        for indices in self._rounds():
            self.estimator = self._after(indices)
        (self.estimator,) = persist(self.client, self.estimator)
        self.n_epochs += 1
        loss, weight = ((after := self._progress()) - before)[:2]
        if self.n_epochs == 1:
            self.first_progress = after
        return float(loss / weight)

    def _progress(self) -> np.ndarray:
        return compute(self.client, lazy(_progress, self.estimator))[0]

    def _rounds(self) -> Iterator[list[int]]:
        """Rounds grow with what the model has learned, and shrink again to even out the merges."""
        indices = [index for index, share in enumerate(self.shares) if share.n_training]
        n_done = 0
        while n_done < len(indices):
            size = min(self.n_copies, (len(indices) - n_done) // 2)
            if not self.n_epochs:
                size = min(size, math.ceil(self.growth * n_done))
            size = max(size, 1)
            yield indices[n_done : n_done + size]
            n_done += size

    def _after(self, indices: list[int]) -> Lazy:
        task, start = self.partitions.task, self.estimator
        if len(indices) == 1:
            return task(indices[0], _learn, start, self.shares[indices[0]])
        changes = [task(index, _learn_apart, start, self.shares[index]) for index in indices]
        return lazy(_merge, start, reduced(added, changes))

    def validate(self) -> tuple[float, None]:
        return _mean_loss(self.client, *self.validation, self.estimator, None), None

    def completed(self) -> None:
        """Partitions keep their order, so the validation rows cannot come last."""

    def finish(self) -> None:
        """Small steps would need a sample of all partitions."""

    def model(self) -> Any:
        """As after a local fit, `progress` leaves out rows that had been learned before."""
        model = deepcopy(*compute(self.client, self.estimator))._model
        model.progress = self.first_progress.copy()
        model.n_epochs += self.n_epochs
        return model


def _begin(batch: Dataset, blank: OnlineEstimator, seed: int) -> OnlineEstimator:
    """The estimator as `partial_fit` sets it up from its first batch."""
    estimator = copy(blank)
    rows = Rows(estimator._check_X(batch.X, reset=True))
    estimator._model = estimator._model_factory(rows, None, seed)()
    return estimator


def _sums_at(batch: Dataset, reader: OnlineEstimator, scores: np.ndarray) -> np.ndarray:
    data = reader._check_data(batch)
    rows = in_arrival_order(reader._weigh_classes(data, data))
    return reader._model.objective.sums_at(rows.targets, rows.weights, rows.offset, scores)


def _progress(estimator: OnlineEstimator) -> np.ndarray:
    return estimator._model.progress.copy()


def _training_rows(
    batch: Dataset, estimator: OnlineEstimator, share: Share
) -> tuple[Rows, WeightedRows]:
    data, is_training, _ = split_partition(batch, estimator, share)
    updates = in_arrival_order(data)
    return Rows(data.X), updates.take(is_training[updates.rows])


def _having_learned(start: OnlineEstimator, rows: Rows, updates: WeightedRows) -> OnlineEstimator:
    """A task leaves its inputs alone, since Dask may run it again."""
    estimator = deepcopy(start)
    estimator._model.learn(rows, updates, estimator._model.progress)
    return estimator


def _learn(batch: Dataset, start: OnlineEstimator, share: Share) -> OnlineEstimator:
    return _having_learned(start, *_training_rows(batch, start, share))


def _learn_apart(batch: Dataset, start: OnlineEstimator, share: Share) -> Change:
    rows, updates = _training_rows(batch, start, share)
    model = _having_learned(start, rows, updates)._model
    return change_between(start._model, model, rows, updates)


def _merge(start: OnlineEstimator, change: Change) -> OnlineEstimator:
    estimator = deepcopy(start)
    apply(change, estimator._model)
    return estimator


def _mean_loss(
    client: Client, partitions: Partitions, shares: list[Share], estimator: Lazy, constant: Any
) -> float:
    """On the validation rows: of the model or, if there is one, of the constant scores."""
    tasks = [
        partitions.task(index, _validation_loss, estimator, share, constant)
        for index, share in enumerate(shares)
        if share.n_validation
    ]
    loss, weight = compute(client, reduced(sum, tasks))[0]
    return float(loss / weight)


def _validation_loss(batch: Dataset, estimator: Any, share: Share, constant: Any) -> np.ndarray:
    """The summed loss, and the weight."""
    data, _, positions = split_partition(batch, estimator, share, reads_X=constant is None)
    rows, model = in_arrival_order(data.take(positions))._replace(rows=positions), estimator._model
    if constant is None:
        loss = model.mean_loss(Rows(data.X), rows)
    else:
        loss = model.objective.loss_of_constant(rows.targets, rows.weights, rows.offset, constant)
    return np.array([loss, 1]) * rows.weights.sum()
