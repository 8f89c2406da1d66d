"""What limits the growth of a tree."""

import math
from typing import NamedTuple


class GrowthRules(NamedTuple):
    max_depth: int | None
    max_leaf_nodes: int | None
    min_hessian: float  # of each child
    min_gain: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    largest_value: float = math.inf  # of a leaf, in size

    def shape_for(self, n_rows: int) -> tuple[int, int, bool]:
        """The most levels and leaves, and whether `max_leaf_nodes` is what limits the leaves."""
        max_depth = self.max_depth or n_rows
        most_leaves = min(n_rows, 2 ** min(max_depth, 31))
        allowed = self.max_leaf_nodes or most_leaves
        return max_depth, min(allowed, most_leaves, 2**30), allowed < most_leaves
