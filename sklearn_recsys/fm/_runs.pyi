import numpy as np

from .._core.rows import Rows

def exclusive_runs(rows: Rows, order: np.ndarray) -> np.ndarray: ...
