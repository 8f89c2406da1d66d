"""From users' own ids and tables to lists of items, by way of a factorization machine."""

from ._recommender import Recommender

__all__ = ["Recommender"]
