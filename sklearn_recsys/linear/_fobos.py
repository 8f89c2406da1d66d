"""The FOBOS estimators."""

from dataclasses import dataclass
from typing import ClassVar

from .._online.estimator import OnlineClassifier, OnlineRegressor
from ._base import Scheduled
from ._docs import PARAGRAPHS
from ._fobos_rule import AdaptiveFOBOS, PlainFOBOS

PAPER = """
Duchi and Singer (2009), "Efficient online and batch learning using forward backward
splitting".
"""


class _FOBOS(Scheduled):
    _ends_with_small_steps: ClassVar = False
    _paragraphs = PARAGRAPHS | {"rule": "$schedule\n$penalties_per_row", "paper": PAPER}
    _rules: ClassVar = {"adagrad": AdaptiveFOBOS, "invscaling": PlainFOBOS, "constant": PlainFOBOS}


@dataclass(kw_only=True, repr=False, eq=False)
class FOBOSClassifier(OnlineClassifier, _FOBOS):
    """Online logistic regression by forward-backward splitting (FOBOS).

    Each row takes a gradient step and then shrinks every weight. With no penalty and a plain
    schedule, this is stochastic gradient descent.

    $classifier_sections
    """


@dataclass(kw_only=True, repr=False, eq=False)
class FOBOSRegressor(OnlineRegressor, _FOBOS):
    """Online linear regression by forward-backward splitting (FOBOS).

    Each row takes a gradient step and then shrinks every weight. With no penalty and a plain
    schedule, this is stochastic gradient descent.

    $regressor_sections
    """
