"""The training, predictions and fitted attributes that all boosters share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.callbacks import Reporter
from .._base.flexible import if_classifier
from .._base.supervised import shifted
from .._data.dataset import Dataset
from ._bound_loss import BoundLoss
from ._custom_loss import CustomLoss
from ._encoding.tables import TargetEncoding, by_source
from ._init import fitted_init, init_scores
from ._local import LocalSource
from ._model import BoostedModel
from ._parameters import BoosterParameters
from ._training import Source, Training


class Booster(BoosterParameters):
    auto_params_: dict[str, Any]

    def _source(self, training: Dataset, validation: Dataset) -> Source:
        return LocalSource(self, training, validation)

    def _train(self, source: Source, reporter: Reporter) -> None:
        Training(self, source, reporter).run()

    def _resume_or_forget(self) -> BoostedModel | None:
        """Return the model that a warm start goes on from, if there is one."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            self._forget()
            self.train_loss_, self.validation_loss_, self.validation_score_ = np.empty((3, 0))
            return None
        model = self._fitted_model
        if self._new_objective() != model.objective:
            raise ValueError("The loss changed since the last fit. Set warm_start=False.")
        if self.n_estimators == "auto" or int(self.n_estimators) >= model.n_rounds:
            return model
        if "n_estimators" in self.auto_params_:  # the caller could not know how many there are
            return model.with_trees(model.trees()[: int(self.n_estimators) * len(model.baseline)])
        raise ValueError(
            f"With warm_start, n_estimators is the total, and the model has {model.n_rounds} "
            "rounds already. Raise it, or set warm_start=False."
        )

    def _fit_init(self, X: Any, data: Dataset, is_resumed: bool) -> None:
        is_estimator = hasattr(self.init, "fit")
        if is_resumed and is_estimator != hasattr(self, "init_"):
            raise ValueError("init changed since the last fit. Set warm_start=False.")
        if is_estimator and not is_resumed:
            self.init_ = fitted_init(self.init, X, data, getattr(self, "classes_", None))

    def _with_init(self, X: Any, data: Dataset) -> Dataset:
        """`data` holds the rows of X, which is as the user gave it."""
        if not hasattr(self, "init_"):
            return data
        scores = init_scores(self.init_, X, self._new_objective())
        return data.replace(offset=scores if data.offset is None else data.offset + scores)

    def _init_scores(self, X: Any) -> np.ndarray | None:
        return init_scores(self.init_, X, self._model.objective) if hasattr(self, "init_") else None

    def _require_no_init(self, done: str) -> None:
        if hasattr(self, "init_"):
            raise ValueError(
                f"A booster whose init is an estimator cannot be {done}. Pass that estimator's raw "
                "scores to fit as offset instead."
            )

    def _bind_loss(self, data: Dataset, hessian_factor: float, n_threads: int) -> BoundLoss:
        arguments = self._model.objective, data, hessian_factor, n_threads
        return CustomLoss(self.loss, *arguments) if callable(self.loss) else BoundLoss(*arguments)

    def _check_X(self, X: Any) -> Any:
        return self._model.encoding.extend(self._encode(X), self.n_jobs)

    def _upgrade(self, state: dict[str, Any]) -> dict[str, Any]:
        if state["format_version"] > 1:
            return state
        attributes, model = state["attributes"] | {"target_statistics": False}, state["model"]
        attributes["max_crosses"] = "auto"
        if model is not None:
            attributes["auto_params_"] = {}
            model = model | {"statistics": TargetEncoding().to_state()}
        return state | {"attributes": attributes, "model": model}

    def _load_model(self, state: dict[str, Any]) -> BoostedModel:
        return BoostedModel.from_state(state, self._load_objective(state), self.n_features_in_)

    def _scores(self, X: Any) -> np.ndarray:
        model = self._fitted_model
        encoded, tables = self._encode(X), model.tables_in_use(self.n_features_in_)
        scores = model.scores(model.encoding.extend(encoded, self.n_jobs, tables), self.n_jobs)
        return shifted(scores, self._init_scores(X))

    def _staged_scores(self, X: Any, offset: ArrayLike | None) -> Iterator[np.ndarray]:
        stages = self._fitted_model.staged_scores(self._check_X(X), self.n_jobs)
        start = self._init_scores(X)
        return (shifted(shifted(scores, start), offset) for scores in stages)

    def staged_predict(
        self, X: ArrayLike, *, offset: ArrayLike | None = None
    ) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round.

        $takes_rows
        $offset
        """
        return map(self._predictions, self._staged_scores(X, offset))

    @if_classifier
    def staged_predict_proba(
        self, X: ArrayLike, *, offset: ArrayLike | None = None
    ) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` would return after each round.

        $takes_rows
        $offset
        """
        stages = self._staged_scores(X, offset)
        return map(self._model.objective.probabilities, stages)

    @if_classifier
    def staged_decision_function(
        self, X: ArrayLike, *, offset: ArrayLike | None = None
    ) -> Iterator[np.ndarray]:
        """Yield what `decision_function` would return after each round.

        $takes_rows
        $offset
        """
        return (s[:, 0] if s.shape[1] == 1 else s for s in self._staged_scores(X, offset))

    def apply(self, X: ArrayLike) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        $takes_rows

        Returns
        -------
        ndarray of shape (n_samples, n_trees)
            Node numbers within each tree. With more than two classes, a round has a tree per
            class, and the columns go round by round.
        """
        return self._fitted_model.leaves(self._check_X(X), self.n_jobs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of all splits."""
        forest, encoding = self._fitted_model.forest, self._fitted_model.encoding
        gains = forest.gains_by_column(self.n_features_in_ + len(encoding.sources))
        return by_source(gains, encoding.sources) / (gains.sum() or 1.0)

    @property
    def statistic_groups_(self) -> list[tuple[Any, ...]]:
        """The columns and crosses that have a target encoding, by name or else by position."""
        self._check_fitted()
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return [tuple(names[j] for j in table.columns) for table in self._model.encoding.tables]
