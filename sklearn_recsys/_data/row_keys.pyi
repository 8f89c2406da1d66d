from typing import Any

import numpy as np

def row_keys_of(X: Any, *, rounds: bool) -> np.ndarray: ...
