"""Data to try the models on."""

from ._clicks import make_clicks
from ._movielens import fetch_movielens
from ._purchases import make_purchases

__all__ = ["fetch_movielens", "make_clicks", "make_purchases"]
