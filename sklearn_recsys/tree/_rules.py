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
