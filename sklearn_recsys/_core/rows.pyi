from typing import Any

import numpy as np

class Rows:
    matrix: Any
    n_rows: int
    n_features: int
    longest_row: int
    n_stored: int
    def __init__(self, matrix: Any) -> None: ...
    def used_columns(self, n_threads: int = 1) -> np.ndarray: ...
    def cohorts(self, n_threads: int) -> list[tuple[int, np.ndarray]]: ...
    def row_hashes(self, order: np.ndarray) -> np.ndarray: ...
