"""What classifiers and regressors do on either side of a model: read y, and read raw scores."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from .._core.stored import require
from .._data.dataset import Dataset
from .._data.metadata import check_metadata, check_offset
from .._data.targets import (
    check_numeric_target,
    check_vector,
    check_weights,
    class_factors,
    encode_labels,
    find_classes,
    require_weight,
)
from .._loss.objective import Objective
from .callbacks import Reporter
from .estimator import Estimator


class Supervised(Estimator):
    """An estimator that learns from y. Its model has an `objective` and gives `scores`."""

    classes_: np.ndarray
    n_features_in_: int
    feature_names_in_: np.ndarray

    def _check_X(self, X: Any) -> Any:
        raise NotImplementedError

    def _classifies(self) -> bool:
        return isinstance(self, PredictsClasses)

    def _new_objective(self) -> Objective:
        if self._classifies():
            return Objective("log_loss", len(self.classes_))
        delta, power = float(self.huber_delta), float(self.tweedie_power)
        return Objective(self.loss, huber_delta=delta, tweedie_power=power)

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _regression_hint(self) -> str:
        return "a regressor"

    def _check_data(self, given: Dataset) -> Dataset:
        """X has been checked. The classes are recorded, unless they are known."""
        y = check_vector(given.y, given.X.shape[0])
        weights = None if given.weights is None else check_weights(given.weights, len(y))
        if not self._classifies():
            y = check_numeric_target(y)
            self._new_objective().check_targets(y)
        else:
            if not hasattr(self, "classes_"):
                self.classes_ = find_classes(y, self._regression_hint())
            y = encode_labels(y, self.classes_)
        data = Dataset(given.X, y, weights, None, given.groups, given.time, given.offset)
        return check_metadata(
            data, self._new_objective().n_outputs if given.offset is not None else 1
        )

    def _weigh_classes(self, data: Dataset, training: Dataset) -> Dataset:
        """Fold `class_weight` into the weights of `data`. "balanced" balances `training`."""
        class_weight = getattr(self, "class_weight", None)
        if class_weight is None:
            return data
        factors = class_factors(
            class_weight, self.classes_, training.y.astype(np.intp), training.weights
        )[data.y.astype(np.intp)]
        return data.replace(weights=factors if data.weights is None else factors * data.weights)

    def _checked(self, given: Dataset) -> Dataset:
        """For an estimator that knows its columns and classes."""
        data = self._check_data(given.replace(X=self._check_X(given.X)))
        return self._weigh_classes(data, data)

    def _require_use_for_validation(self) -> None:
        if not self.early_stopping:
            raise ValueError("X_val is only used for early stopping. Set early_stopping=True.")

    def _has_validation(self, given: Dataset) -> bool:
        if given.X is None and not given.vectors():
            return False
        if given.X is None or given.y is None:
            raise ValueError("Validation rows need both X_val and y_val.")
        self._require_use_for_validation()
        return True

    def _check_validation_data(self, given: Dataset, training: Dataset) -> Dataset | None:
        if not self._has_validation(given):
            return None
        require_same_offsets(training, given)
        try:
            data = self._check_data(given.replace(X=self._check_X(given.X)))
        except ValueError as error:
            raise ValueError(
                f"In X_val or y_val: {error}\nA Pipeline transforms X_val only when it is given "
                'transform_input=["X_val"].'
            ) from error
        data = self._weigh_classes(data, training)
        require_weight(data.weights, "sample_weight_val")
        return data

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return a classifier's most probable class, or a regressor's numeric target.

        $takes_rows

        Returns
        -------
        ndarray of shape (n_samples,)
            A prediction for each row.
        """
        return self._predictions(self._scores(X))

    def _scores(self, X: Any) -> np.ndarray:
        return self._fitted_model.scores(self._check_X(X))

    def _predictions(self, scores: np.ndarray) -> np.ndarray:
        objective = self._model.objective
        if objective.n_classes:
            return self.classes_[objective.class_indices(scores)]
        return objective.values(scores)

    def _load_objective(self, state: dict[str, Any]) -> Objective:
        objective = Objective(**state["objective"])
        n_classes = len(getattr(self, "classes_", ()))
        require(objective.n_classes == n_classes, "classes_ does not match the model")
        is_for_classes = objective.loss().link in ("logit", "softmax")
        require(
            not n_classes or (is_for_classes and n_classes > 1), "the loss does not fit the task"
        )
        return objective


def require_same_offsets(training: Dataset, validation: Dataset) -> None:
    if training.offset is not None and validation.offset is None:
        raise ValueError("With offset, X_val needs offset_val. Pass zeros if its rows have none.")


def shifted(scores: np.ndarray, offset: ArrayLike | None) -> np.ndarray:
    return scores if offset is None else scores + check_offset(offset, *scores.shape)


class Trainable(Supervised):
    """A family supplies `_train`. All but the single trees take `fit` from `LearnsFromLogs`."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Learn from all rows.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or list of dicts
            Numbers, strings, categories, bools and missing values. An absent entry of a sparse
            matrix is 0.
        $y
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 3 counts as three copies of the row.
        X_val, y_val, sample_weight_val : array-like, default=None
            Rows that stop and prune the tree, in place of a split of X.

        $returns_self
        """
        given = Dataset(X, y, sample_weight), Dataset(X_val, y_val, sample_weight_val)
        return self._fit(self._source(*given), Reporter(self, X, y, sample_weight))

    def _source(self, training: Dataset, validation: Dataset) -> Any:
        """Rows in this process, as `_train` takes them. `dask.fit` makes its own source."""
        return training, validation

    def _train(self, source: Any, reporter: Reporter) -> None:
        raise NotImplementedError

    def _fit(self, source: Any, reporter: Reporter) -> Self:
        self._check_parameters()
        with self._all_or_nothing():
            self._train(source, reporter)
        return self


class PredictsClasses(Supervised):
    __metadata_request__decision_function: ClassVar = {"offset": True}
    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__predict_log_proba: ClassVar = {"offset": True}

    def decision_function(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the raw scores.

        $takes_rows
        $offset

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log-odds of ``classes_[1]``. Otherwise a score per class.
        """
        scores = shifted(self._scores(X), offset)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the probability of each class.

        $takes_rows
        $offset

        $returns_by_class
        """
        scores = shifted(self._scores(X), offset)
        return self._model.objective.probabilities(scores)

    def predict_log_proba(self, X: ArrayLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the logarithm of each class's probability.

        $takes_rows
        $offset

        $returns_by_class
        """
        scores = shifted(self._scores(X), offset)
        return self._model.objective.log_probabilities(scores)
