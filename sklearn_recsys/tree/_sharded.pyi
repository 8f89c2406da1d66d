import numpy as np

from ._bins import Bins
from ._fixed_point import RowSums
from ._forest import Tree
from ._rules import Counting, Draw, GrowthRules
from ._scales import Scales

class Summer:
    row_sums: RowSums
    leaf_of_row: np.ndarray
    flat_features: np.ndarray
    flat_size: int
    def __init__(
        self,
        bins: Bins,
        max_nodes: int,
        counting: Counting,
        weights: np.ndarray | None,
        n_threads: int,
    ) -> None: ...
    def start(self, scales: Scales, left_out: np.ndarray | None, allowed: np.ndarray) -> None: ...
    def split(self, node: int, left: int, feature: int, goes_right: np.ndarray) -> None: ...
    def sum_into(self, node: int, zeros: np.ndarray) -> None: ...
    def label_rows(self, leaves: np.ndarray, labels: np.ndarray) -> None: ...

class Chooser:
    def __init__(
        self,
        features: np.ndarray,
        bounds: np.ndarray,
        is_sparse: bool,
        rules: GrowthRules,
        directions: np.ndarray,
        max_depth: int,
        max_nodes: int,
    ) -> None: ...
    def plant(self, scales: Scales, draw: Draw, root: np.ndarray) -> None: ...
    def may_split(self, node: int) -> bool: ...
    def hessian(self, node: int) -> int: ...
    def gain(self, node: int, histogram: np.ndarray) -> float | None: ...
    def split(self, node: int) -> tuple[int, int, bytes]: ...
    def tree(self) -> Tree: ...
