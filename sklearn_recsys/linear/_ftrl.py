"""The FTRL-Proximal estimators."""

from dataclasses import dataclass
from typing import ClassVar

from .._base.docs import documented
from ._base import Linear, LinearClassifier, LinearRegressor
from ._docs import PARAGRAPHS
from ._ftrl_rule import FTRL


@dataclass(kw_only=True, repr=False, eq=False)
class _FTRL(Linear):
    _rules: ClassVar = {"adagrad": FTRL}


@documented(PARAGRAPHS)
@dataclass(kw_only=True, repr=False, eq=False)
class FTRLClassifier(_FTRL, LinearClassifier):
    """Online logistic regression by FTRL-Proximal.

    Each feature has its own step size. With `l1`, a weight stays exactly zero until its
    feature has gathered enough evidence.

    Parameters
    ----------
    $steps
    $penalties_in_total
    $training
    $class_weight

    Attributes
    ----------
    $classes
    $class_coefficients
    $history
    $columns

    References
    ----------
    McMahan et al. (2013), "Ad click prediction: a view from the trenches".

    Examples
    --------
    >>> from sklearn_recsys import FieldHasher, FTRLClassifier
    >>> from sklearn_recsys.datasets import make_clicks
    >>> log, clicked = make_clicks(20_000, random_state=0)
    >>> X = FieldHasher().transform(log)
    >>> model = FTRLClassifier().partial_fit(X, clicked, classes=[0, 1])
    >>> round(model.progressive_loss_, 2)
    0.5
    """


@documented(PARAGRAPHS)
@dataclass(kw_only=True, repr=False, eq=False)
class FTRLRegressor(_FTRL, LinearRegressor):
    """Online linear regression by FTRL-Proximal.

    Each feature has its own step size. With `l1`, a weight stays exactly zero until its
    feature has gathered enough evidence.

    Parameters
    ----------
    $loss
    $steps
    $penalties_in_total
    $training

    Attributes
    ----------
    $coefficients
    $history
    $columns

    References
    ----------
    McMahan et al. (2013), "Ad click prediction: a view from the trenches".

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn_recsys import FTRLRegressor
    >>> X, y = make_regression(1000, 10, noise=20, random_state=0)
    >>> model = FTRLRegressor(random_state=0).fit(X[:800], y[:800])
    >>> round(model.score(X[800:], y[800:]), 2)
    0.98
    """
