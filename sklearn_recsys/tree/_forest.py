"""Fitted trees, as plain arrays.

A forest stores these keys:

    roots         where each tree starts in the node arrays, and their length; tree t adds to the
                  score `t % outputs`
    left          0 for a leaf; otherwise the left child, counted within the tree, with the right
                  one after it
    column, threshold, missing_left
                  a numeric split sends `value <= threshold` left
    n_categories, categories
                  a categorical split lists the codes that do not go where missing values go; the
                  lists lie end to end
    value, gain, weight
                  a leaf's contribution, a split's gain, and a node's sum of Hessians
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.stored import require, stored_array

# A leaf has `left == 0`. Any other node has the children `left` and `left + 1`, which come after it
# in its tree. A numeric split sends `value <= threshold` left. A categorical split lists the codes
# that do not go where missing values go. `weight` is the sum of the Hessians.
NODE = np.dtype(
    [(name, np.float64) for name in ("threshold", "value", "gain", "weight")]
    + [("first_category", np.int64)]
    + [(name, np.int32) for name in ("n_categories", "column", "left", "missing_left")]
)


STORED = [name for name in NODE.names or () if name != "first_category"]


def _place_sets(nodes: np.ndarray) -> np.ndarray:
    """Lay the nodes' sets of categories end to end."""
    nodes["first_category"] = np.cumsum(nodes["n_categories"]) - nodes["n_categories"]
    return nodes["first_category"]


class Tree(NamedTuple):
    nodes: np.ndarray
    categories: np.ndarray

    def collapsed(self, to_leaves: np.ndarray) -> tuple["Tree", np.ndarray]:
        """Turn the marked nodes into leaves. Also return the new node of each old one."""
        nodes = self.nodes.copy()
        stand_in = np.arange(len(nodes))
        for node in np.flatnonzero(nodes["left"]):
            if to_leaves[node] or stand_in[node] != node:
                stand_in[nodes["left"][node] + np.arange(2)] = stand_in[node]
        kept = stand_in == np.arange(len(nodes))
        new_index = (np.cumsum(kept) - 1)[stand_in]
        nodes["left"] = new_index[nodes["left"]]
        for name in ("left", "column", "threshold", "gain", "n_categories", "missing_left"):
            nodes[name][to_leaves] = 0
        return Tree(nodes[kept], self.categories), new_index


class Forest(NamedTuple):
    """Trees end to end. `roots` has one more entry than there are trees."""

    nodes: np.ndarray
    categories: np.ndarray
    roots: np.ndarray

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> "Forest":
        sizes = [len(tree.nodes) for tree in trees]
        nodes = np.frombuffer(bytearray().join(tree.nodes.tobytes() for tree in trees), NODE)
        categories = np.concatenate([np.empty(0, np.int32), *(tree.categories for tree in trees)])
        if len(categories):  # keep only the sets of splits that were made
            n_before = np.cumsum([0, *(len(tree.categories) for tree in trees)])[:-1]
            sources = nodes["first_category"] + np.repeat(n_before, sizes)
            shifts = np.repeat(sources - _place_sets(nodes), nodes["n_categories"])
            categories = categories[np.arange(len(shifts)) + shifts]
        return cls(nodes, categories, np.cumsum([0, *sizes], dtype=np.int64))

    @property
    def n_trees(self) -> int:
        return len(self.roots) - 1

    def tree(self, index: int) -> Tree:
        nodes = self.nodes[self.roots[index] : self.roots[index + 1]].copy()
        start = nodes["first_category"][0]
        stop = start + nodes["n_categories"].sum()
        nodes["first_category"] -= start
        return Tree(nodes, self.categories[start:stop])

    def gains_by_column(self, n_columns: int) -> np.ndarray:
        return np.bincount(self.nodes["column"], self.nodes["gain"], n_columns)

    def to_state(self) -> dict[str, Any]:
        fields = {name: self.nodes[name].copy() for name in STORED}
        return fields | {"categories": self.categories, "roots": self.roots}

    @classmethod
    def from_state(cls, state: dict[str, Any], n_columns: int) -> "Forest":
        roots = stored_array(state, "roots", np.int64, (None,))
        require(len(roots) and roots[0] == 0 and (np.diff(roots) > 0).all(), "roots do not rise")
        n_nodes = len(stored_array(state, "left", np.int32, (int(roots[-1]),)))
        nodes = np.empty(n_nodes, NODE)
        for name in STORED:
            finite = name not in ("threshold", "gain")
            nodes[name] = stored_array(state, name, NODE[name], (n_nodes,), finite=finite)
        n_listed = int(_place_sets(nodes)[-1] + nodes["n_categories"][-1]) if n_nodes else 0
        forest = cls(nodes, stored_array(state, "categories", np.int32, (n_listed,)), roots)
        forest._check(n_columns)
        return forest

    def _check(self, n_columns: int) -> None:
        nodes, sizes = self.nodes, np.diff(self.roots)
        splits = np.flatnonzero(nodes["left"])
        children = (np.repeat(self.roots[:-1], sizes) + nodes["left"])[splits]
        ends = np.repeat(self.roots[1:], sizes)[splits]
        require(((splits < children) & (children + 1 < ends)).all(), "a child is out of range")
        entries = np.concatenate([self.roots[:-1], children, children + 1])
        require((np.bincount(entries, minlength=len(nodes)) == 1).all(), "a node has no one parent")
        require(not np.isnan(nodes["threshold"]).any(), "a threshold is NaN")
        for name, values, highest in (
            ("a column", nodes["column"], n_columns - 1),
            ("a direction", nodes["missing_left"], 1),
            ("a set's size", nodes["n_categories"], len(self.categories)),
            ("a category", self.categories, 2**31 - 2),
        ):
            require(((values >= 0) & (values <= highest)).all(), f"{name} is out of range")
