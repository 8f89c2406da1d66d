import numpy as np

from .._core.rows import Rows

def column_moments(rows: Rows, order: np.ndarray, weights: np.ndarray) -> np.ndarray: ...
