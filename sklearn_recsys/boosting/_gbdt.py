"""Friedman's gradient boosting."""

from dataclasses import dataclass
from typing import Any, ClassVar

from sklearn.base import ClassifierMixin, RegressorMixin

from .._base.docs import documented
from .._core import parameters as accepts
from .._loss.base import Loss
from ..tree._rules import GrowthRules
from ._auto import AutoParameter
from ._booster import Booster
from ._docs import PARAGRAPHS
from ._parameters import AUTO, CLASSIFICATION, REGRESSION
from ._resolved import ResolvedParams
from ._round_params import RoundParams


@documented(PARAGRAPHS)
@dataclass(kw_only=True, repr=False, eq=False)
class GBDT(Booster):
    """Gradient boosted decision trees, for the task that `loss` names.

    Each round fits a least-squares tree to the negative gradient, and then takes the loss's own
    best step in each leaf.

    Parameters
    ----------
    loss : str, default="log_loss"
        "log_loss" classifies. The others regress.
    $regression_losses
    $loss_constants
    $growth
    $least_squares
    $training

    Attributes
    ----------
    $classes
    $fitted
    $columns

    References
    ----------
    Friedman (2001), "Greedy function approximation: a gradient boosting machine".

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_recsys import GBDT
    >>> X, y = load_digits(return_X_y=True)
    >>> model = GBDT(max_depth=3, n_estimators=50).fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 1)
    0.9
    """

    min_samples_leaf: Any = AutoParameter()

    _accepts: ClassVar = {"min_samples_leaf": accepts.PENALTY | AUTO}

    def _method(self, loss: Loss, resolved: ResolvedParams) -> RoundParams:
        n_outputs = loss.n_outputs
        return RoundParams(
            GrowthRules(*self._shape(resolved), min_hessian=resolved.min_samples_leaf),
            uses_hessians=False,
            refits_leaves=not loss.is_quadratic,  # whose step the tree has already
            hessian_factor=n_outputs / max(n_outputs - 1, 1),
        )


@documented(PARAGRAPHS)
@dataclass(kw_only=True, repr=False, eq=False)
class GBDTClassifier(ClassifierMixin, GBDT):
    """`GBDT` for classification.

    Parameters
    ----------
    loss : "log_loss", default="log_loss"
        Binary or multinomial.
    $loss_constants
    $growth
    $least_squares
    $training

    Attributes
    ----------
    $classes
    $fitted
    $columns

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_recsys import GBDTClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = GBDTClassifier(max_depth=3, n_estimators=50).fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 1)
    0.9
    """

    _accepts: ClassVar = {"loss": CLASSIFICATION}

    def _classifies(self) -> bool:
        return True


@documented(PARAGRAPHS)
@dataclass(kw_only=True, repr=False, eq=False)
class GBDTRegressor(RegressorMixin, GBDT):
    """`GBDT` for regression.

    Parameters
    ----------
    loss : str, default="squared_error"
    $regression_losses
    $loss_constants
    $growth
    $least_squares
    $training

    Attributes
    ----------
    $fitted
    $columns

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn_recsys import GBDTRegressor
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> model = GBDTRegressor(max_depth=4).fit(X[:1500], y[:1500])
    >>> round(model.score(X[1500:], y[1500:]), 1)
    1.0
    """

    loss: Any = "squared_error"

    _accepts: ClassVar = {"loss": REGRESSION}

    def _classifies(self) -> bool:
        return False
