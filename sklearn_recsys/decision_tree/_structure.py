"""A fitted single tree, as plain arrays.

They are stored beside an `objective` and a `schema` like those of `boosting/_model.py`:

    n_children    0 for a leaf; nodes lie level by level, so this fixes all positions
    kind, column, threshold, missing_branch
                  the split; kinds are 0 for a threshold, 1 for a set, 2 for a branch per value
    n_categories, categories
                  the sets, end to end
    code          the category that leads to a node; -1 is missing, and 2^31 - 1 the shared empty
                  leaf
    values, weight, impurity
                  the class shares or the prediction of each target, and the node's totals
    n_rows, n_targets
                  each node's training rows, and the number of targets
"""

from typing import Any, NamedTuple

import numpy as np

from .._core.limits import MAX_ROWS
from .._core.stored import require, stored_array
from ._pruning import breadth_first, set_depths, weakest_links

# The kinds of split. THRESHOLD sends `value <= threshold` to the first of two children. SET lists
# the codes that do not go where missing values go. VALUES has a child for each `code`, rising.
THRESHOLD, SET, VALUES = range(3)
# The codes of the child for missing values, and of one that all values without rows share.
MISSING, OTHERS = -1, 2**31 - 1

# `loss` serves the pruning only.
NODE = np.dtype(
    [(name, np.float64) for name in ("threshold", "weight", "impurity", "loss")]
    + [("first_category", np.int64), ("n_rows", np.int64)]
    + [(name, np.int32) for name in ("kind", "column", "first_child", "n_children")]
    + [(name, np.int32) for name in ("missing_branch", "n_categories", "code", "depth")]
)
QUESTION = ("kind", "column", "threshold", "missing_branch", "n_categories")
STORED = (*QUESTION, "n_children", "code", "weight", "impurity", "n_rows")


def _lay_out(nodes: np.ndarray) -> None:
    """Nodes lie level by level and sets end to end, so sizes fix all positions."""
    nodes["first_child"] = 1 + np.cumsum(nodes["n_children"]) - nodes["n_children"]
    nodes["first_category"] = np.cumsum(nodes["n_categories"]) - nodes["n_categories"]


class SingleTree(NamedTuple):
    """A row of `values` is a node's class probabilities, or its prediction of each target."""

    nodes: np.ndarray
    values: np.ndarray
    categories: np.ndarray

    def compacted(self) -> "SingleTree":
        """Without what lies below the nodes that pruning has left with no children."""
        order = breadth_first(self.nodes)
        nodes = self.nodes[order]
        for name in QUESTION:
            nodes[name][nodes["n_children"] == 0] = 0
        sources = nodes["first_category"].copy()
        _lay_out(nodes)
        set_depths(nodes)
        shifts = np.repeat(sources - nodes["first_category"], nodes["n_categories"])
        categories = self.categories[np.arange(len(shifts)) + shifts]
        return SingleTree(nodes, self.values[order], categories)

    def parents(self) -> np.ndarray:
        """The root is its own."""
        children = np.repeat(np.arange(len(self.nodes)), self.nodes["n_children"])
        return np.append(0, children).astype(np.int32)

    def risks(self) -> np.ndarray:
        """Each node's impurity, times its share of the weight."""
        return self.nodes["weight"] / self.nodes["weight"][0] * self.nodes["impurity"]

    def gains_by_column(self, n_columns: int) -> np.ndarray:
        risks, is_split = self.risks(), self.nodes["n_children"] > 0
        gains = np.maximum(risks - np.bincount(self.parents()[1:], risks[1:], len(risks)), 0)
        return np.bincount(self.nodes["column"], gains * is_split, n_columns)

    def weakest_links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nodes in the order of pruning, then alphas and risks that begin with no pruning."""
        return weakest_links(self.nodes, self.parents(), self.risks())

    def pruned_at(self, alpha: float) -> "SingleTree":
        links, alphas, _ = self.weakest_links()
        nodes = self.nodes.copy()
        nodes["n_children"][links[alphas[1:] <= alpha]] = 0
        return self._replace(nodes=nodes).compacted()

    def to_state(self) -> dict[str, Any]:
        fields = {name: self.nodes[name].copy() for name in STORED}
        return fields | {"values": self.values, "categories": self.categories}

    @classmethod
    def from_state(cls, state: dict[str, Any], n_columns: int, n_values: int) -> "SingleTree":
        values = stored_array(state, "values", np.float64, (None, n_values))
        categories = stored_array(state, "categories", np.int32, (None,))
        nodes = np.zeros(len(values), NODE)
        for name in STORED:
            finite = name != "threshold"
            nodes[name] = stored_array(state, name, NODE[name], nodes.shape, finite=finite)
        _lay_out(nodes)
        tree = cls(nodes, values, categories)
        tree._check(n_columns)
        set_depths(nodes)
        return tree

    def _check(self, n_columns: int) -> None:
        nodes, sizes = self.nodes, self.nodes["n_children"]
        for name, values, lowest, highest in (
            ("a kind of split", nodes["kind"], THRESHOLD, VALUES),
            ("a column", nodes["column"], 0, n_columns - 1),
            ("a number of children", sizes, 0, len(nodes)),
            ("a direction", nodes["missing_branch"], 0, np.maximum(sizes - 1, 0)),
            ("a set's size", nodes["n_categories"], 0, len(self.categories)),
            ("a category", self.categories, 0, OTHERS - 1),
            ("a threshold", nodes["threshold"], -np.inf, np.inf),
            ("a number of rows", nodes["n_rows"], 0, MAX_ROWS),
            ("a weight", nodes["weight"], 0, np.inf),
        ):
            require(((values >= lowest) & (values <= highest)).all(), f"{name} is out of range")
        require(sizes.sum() + 1 == len(nodes), "a node has no one parent")
        require(nodes["n_categories"].sum() == len(self.categories), "the sets do not add up")
        splits = nodes[sizes > 0]
        require((splits["first_child"] > np.flatnonzero(sizes)).all(), "a child is out of range")
        require(
            (splits["n_children"][splits["kind"] != VALUES] == 2).all(), "a split is not in two"
        )
        require(splits["weight"].all() and nodes["weight"][0], "a split has no weight")
        codes = nodes["code"]
        is_branch = np.append(False, np.repeat(nodes["kind"] == VALUES, sizes))
        rises = np.append(True, codes[1:] > codes[:-1])
        rises[splits["first_child"]] = True
        require(np.where(is_branch, rises, codes == 0).all(), "a branch's code is out of order")
