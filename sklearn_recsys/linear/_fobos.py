"""The FOBOS estimators."""

from dataclasses import dataclass
from typing import ClassVar

from .._base.docs import documented
from ._base import LinearClassifier, LinearRegressor, Scheduled
from ._docs import PARAGRAPHS
from ._fobos_rule import AdaptiveFOBOS, PlainFOBOS


@dataclass(kw_only=True, repr=False, eq=False)
class _FOBOS(Scheduled):
    _ends_with_small_steps: ClassVar = False
    _rules: ClassVar = {"adagrad": AdaptiveFOBOS, "invscaling": PlainFOBOS, "constant": PlainFOBOS}


@documented(PARAGRAPHS)
@dataclass(kw_only=True, repr=False, eq=False)
class FOBOSClassifier(_FOBOS, LinearClassifier):
    """Online logistic regression by forward-backward splitting (FOBOS).

    Each row takes a gradient step and then shrinks every weight. With no penalty and a plain
    schedule, this is stochastic gradient descent.

    Parameters
    ----------
    $steps
    $schedule
    $penalties_per_row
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
    Duchi and Singer (2009), "Efficient online and batch learning using forward backward
    splitting".

    Examples
    --------
    >>> from sklearn_recsys import FieldHasher, FOBOSClassifier
    >>> from sklearn_recsys.datasets import make_clicks
    >>> log, clicked = make_clicks(20_000, random_state=0)
    >>> X = FieldHasher().transform(log)
    >>> model = FOBOSClassifier().partial_fit(X, clicked, classes=[0, 1])
    >>> round(model.progressive_loss_, 2)
    0.5
    """


@documented(PARAGRAPHS)
@dataclass(kw_only=True, repr=False, eq=False)
class FOBOSRegressor(_FOBOS, LinearRegressor):
    """Online linear regression by forward-backward splitting (FOBOS).

    Each row takes a gradient step and then shrinks every weight. With no penalty and a plain
    schedule, this is stochastic gradient descent.

    Parameters
    ----------
    $loss
    $steps
    $schedule
    $penalties_per_row
    $training

    Attributes
    ----------
    $coefficients
    $history
    $columns

    References
    ----------
    Duchi and Singer (2009), "Efficient online and batch learning using forward backward
    splitting".

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn_recsys import FOBOSRegressor
    >>> X, y = make_regression(1000, 10, noise=20, random_state=0)
    >>> model = FOBOSRegressor(random_state=0).fit(X[:800], y[:800])
    >>> round(model.score(X[800:], y[800:]), 2)
    0.98
    """
