"""Ways to look into a fitted model."""

from ._tree_graph import export_graphviz
from ._tree_plot import plot_tree
from ._tree_text import export_text

__all__ = ["export_graphviz", "export_text", "plot_tree"]
