import numpy as np

def keep_best(
    tile: np.ndarray,
    rows: np.ndarray,
    first: int,
    slack: float,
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
def coarse_tile(vectors: np.ndarray, query: np.ndarray, scale: float) -> np.ndarray: ...
def dots_at(queries: np.ndarray, vectors: np.ndarray, items: np.ndarray) -> np.ndarray: ...
