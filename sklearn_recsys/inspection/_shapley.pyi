import numpy as np

from .._core.rows import Rows
from ..decision_tree._structure import SingleTree

class Shapley:
    reach: np.ndarray
    steps_per_row: int
    def __init__(
        self, tree: SingleTree, roots: np.ndarray, players: np.ndarray, spreads: bool
    ) -> None: ...
    def add_values(
        self,
        X: Rows,
        start: int,
        trees: np.ndarray,
        values: np.ndarray,
        out: np.ndarray,
        n_threads: int,
    ) -> None: ...
