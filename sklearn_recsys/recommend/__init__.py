"""From users' own ids and tables to lists of items."""

from ._als import ImplicitALS
from ._ease import EASE
from ._interactions import interactions_from_matrix
from ._neighbors import ItemNeighbors
from ._recommender import Recommender
from ._two_stage.estimator import TwoStageRecommender

__all__ = [
    "EASE",
    "ImplicitALS",
    "ItemNeighbors",
    "Recommender",
    "TwoStageRecommender",
    "interactions_from_matrix",
]
