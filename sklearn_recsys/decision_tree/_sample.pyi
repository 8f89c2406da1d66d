import numpy as np

from .._core.rows import Rows

class Sample: ...

def sample_of(X: Rows, targets: np.ndarray, weights: np.ndarray | None) -> Sample: ...
