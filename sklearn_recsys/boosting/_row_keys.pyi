import numpy as np

from .._core.rows import Rows

def row_keys(rows: Rows) -> np.ndarray: ...
