"""Ways to look into a fitted model."""

from ._explanation import Explanation, explain
from ._features import strongest_features
from ._pairs import strongest_pairs
from ._plots import plot_importances, plot_loss_history
from ._tree_plot import plot_tree
from ._tree_text import export_graphviz, export_text

__all__ = [
    "Explanation",
    "explain",
    "export_graphviz",
    "export_text",
    "plot_importances",
    "plot_loss_history",
    "plot_tree",
    "strongest_features",
    "strongest_pairs",
]

Explanation.__module__ = __name__  # for pickles, as with the estimators
