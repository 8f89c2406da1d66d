from typing import Any

import numpy as np

def row_keys_of(X: Any, *, rounds: bool, n_threads: int = 1) -> np.ndarray: ...
