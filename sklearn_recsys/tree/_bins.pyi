from typing import Any

import numpy as np

FEATURE: np.dtype

class Bins:
    n_rows: int
    histogram_size: int
    features: Any
    def __init__(
        self, n_rows: int, features: np.ndarray, bounds: np.ndarray, is_exact: bool
    ) -> None: ...
    def hold_dense(self, narrow: np.ndarray, wide: np.ndarray) -> None: ...
    def hold_sparse(
        self,
        column_starts: np.ndarray,
        column_rows: np.ndarray,
        column_bins: np.ndarray,
        row_starts: np.ndarray,
        row_cells: np.ndarray,
    ) -> None: ...
