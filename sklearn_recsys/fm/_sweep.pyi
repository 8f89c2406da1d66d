from typing import Any

import numpy as np

class Sweeper:
    def __init__(self, X: Any, runs: np.ndarray, n_factors: int, n_threads: int) -> None: ...
    def write_scores(
        self, cache: np.ndarray, shift: float, targets: np.ndarray, scores: np.ndarray
    ) -> np.ndarray: ...
    def sweep(
        self,
        first_run: int,
        last_run: int,
        parameters: np.ndarray,
        groups: np.ndarray,
        penalties: np.ndarray,
        centers: np.ndarray,
        sizes: np.ndarray,
        noise: np.ndarray | None,
        precision: float,
        shift: float,
        cache: np.ndarray,
    ) -> None: ...
