"""The FTRL-Proximal estimators."""

from dataclasses import dataclass
from typing import ClassVar

from .._online.estimator import OnlineClassifier, OnlineRegressor
from ._base import Linear
from ._docs import PARAGRAPHS
from ._ftrl_rule import FTRL

PAPER = 'McMahan et al. (2013), "Ad click prediction: a view from the trenches".'


class _FTRL(Linear):
    _paragraphs = PARAGRAPHS | {"rule": "$penalties_in_total", "paper": PAPER}
    _rules: ClassVar = {"adagrad": FTRL}


@dataclass(kw_only=True, repr=False, eq=False)
class FTRLClassifier(OnlineClassifier, _FTRL):
    """Online logistic regression by FTRL-Proximal.

    Each feature has its own step size. With `l1`, a weight stays exactly zero until its
    feature has gathered enough evidence.

    $classifier_sections
    """


@dataclass(kw_only=True, repr=False, eq=False)
class FTRLRegressor(OnlineRegressor, _FTRL):
    """Online linear regression by FTRL-Proximal.

    Each feature has its own step size. With `l1`, a weight stays exactly zero until its
    feature has gathered enough evidence.

    $regressor_sections
    """
