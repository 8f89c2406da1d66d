import numpy as np

def solve_rows(
    factors: np.ndarray,
    starts: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    others: np.ndarray,
    gram: np.ndarray,
    shares: np.ndarray,
    n_steps: int,
) -> None: ...
