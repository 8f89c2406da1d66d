import numpy as np

class Queries:
    def __init__(
        self, order: np.ndarray, starts: np.ndarray, gains: np.ndarray, n_threads: int
    ) -> None: ...
    def dcg(self, scores: np.ndarray, k: int) -> np.ndarray: ...
    def derivatives(
        self, scores: np.ndarray, depth: int, ideal: np.ndarray, pairs: np.ndarray
    ) -> None: ...
