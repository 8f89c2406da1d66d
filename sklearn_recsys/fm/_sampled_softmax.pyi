import numpy as np

def learn_interactions(
    entries: np.ndarray,
    queries: tuple[np.ndarray, ...],
    items: tuple[np.ndarray, ...],
    asking: np.ndarray,
    chosen: np.ndarray,
    weights: np.ndarray,
    pool: np.ndarray,
    log_chances: np.ndarray,
    n_negatives: int,
    learning_rate: float,
    seed: int,
) -> float: ...
