"""How good the probabilities of a click model are."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.docs import documented
from .._core import parameters as accepts
from ._checks import PARAGRAPHS, numbers, positives, weights_of

EPSILON = np.finfo(np.float64).eps  # where scikit-learn's log_loss clips


def _check(y_true: Any, y_proba: Any, sample_weight: Any, pos_label: Any) -> tuple[np.ndarray, ...]:
    if np.ndim(y_proba) == 2 and np.shape(y_proba)[1] == 2:
        raise ValueError("y_proba has two columns. Pass that of the positive class: y_proba[:, 1].")
    clicked, chances = positives(y_true, pos_label), numbers(y_proba, "y_proba")
    if chances.min() < 0 or chances.max() > 1:
        raise ValueError("y_proba holds values outside 0 to 1. Pass probabilities, not raw scores.")
    return clicked, chances, weights_of(sample_weight, clicked, chances)


@documented(PARAGRAPHS)
def normalized_entropy(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    base_rate: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
) -> float:
    """Return the log loss over the entropy of the click rate. Below 1 beats a constant.

    Parameters
    ----------
    $probabilities
    base_rate : float, default=None
        The rate whose entropy divides, such as that of the training rows. None takes `y_true`'s.
    $weights_and_label

    Returns
    -------
    float
        The lower, the better.

    References
    ----------
    He et al. (2014), "Practical lessons from predicting clicks on ads at Facebook".

    Examples
    --------
    >>> from sklearn_recsys.metrics import normalized_entropy
    >>> round(normalized_entropy([1, 0, 0, 0], [0.5, 0.2, 0.2, 0.1]), 3)
    0.553
    """
    (accepts.NONE | accepts.OPEN_FRACTION).check("base_rate", base_rate)
    clicked, chances, weights = _check(y_true, y_proba, sample_weight, pos_label)
    rate = base_rate or np.average(clicked, weights=weights)
    if not 0 < rate < 1:
        raise ValueError("y_true has one label, so its entropy is 0. Pass base_rate, or more rows.")
    of_truth = np.where(clicked, chances, 1 - chances).clip(EPSILON, 1 - EPSILON)
    entropy = rate * np.log(rate) + (1 - rate) * np.log1p(-rate)
    return float(np.average(np.log(of_truth), weights=weights) / entropy)


@documented(PARAGRAPHS)
def calibration_ratio(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
) -> float:
    """Return the predicted clicks over the observed ones. Above 1, the model expects too many.

    Parameters
    ----------
    $probabilities
    $weights_and_label

    Returns
    -------
    float
        The closer to 1, the better.

    Examples
    --------
    >>> from sklearn_recsys.metrics import calibration_ratio
    >>> calibration_ratio([1, 0, 0, 0], [0.5, 0.25, 0.25, 0.25])
    1.25
    """
    clicked, chances, weights = _check(y_true, y_proba, sample_weight, pos_label)
    if not weights[clicked].any():
        raise ValueError("y_true has no positive row, so there is no ratio. Pass more rows.")
    return float((weights * chances).sum() / weights[clicked].sum())
