"""The RDA estimators."""

from dataclasses import dataclass
from typing import ClassVar

from .._base.docs import documented
from ._base import LinearClassifier, LinearRegressor, Scheduled
from ._docs import PARAGRAPHS
from ._rda_rule import AdaptiveRDA, PlainRDA


@dataclass(kw_only=True, repr=False, eq=False)
class _RDA(Scheduled):
    _ends_with_small_steps: ClassVar = False
    _rules: ClassVar = {"adagrad": AdaptiveRDA, "invscaling": PlainRDA, "constant": PlainRDA}


@documented(PARAGRAPHS)
@dataclass(kw_only=True, repr=False, eq=False)
class RDAClassifier(_RDA, LinearClassifier):
    """Online logistic regression by regularized dual averaging (RDA).

    A weight follows its mean gradient over all rows, and is zero while that is below `l1`.
    The paper's plain form is ``schedule="invscaling"`` with ``learning_rate = 1 / gamma``.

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
    Xiao (2010), "Dual averaging methods for regularized stochastic learning and online
    optimization".

    Examples
    --------
    >>> from sklearn_recsys import FieldHasher, RDAClassifier
    >>> from sklearn_recsys.datasets import make_clicks
    >>> log, clicked = make_clicks(20_000, random_state=0)
    >>> X = FieldHasher().transform(log)
    >>> model = RDAClassifier().partial_fit(X, clicked, classes=[0, 1])
    >>> round(model.progressive_loss_, 2)
    0.5
    """


@documented(PARAGRAPHS)
@dataclass(kw_only=True, repr=False, eq=False)
class RDARegressor(_RDA, LinearRegressor):
    """Online linear regression by regularized dual averaging (RDA).

    A weight follows its mean gradient over all rows, and is zero while that is below `l1`.
    The paper's plain form is ``schedule="invscaling"`` with ``learning_rate = 1 / gamma``.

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
    Xiao (2010), "Dual averaging methods for regularized stochastic learning and online
    optimization".

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn_recsys import RDARegressor
    >>> X, y = make_regression(1000, 10, noise=20, random_state=0)
    >>> model = RDARegressor(random_state=0).fit(X[:800], y[:800])
    >>> round(model.score(X[800:], y[800:]), 2)
    0.98
    """
