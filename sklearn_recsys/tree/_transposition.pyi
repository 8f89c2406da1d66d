import numpy as np

def transposed(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    width: int,
    n_threads: int,
    with_indices: bool = True,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
