"""Gradient boosting, on the engine in `tree`."""

from ._gbdt import GBDT, GBDTClassifier, GBDTRegressor
from ._leaf_encoder import LeafEncoder
from ._ranker import SecondOrderBoostingRanker
from ._second_order import (
    SecondOrderBoosting,
    SecondOrderBoostingClassifier,
    SecondOrderBoostingRegressor,
)

__all__ = [
    "GBDT",
    "GBDTClassifier",
    "GBDTRegressor",
    "LeafEncoder",
    "SecondOrderBoosting",
    "SecondOrderBoostingClassifier",
    "SecondOrderBoostingRanker",
    "SecondOrderBoostingRegressor",
]
