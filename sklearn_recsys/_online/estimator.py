"""The parameters and methods that the linear models and the factorization machines share."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d

from .._base.callbacks import Reporter
from .._base.logs import OFFSET, LearnsFromLogs
from .._base.stopping import SCORING
from .._base.supervised import PredictsClasses
from .._core import parameters as accepts
from .._core.rows import Rows
from .._data.dataset import Dataset
from .._data.duplicates import WeightedRows, in_arrival_order
from .._data.matrix import check_matrix
from .._data.targets import find_classes
from .._loss.losses import names_for
from .._loss.objective import Objective, needs_positive_targets
from .ageing import LongRunning
from .docs import PARAGRAPHS
from .local import LocalSource, constant_loss
from .model import IterativeModel, OnlineModel
from .training import Source, Training, warn_if_worse_than_constant

MIN_ROWS_TO_HOLD_OUT = 200
MIN_BATCH_TO_EVALUATE = 1000  # a model fresh from zero needs some rows before its loss says much
TUNABLE = {"learning_rate", "l1", "l2", "l2_factors"}  # between batches
# At these values, which older models are given, a parameter does nothing.
ORDER_FREE = {"half_life": None, "inclusion_probability": 1.0}


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


class OnlineEstimator(LongRunning):
    """A family supplies `_new_model`, and names in `_shaping` the parameters that shape it."""

    _paragraphs = PARAGRAPHS
    _shaping: ClassVar[tuple[str, ...]]
    _ends_with_small_steps: ClassVar = True  # unless a light row pays the penalties of a whole one
    # If a second epoch would do harm, it learns the held-out rows too, and returns their loss.
    _complete_first_epoch: ClassVar[Callable[..., float | None] | None] = None
    _accepts: ClassVar = {
        "max_iter": accepts.integer(1),
        "shuffle": accepts.BOOLEAN,
        "scoring": SCORING,
        **accepts.ITERATIVE,
    }

    def _new_model(
        self, objective: Objective, settings: dict[str, Any], seed: int, data: WeightedRows | None
    ) -> IterativeModel:
        """A model that has learned nothing. `data` is what `fit` is about to show it."""
        raise NotImplementedError

    def _load_model(self, state: dict[str, Any]) -> IterativeModel:
        settings = {name: value for name, value in ORDER_FREE.items() if name in self._shaping}
        settings.update(state["settings"])
        for name in self._shaping:
            self._all_accepts[name].check(name, settings[name])
        model = self._new_model(self._load_objective(state), settings, int(state["seed"]), None)
        model.load(state)
        return model

    def _copy_of(self, model: IterativeModel) -> IterativeModel:
        return self._load_model(model.to_state())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_X(self, X: Any, *, reset: bool = False) -> Any:
        return check_matrix(self, X, reset=reset)

    def _n_threads(self) -> int:
        return 1

    def _patience(self, n_rows: int) -> int:
        return self.n_iter_no_change

    def _overfits(self) -> bool:
        """Whether more epochs can make the model worse."""
        return True

    def _alternatives(self, n_rows: int) -> list[dict[str, float]]:
        """Other values of `auto_params_`, for `fit` to try on its validation rows."""
        return []

    def _holds_out(self, is_resumed: bool, n_rows: int) -> bool:
        if self.early_stopping != "auto":
            return self.early_stopping
        # A resumed model has probably learned the rows that a split would hold out.
        is_worthwhile = self._overfits() and self.max_iter > 1
        return is_worthwhile and not is_resumed and n_rows >= MIN_ROWS_TO_HOLD_OUT

    def _rescales_weights(self) -> bool:
        """Not where the caller has set a penalty against them, or has fixed the epochs."""
        penalties = (getattr(self, name, 0) for name in ("l1", "l2", "l2_factors"))
        is_default = self.early_stopping == "auto" and not self.warm_start
        return is_default and self.shuffle and all(value in (0, "auto") for value in penalties)

    def _adapt(self, rows: Rows, data: WeightedRows | None) -> None:
        """Set the fitted attributes that a new model is built from. `data` is as in `fit`."""

    def _settings(self) -> dict[str, Any]:
        return {name: _plain(getattr(self, name)) for name in self._shaping}

    def _uses_row_order(self) -> list[str]:
        """The parameters in use that count rows as they arrive."""
        return [name for name, off in ORDER_FREE.items() if getattr(self, name, off) != off]

    def _changed(self) -> list[str]:
        """The parameters that no longer fit the model."""
        changed = [
            name for name, was in self._model.settings.items() if _plain(getattr(self, name)) != was
        ]
        return changed if self._new_objective() == self._model.objective else [*changed, "the loss"]

    def _follow_parameters(self) -> None:
        """Before a model goes on learning. The old `_model` is left as it was."""
        is_online = isinstance(self._model, OnlineModel)
        if is_online:
            self._learning_model("Further training")
        if not (changed := self._changed()):
            return
        if fixed := [name for name in changed if not (is_online and name in TUNABLE)]:
            raise ValueError(
                f"{' and '.join(fixed)} changed since training began, and the learned state "
                "depends on it. Set it back, or start anew: clone, or fit with warm_start=False."
            )
        self._check_parameters()
        self._model = self._model.retuned(self._settings())

    @property
    def progressive_loss_(self) -> float:
        """The mean loss of the rows so far, each scored just before it was first learned."""
        loss, weight = self._fitted_model.progress[:2]
        return float(loss / weight) if weight else 0.0

    def _source(self, training: Dataset, validation: Dataset) -> Source:
        return LocalSource(self, training, validation)

    def _train(self, source: Source, reporter: Reporter) -> None:
        Training(self, source, reporter).run()

    def _resume_or_forget(self) -> IterativeModel | None:
        """Return the model that a warm start goes on from, if there is one."""
        if self.warm_start and self.__sklearn_is_fitted__():
            self._follow_parameters()
            return self._model
        self._forget()
        return None

    def _model_factory(
        self, rows: Rows, data: WeightedRows | None, seed: int
    ) -> Callable[[], IterativeModel]:
        """It makes models that have learned nothing. `data` is None in a stream."""
        self._adapt(rows, data)
        return partial(self._new_model, self._new_objective(), self._settings(), seed, data)

    def _partial_fit(self, given: Dataset) -> None:
        """The caller undoes changes to attributes on failure."""
        is_new = not self.__sklearn_is_fitted__()
        if is_new:
            self._check_parameters()
        else:
            self._follow_parameters()
        data = self._check_data(given.replace(X=self._check_X(given.X, reset=is_new)))
        rows, updates = Rows(data.X), in_arrival_order(self._weigh_classes(data, data))
        if is_new:
            self._model = self._model_factory(rows, None, self._draw_seed())()
        model = self._model
        with nullcontext() if is_new else model.undone_on_failure() as journal:
            loss_before, weight_before = model.progress[:2].tolist()
            model.learn(rows, updates, model.progress, self._n_threads(), journal)
            loss, weight = model.progress[:2].tolist()
            if len(updates.rows) >= MIN_BATCH_TO_EVALUATE and weight > weight_before:
                loss = (loss - loss_before) / (weight - weight_before)
                warn_if_worse_than_constant(loss, model.objective, partial(constant_loss, updates))


@dataclass(kw_only=True, repr=False, eq=False)
class OnlineClassifier(ClassifierMixin, PredictsClasses, OnlineEstimator):
    class_weight: dict | str | None = None

    _accepts: ClassVar = {"class_weight": accepts.CLASS_WEIGHT}
    __metadata_request__partial_fit: ClassVar = OFFSET

    score = LearnsFromLogs.score

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Learn each row once, in order. How a stream is cut into calls makes no difference.

        Parameters
        ----------
        $X_y
        classes : array-like of shape (n_classes,), default=None
            Every label that will ever come. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's gradient.
        $offset

        $returns_self
        """
        accepts.CLASS_WEIGHT.check("class_weight", self.class_weight)
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all rows at once. For partial_fit, pass a dict, "
                "for example from sklearn.utils.compute_class_weight on a sample."
            )
        with self._all_or_nothing():
            self._declare(classes)
            self._partial_fit(Dataset(X, y, sample_weight, offset=offset))
        return self

    def _declare(self, classes: ArrayLike | None) -> None:
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise ValueError("The first call to partial_fit needs classes, such as [0, 1].")
            self.classes_ = find_classes(column_or_1d(classes), self._regression_hint())
        elif classes is not None and set(np.ravel(classes).tolist()) != set(self.classes_.tolist()):
            raise ValueError(
                f"classes={classes!r} is not the same as the model's classes, {self.classes_}. "
                "To add a class, start a new model."
            )


@dataclass(kw_only=True, repr=False, eq=False)
class OnlineRegressor(RegressorMixin, OnlineEstimator):
    loss: str = "squared_error"
    huber_delta: float = 1.0
    tweedie_power: float = 1.5

    _accepts: ClassVar = {
        "loss": accepts.one_of(*names_for("online", classifies=False)),
        "huber_delta": accepts.POSITIVE,
        "tweedie_power": accepts.TWEEDIE_POWER,
    }
    __metadata_request__partial_fit: ClassVar = OFFSET

    score = LearnsFromLogs.score

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = needs_positive_targets(self.loss)
        return tags

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Learn each row once, in order. How a stream is cut into calls makes no difference.

        Parameters
        ----------
        $X_y
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's gradient.
        $offset

        $returns_self
        """
        with self._all_or_nothing():
            self._partial_fit(Dataset(X, y, sample_weight, offset=offset))
        return self
