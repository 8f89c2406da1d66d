import numpy as np

from ._bins import Bins
from ._fixed_point import RowSums
from ._forest import Tree
from ._rules import Draw, GrowthRules

class Grower:
    row_sums: RowSums
    leaf_of_row: np.ndarray
    def __init__(
        self,
        bins: Bins,
        rules: GrowthRules,
        directions: np.ndarray,
        weights: np.ndarray | None,
        n_threads: int,
    ) -> None: ...
    def grow(self, left_out: np.ndarray | None, draw: Draw) -> Tree: ...
