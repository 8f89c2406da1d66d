"""The RDA estimators."""

from dataclasses import dataclass
from typing import ClassVar

from .._online.estimator import OnlineClassifier, OnlineRegressor
from ._base import Scheduled
from ._docs import PARAGRAPHS
from ._rda_rule import AdaptiveRDA, PlainRDA

PAPER = """
Xiao (2010), "Dual averaging methods for regularized stochastic learning and online
optimization".
"""


class _RDA(Scheduled):
    _ends_with_small_steps: ClassVar = False
    _paragraphs = PARAGRAPHS | {"rule": "$schedule\n$penalties_per_row", "paper": PAPER}
    _rules: ClassVar = {"adagrad": AdaptiveRDA, "invscaling": PlainRDA, "constant": PlainRDA}


@dataclass(kw_only=True, repr=False, eq=False)
class RDAClassifier(OnlineClassifier, _RDA):
    """Online logistic regression by regularized dual averaging (RDA).

    A weight follows its mean gradient over all rows, and is zero while that is below `l1`.
    The paper's plain form is ``schedule="invscaling"`` with ``learning_rate = 1 / gamma``.

    $classifier_sections
    """


@dataclass(kw_only=True, repr=False, eq=False)
class RDARegressor(OnlineRegressor, _RDA):
    """Online linear regression by regularized dual averaging (RDA).

    A weight follows its mean gradient over all rows, and is zero while that is below `l1`.
    The paper's plain form is ``schedule="invscaling"`` with ``learning_rate = 1 / gamma``.

    $regressor_sections
    """
