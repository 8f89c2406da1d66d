"""Data to try the models on."""

from ._clicks import make_clicks

__all__ = ["make_clicks"]
