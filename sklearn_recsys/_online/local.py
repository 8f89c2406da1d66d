"""The `Source` and the `Learner` for rows in this process."""

from functools import partial
from typing import Any

import numpy as np

from .._core.rows import Rows
from .._data.dataset import Dataset
from .._data.duplicates import WeightedRows, in_arrival_order, merge_duplicates, row_hashes
from .._data.split import validation_mask
from .._data.targets import require_weight
from .._loss.objective import Objective
from .model import IterativeModel


def constant_loss(data: WeightedRows, objective: Objective) -> float | None:
    if np.ptp(data.targets) == 0:
        return None
    scores = np.tile(objective.constant_scores(data.targets, data.weights), (len(data.rows), 1))
    return objective.loss().mean(scores, data.targets, data.weights)


class LocalSource:
    def __init__(self, estimator: Any, training: Dataset, validation: Dataset) -> None:
        self.estimator, self._given = estimator, (training, validation)

    def read(self, is_resumed: bool) -> int:
        estimator, (training, validation) = self.estimator, self._given
        X = estimator._check_X(training.X, reset=not is_resumed)
        data = estimator._check_data(training.replace(X=X))
        self.validation = estimator._check_validation_data(validation, data)
        self.has_validation = self.validation is not None
        data.warn_if_light()
        data = estimator._weigh_classes(data, data)
        require_weight(data.weights)
        self.rows, self.data = Rows(data.X), in_arrival_order(data)
        self.hashes = row_hashes(self.rows, self.data)
        if estimator.shuffle:
            self.data, self.hashes = merge_duplicates(self.data, self.hashes)
        return len(self.hashes)

    def begin(self, seed: int, resumed: IterativeModel | None) -> None:
        estimator, self.seed = self.estimator, seed
        if resumed:
            self._new_model = partial(estimator._copy_of, resumed)
        else:
            self._new_model = estimator._model_factory(self.rows, self.data, seed)

    def start(self, validation_fraction: float | None) -> "LocalLearner":
        data, validation = self.data, None
        if validation_fraction and self.validation:
            validation = Rows(self.validation.X), in_arrival_order(self.validation)
        elif validation_fraction:
            mask = validation_mask(self.hashes, validation_fraction, self.seed)
            data, validation = data.take(~mask), (self.rows, data.take(mask))
        return LocalLearner(self.estimator, self._new_model(), self.rows, data, validation)

    def constant_loss(self, objective: Objective) -> float | None:
        return constant_loss(self.data, objective)


class LocalLearner:
    def __init__(
        self,
        estimator: Any,
        model: IterativeModel,
        rows: Rows,
        data: WeightedRows,
        validation: tuple[Rows, WeightedRows] | None,
    ) -> None:
        self._model, self.can_converge, self._validation = model, model.can_converge, validation
        self._losses = model.epochs(rows, data, estimator.shuffle, estimator._n_threads())
        self._takes_small_steps = estimator._ends_with_small_steps and estimator.shuffle
        self._small_steps = partial(model.take_small_steps, rows, data, estimator._n_threads())

    @property
    def n_epochs(self) -> int:
        return self._model.n_epochs

    def epoch(self) -> float:
        return next(self._losses)

    def validation_loss(self) -> float:
        assert self._validation
        return self._model.mean_loss(*self._validation)

    def finish(self) -> None:
        if self._takes_small_steps:
            self._small_steps()

    def model(self) -> IterativeModel:
        return self._model
