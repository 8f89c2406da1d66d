"""When to stop an iterative fit."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, get_scorer, get_scorer_names, r2_score
from sklearn.utils import Tags, _safe_indexing

from .._core import parameters as accepts
from .._core.warn import warn
from .._loss.objective import Objective

SCORING = accepts.Accepts(
    '"loss", a name from sklearn.metrics.get_scorer_names(), or a callable',
    lambda v: callable(v) or (isinstance(v, str) and (v == "loss" or v in get_scorer_names())),
)
LEAST_GAIN = 1e-3  # over a constant, as a share of its loss; the best of many tries gains a little


class Patience:
    """Follows a loss, and runs out once it has stopped falling by a share `tol` of itself."""

    def __init__(self, tol: float, n_iter_no_change: int) -> None:
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.losses: list[float] = []
        self.n_best = 0  # the iterations that gave the lowest loss
        self._to_beat = math.inf
        self._n_stalled = 0

    def runs_out(self, loss: float) -> bool:
        self.losses.append(loss)
        if self.n_best == 0 or loss < self.losses[self.n_best - 1]:
            self.n_best = len(self.losses)
        if loss < self._to_beat:
            self._to_beat = loss - self.tol * abs(loss)
            self._n_stalled = 0
        else:
            self._n_stalled += 1
        return self._n_stalled >= self.n_iter_no_change


class _Predictions(BaseEstimator):
    """Stands in for a model whose raw scores are known, so that scoring predicts nothing again."""

    def __init__(self, owner: Any, objective: Objective, X: Any, scores: np.ndarray) -> None:
        self.owner, self.objective, self.X, self.scores = owner, objective, X, scores
        if objective.n_classes:
            self.classes_ = owner.classes_

    def __sklearn_tags__(self) -> Tags:
        return self.owner.__sklearn_tags__()

    def _scores(self, X: Any) -> np.ndarray:
        if X is not self.X:
            raise ValueError(
                "scoring can only predict the X that it is given. Predict that, and then select "
                "from the predictions."
            )
        return self.scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = accuracy_score if self.objective.n_classes else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        if self.objective.n_classes:
            return self.classes_[self.objective.class_indices(self._scores(X))]
        return self.objective.values(self._scores(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.objective.probabilities(self._scores(X))

    def decision_function(self, X: Any) -> np.ndarray:
        return self._scores(X)[:, 0] if self.objective.n_outputs == 1 else self._scores(X)


def _takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def validation_scorer(
    estimator: Any, X: Any, rows: np.ndarray | None, y: np.ndarray, weights: np.ndarray | None
) -> Callable[[np.ndarray], float] | None:
    """From raw scores to `scoring`. X is as the user gave it, and y is of its `rows`."""
    if estimator.scoring == "loss":
        return None
    scorer, objective = get_scorer(estimator.scoring), estimator._new_objective()
    if callable(estimator.scoring) and rows is not None:  # only those can look at X
        X = _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, rows)
    y = estimator.classes_[y.astype(np.intp)] if objective.n_classes else y
    options = {} if weights is None or np.ptp(weights) == 0 else {"sample_weight": weights}
    if options and not _takes_weights(scorer):
        options = {}
        warn(
            "scoring takes no sample_weight, so it ignores the weights of the validation rows, "
            "into which their copies may have merged. Give it that parameter."
        )

    def score(scores: np.ndarray) -> float:
        value = float(scorer(_Predictions(estimator, objective, X, scores), X, y, **options))
        if math.isnan(value):
            raise ValueError("scoring gave NaN on the validation rows. Choose another, or X_val.")
        return value

    return score


def warn_unless_better(loss: float, constant_loss: float) -> None:
    if loss >= (1 - LEAST_GAIN) * constant_loss > 0 or loss > constant_loss:
        warn(
            f"The model is no better than a constant on its validation rows: its loss is "
            f"{loss:.4g}, and the constant's {constant_loss:.4g}. X may say nothing about y, or "
            "there may be too few rows or groups."
        )
