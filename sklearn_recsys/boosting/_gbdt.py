"""Friedman's gradient boosting."""

from dataclasses import dataclass
from typing import Any, ClassVar

from sklearn.base import ClassifierMixin, RegressorMixin

from .._core import parameters as accepts
from .._loss.base import Loss
from ..tree._rules import GrowthRules
from ._auto import AutoParameter
from ._booster import Booster
from ._parameters import AUTO, CLASSIFICATION, REGRESSION
from ._resolved import ResolvedParams
from ._round import RoundParams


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
    $gbdt_parameters

    $classifier_attributes

    References
    ----------
    Friedman (2001), "Greedy function approximation: a gradient boosting machine".

    $classifier_example
    """

    min_samples_leaf: Any = AutoParameter()

    _accepts: ClassVar = {"min_samples_leaf": accepts.PENALTY | AUTO}

    def _method(self, loss: Loss, resolved: ResolvedParams) -> RoundParams:
        n_outputs = loss.n_outputs
        return RoundParams(
            GrowthRules(*self._shape(resolved), min_hessian=0),
            uses_hessians=False,
            refits_leaves=not loss.is_quadratic,  # whose step the tree has already
            cuts_steps=True,
            hessian_factor=n_outputs / max(n_outputs - 1, 1),
        )


@dataclass(kw_only=True, repr=False, eq=False)
class GBDTClassifier(ClassifierMixin, GBDT):
    """`GBDT` for classification.

    Parameters
    ----------
    loss : "log_loss", default="log_loss"
        Binary or multinomial.
    $gbdt_parameters

    $classifier_attributes

    $classifier_example
    """

    _accepts: ClassVar = {"loss": CLASSIFICATION}

    score = Booster.score


@dataclass(kw_only=True, repr=False, eq=False)
class GBDTRegressor(RegressorMixin, GBDT):
    """`GBDT` for regression.

    Parameters
    ----------
    loss : str, default="squared_error"
    $regression_losses
    $gbdt_parameters

    $regressor_attributes

    $regressor_example
    """

    loss: Any = "squared_error"

    _accepts: ClassVar = {"loss": REGRESSION}

    score = Booster.score
