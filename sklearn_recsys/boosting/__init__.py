"""Gradient boosting, on the engine in `tree`."""

from ._gbdt import GBDT, GBDTClassifier, GBDTRegressor
from ._second_order import (
    SecondOrderBoosting,
    SecondOrderBoostingClassifier,
    SecondOrderBoostingRegressor,
)

__all__ = [
    "GBDT",
    "GBDTClassifier",
    "GBDTRegressor",
    "SecondOrderBoosting",
    "SecondOrderBoostingClassifier",
    "SecondOrderBoostingRegressor",
]
