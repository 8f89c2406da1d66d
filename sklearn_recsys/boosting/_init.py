"""`init`: another estimator, whose predictions the trees correct."""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone

from .._core import parameters as accepts
from .._data.dataset import Dataset
from .._data.metadata import check_offset
from .._loss.objective import Objective

INIT = (
    accepts.NONE
    | accepts.one_of("zero")
    | accepts.Accepts("an estimator", lambda v: hasattr(v, "fit") and not isinstance(v, type))
)
TINY = float(np.finfo(np.float32).eps)  # the least probability, as in scikit-learn


def fitted_init(init: Any, X: Any, data: Dataset, classes: np.ndarray | None) -> Any:
    """A fitted copy. X is as the user gave it."""
    method = "predict" if classes is None else "predict_proba"
    if not hasattr(init, method):
        raise ValueError(f"init needs a method {method} for this loss, which {init!r} lacks.")
    y = data.y if classes is None else classes[data.y.astype(np.intp)]
    options = {} if data.weights is None else {"sample_weight": data.weights}
    fitted = clone(init, safe=False)
    try:
        fitted.fit(X, y, **options)
    except (TypeError, ValueError) as error:
        raise ValueError(f"init could not be fitted on X, y and any weights: {error}") from error
    if classes is not None and not np.array_equal(getattr(fitted, "classes_", classes), classes):
        raise ValueError(f"init has the classes {fitted.classes_}, but y has {classes}.")
    return fitted


def init_scores(init: Any, X: Any, objective: Objective) -> np.ndarray:
    """Its predictions as raw scores, with a column for each."""
    predicted = np.asarray((init.predict_proba if objective.n_classes else init.predict)(X), float)
    if objective.n_classes <= 2:
        predicted = predicted.reshape(len(predicted), -1)[:, -1]
    match objective.kind.link:
        case "logit":
            predicted = logit(predicted.clip(TINY, 1 - TINY))
        case "softmax" | "log":
            predicted = np.log(predicted.clip(TINY))
    try:
        return check_offset(predicted, len(predicted), objective.n_outputs)
    except ValueError as error:
        raise ValueError(f"The predictions of init are an offset, and {error}") from error
