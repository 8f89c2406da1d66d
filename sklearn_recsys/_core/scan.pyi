from typing import Literal

import numpy as np

HAS_OPENMP: bool

def max_threads() -> int: ...
def all_finite(values: np.ndarray) -> bool: ...
def compressed_structure(
    indptr: np.ndarray, indices: np.ndarray, width: int
) -> Literal["canonical", "unsorted", "bad indptr", "bad index"]: ...
