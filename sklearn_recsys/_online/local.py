"""The `Source` and the `Learner` for rows in this process."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._base.stopping import validation_scorer
from .._core.rows import Rows
from .._data.dataset import Dataset
from .._data.dependence import warn_of_dependent_rows
from .._data.duplicates import WeightedRows, in_arrival_order, merge_duplicates, row_hashes
from .._data.observations import class_units, design_effect, observations_of, sampling_offset
from .._data.split import validation_rows
from .._data.targets import require_weight
from .._loss.objective import Objective
from .model import IterativeModel
from .training import Completed

MOST_DESIGN_EFFECT = 30  # large groups, such as users, mostly differ in ways that X can learn
FEWEST_ROWS_TO_RESCALE = 200  # fewer distinct rows are a table of counts, and not a sample


def constant_loss(
    data: WeightedRows, objective: Objective, fitted_on: WeightedRows | None = None
) -> float | None:
    """Of the best constant for `fitted_on`, by default these rows. Any offset is added to it."""
    known = fitted_on or data
    if np.ptp(known.targets) == 0:
        return None
    if known.offset is None:
        scores = objective.constant_scores(known.targets, known.weights)
    else:
        scores = objective.constant_beside(partial(objective.sums_at, *known[1:]))
    return objective.loss_of_constant(*data[1:], scores)


class LocalSource:
    can_tune = True

    def __init__(self, estimator: Any, training: Dataset, validation: Dataset) -> None:
        self.estimator, self._given = estimator, (training, validation)
        self._parts: tuple[WeightedRows, WeightedRows] | None = None  # one split for all searches

    def read(self, is_resumed: bool) -> int:
        estimator, (training, validation) = self.estimator, self._given
        X = estimator._check_X(training.X, reset=not is_resumed)
        data = estimator._check_data(training.replace(X=X))
        self.validation = estimator._check_validation_data(validation, data)
        self.has_validation = self.validation is not None
        data.warn_if_light()
        self.checked = data = estimator._weigh_classes(data, data)
        require_weight(data.weights)
        self.is_described = data.groups is not None or data.time is not None
        self.rows, self.given = Rows(data.X), in_arrival_order(data)
        self.hashes = row_hashes(self.rows, self.given, getattr(estimator, "n_jobs", None))
        self.merged, self.merged_hashes = merge_duplicates(self.given, self.hashes)
        self.units, self.center = np.ones(1), 0.0
        if estimator._rescales_weights() and len(self.merged.rows) >= FEWEST_ROWS_TO_RESCALE:
            self._find_units()
        self.data = self._scaled(self.merged if estimator.shuffle else self.given)
        return len(self.data.rows)

    def _find_units(self) -> None:
        """Copies of a row, and the rows of a session, would make one epoch count as many.

        So weights are divided by that of one observation, which may depend on the class.
        """
        estimator, merged = self.estimator, self.merged
        if merged.weights.max() <= 1 and self.checked.groups is None:
            return
        self.units = np.maximum([np.median(merged.weights)], 1)
        if not hasattr(estimator, "partial_fit"):  # its sweeps take no steps
            return
        if len(getattr(estimator, "classes_", ())) == 2 and estimator.fit_intercept:
            self.units = class_units(merged.targets, merged.weights, 2)
            self.center = -float(sampling_offset(self.units)[0])
        if self.checked.groups is not None:
            rows, y, weights, _ = self._scaled(self.given)
            y = y == y[0] if estimator._classifies() else y
            residuals = weights / weights.max() * (y - np.average(y, weights=weights))
            residuals /= np.abs(residuals).max() or 1
            effect = design_effect(residuals, self.checked.groups[rows]) / self.units.min()
            self.units = self.units * np.clip(effect, 1, MOST_DESIGN_EFFECT)

    def _scaled(self, data: WeightedRows) -> WeightedRows:
        if self.units.max() == 1:
            return data
        units = self.units[data.targets.astype(np.intp)] if len(self.units) > 1 else self.units
        offset = data.offset
        if self.center:
            offset = (np.zeros((len(data.rows), 1)) if offset is None else offset) - self.center
        return data._replace(weights=data.weights / units, offset=offset)

    def begin(self, seed: int, resumed: IterativeModel | None) -> None:
        estimator, self.seed = self.estimator, seed
        if resumed:
            self._new_model = partial(estimator._copy_of, resumed)
        else:
            self._new_model = estimator._model_factory(self.rows, self.data, seed)

    def _first_model(self) -> IterativeModel:
        model = self._new_model()
        if self.center:
            model.units = model.units._replace(center=self.center)
        return model

    def start(self, validation_fraction: float | None) -> "LocalLearner":
        if not validation_fraction:
            self._parts = None
            return LocalLearner(self.estimator, self._first_model(), self.rows, self.data)
        if self.validation:
            data, rows, X = self.data, Rows(self.validation.X), self._given[1].X
            validation = in_arrival_order(self.validation)
        else:
            self._parts = self._parts or self._split(validation_fraction)
            (data, validation), rows, X = self._parts, self.rows, self._given[0].X
        scorer = validation_scorer(self.estimator, X, *validation[:3])
        learner = LocalLearner(self.estimator, self._first_model(), self.rows, data)
        learner.validate_on(rows, validation, scorer)
        if self.estimator._complete_first_epoch and self._may_shorten_search():
            learner.completion = partial(self._completed, learner.model(), data, validation)
        return learner

    def _may_shorten_search(self) -> bool:
        """Whether the validation rows are more of the same, and the caller has left it to us."""
        estimator = self.estimator
        is_default = estimator.early_stopping == "auto" and estimator.scoring == "loss"
        return is_default and estimator.shuffle and not (self.has_validation or self.is_described)

    def _completed(
        self, model: Any, training: WeightedRows, held_out: WeightedRows
    ) -> Completed | None:
        estimator, rows = self.estimator, self.rows
        # The loss of rescaled rows is in other units than a validation loss.
        own_loss = model.mean_loss(rows, held_out) if self.units.max() > 1 else None
        loss = estimator._complete_first_epoch(model, rows, training, self._scaled(held_out))
        if loss is None:
            return None
        learner = LocalLearner(estimator, model, rows, self.data)
        learner.losses = iter([float(model.progress[0] / model.progress[1])])
        return Completed(learner, loss if own_loss is None else own_loss)

    def _split(self, fraction: float) -> tuple[WeightedRows, WeightedRows]:
        estimator, classifies = self.estimator, self.estimator._classifies()
        data, units = self.given, self.checked.take(self.given.rows)
        if not self.is_described:
            names, rows = getattr(estimator, "feature_names_in_", None), self.given.rows
            observations, groups = observations_of(self.merged, self.merged_hashes)
            events_recur = len(observations.rows) > len(self.merged.rows)
            if not events_recur and len(self.merged.rows) < len(rows):
                rows = np.sort(self.merged.rows)
            warn_of_dependent_rows(self.checked.X, self.checked.y, classifies, names, rows)
            if estimator.shuffle:
                data, units = observations, Dataset(None, observations.targets, groups=groups)
            elif not events_recur:  # the rows keep their order
                units = units.replace(groups=np.unique(self.hashes, return_inverse=True)[1])
        mask = np.zeros(len(data.rows), bool)
        mask[validation_rows(units, fraction, self.seed, classifies)] = True
        training = data.take(~mask)
        if estimator.shuffle and len(data.rows) > len(self.merged.rows):
            training = merge_duplicates(training, row_hashes(self.rows, training))[0]
        return self._scaled(training), data.take(mask)

    def constant_loss(self, objective: Objective) -> float | None:
        return constant_loss(self.data, objective)


class LocalLearner:
    def __init__(
        self, estimator: Any, model: IterativeModel, rows: Rows, data: WeightedRows
    ) -> None:
        self._model, self.can_converge, self._data = model, model.can_converge, data
        self.losses = model.epochs(rows, data, estimator.shuffle, estimator._n_threads())
        self.completion: Callable[[], Completed | None] = lambda: None
        self._takes_small_steps = estimator._ends_with_small_steps and estimator.shuffle
        self._small_steps = partial(model.take_small_steps, rows, data, estimator._n_threads())

    def validate_on(
        self, rows: Rows, data: WeightedRows, scorer: Callable[[np.ndarray], float] | None
    ) -> None:
        self._validation, self._scorer = (rows, data), scorer

    @property
    def n_epochs(self) -> int:
        return self._model.n_epochs

    def epoch(self) -> float:
        return next(self.losses)

    def validate(self) -> tuple[float, float | None]:
        scores, data = self._model.scores_with_offset(*self._validation), self._validation[1]
        loss = self._model.objective.loss().mean(scores, data.targets, data.weights)
        return loss, self._scorer(scores) if self._scorer else None

    def constant_validation_loss(self) -> float | None:
        return constant_loss(self._validation[1], self._model.objective, self._data)

    def completed(self) -> Completed | None:
        return self.completion()

    def finish(self) -> None:
        if self._takes_small_steps:
            self._small_steps()

    def model(self) -> IterativeModel:
        return self._model
