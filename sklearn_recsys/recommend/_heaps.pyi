import numpy as np

def keep_best(
    tile: np.ndarray,
    items: np.ndarray,
    units: np.ndarray,
    queries: np.ndarray,
    vectors: np.ndarray,
    starts: np.ndarray,
    excluded: np.ndarray,
    best_scores: np.ndarray,
    best_items: np.ndarray,
) -> None: ...
def sort_heaps(scores: np.ndarray, items: np.ndarray) -> None: ...
