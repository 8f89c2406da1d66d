import numpy as np

from .._core.rows import Rows
from .._data.encoded import ColumnTable
from ._forest import Forest

class Predictor:
    steps_per_row: int
    def __init__(self, forest: Forest) -> None: ...
    def add_scores(
        self, X: Rows | ColumnTable, start: int, scores: np.ndarray, n_threads: int
    ) -> None: ...
    def find_leaves(
        self, X: Rows | ColumnTable, start: int, leaves: np.ndarray, n_threads: int
    ) -> None: ...
