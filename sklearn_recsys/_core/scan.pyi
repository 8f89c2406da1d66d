from typing import Literal

import numpy as np

def all_finite(values: np.ndarray, n_threads: int = 1) -> bool: ...
def compressed_structure(
    indptr: np.ndarray, indices: np.ndarray, width: int, n_threads: int = 1
) -> Literal["canonical", "unsorted", "bad indptr", "bad index"]: ...
