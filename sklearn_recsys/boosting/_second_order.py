"""XGBoost's regularized, second-order boosting."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import logit
from sklearn.base import ClassifierMixin, RegressorMixin

from .._core import parameters as accepts
from .._loss.base import Loss
from .._loss.objective import Objective
from ..tree._rules import GrowthRules
from ._auto import AutoParameter
from ._booster import Booster
from ._parameters import AUTO, CLASSIFICATION, REGRESSION
from ._resolved import ResolvedParams
from ._round import RoundParams

CUSTOM = accepts.Accepts("a function", callable)


@dataclass(kw_only=True, repr=False, eq=False)
class SecondOrderBoosting(Booster):
    """Second-order gradient boosting, for the task that `loss` names.

    With G and H the sums of a leaf's gradients and Hessians, each tree minimizes the sum over its
    leaves of ``G w + (H + reg_lambda) w**2 / 2 + reg_alpha |w|``. The absolute, quantile and Huber
    losses lack curvature, so their leaves are refitted as those of `GBDT` are.

    Parameters
    ----------
    loss : str or callable, default="log_loss"
        "log_loss" classifies. The others regress, and so does a callable.
    $regression_losses
    $second_order_parameters

    $classifier_attributes

    References
    ----------
    Chen and Guestrin (2016), "XGBoost: a scalable tree boosting system".

    $classifier_example
    """

    reg_lambda: Any = AutoParameter()
    reg_alpha: float = 0.0
    gamma: float = 0.0
    min_samples_leaf: float = 0
    min_child_weight: Any = AutoParameter()
    max_delta_step: float | None = None
    base_score: float | None = None

    _accepts: ClassVar = {
        "loss": CLASSIFICATION | REGRESSION | CUSTOM,
        "reg_lambda": accepts.PENALTY | AUTO,
        "reg_alpha": accepts.PENALTY,
        "gamma": accepts.NON_NEGATIVE,
        "min_samples_leaf": accepts.PENALTY,
        "min_child_weight": accepts.PENALTY | AUTO,
        "max_delta_step": accepts.NONE | accepts.POSITIVE,
        "base_score": accepts.NONE | accepts.real("a finite number", math.isfinite),
    }

    def _method(self, loss: Loss, resolved: ResolvedParams) -> RoundParams:
        prunes = self.max_bins is None
        return RoundParams(
            GrowthRules(
                *self._shape(resolved),
                min_hessian=resolved.min_child_weight,
                min_gain=0.0 if prunes else self.gamma,
                l1=self.reg_alpha,
                l2=resolved.reg_lambda,
                largest_value=self.max_delta_step or loss.max_step,
            ),
            uses_hessians=not loss.center,
            refits_leaves=bool(loss.center),
            cuts_steps=self.max_delta_step is None,
            hessian_factor=2.0,
            prunes_below=self.gamma if prunes else 0.0,
        )

    def _given_baseline(self, objective: Objective) -> np.ndarray | None:
        if self.base_score is None:
            return super()._given_baseline(objective)
        if self.init is not None and "base_score" in self.get_params(deep=False):
            raise ValueError("init and base_score both say where to start. Set only one.")
        match objective.kind.link:
            case "softmax":
                return np.zeros(objective.n_classes)
            case "logit":
                accepts.OPEN_FRACTION.check("base_score", self.base_score)
                return logit([float(self.base_score)])
            case "log":
                accepts.POSITIVE.check("base_score", self.base_score)
                return np.log([float(self.base_score)])
        return np.array([float(self.base_score)])


@dataclass(kw_only=True, repr=False, eq=False)
class SecondOrderBoostingClassifier(ClassifierMixin, SecondOrderBoosting):
    """`SecondOrderBoosting` for classification.

    Parameters
    ----------
    loss : "log_loss" or callable, default="log_loss"
        Binary or multinomial. A callable gets y as class indices, and the scores as log-odds.
    $second_order_parameters

    $classifier_attributes

    $classifier_example
    """

    _accepts: ClassVar = {"loss": CLASSIFICATION | CUSTOM}

    score = Booster.score


@dataclass(kw_only=True, repr=False, eq=False)
class SecondOrderBoostingRegressor(RegressorMixin, SecondOrderBoosting):
    """`SecondOrderBoosting` for regression.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
    $regression_losses
    $second_order_parameters

    $regressor_attributes

    $regressor_example
    """

    loss: Any = "squared_error"

    _accepts: ClassVar = {"loss": REGRESSION | CUSTOM}

    score = Booster.score
