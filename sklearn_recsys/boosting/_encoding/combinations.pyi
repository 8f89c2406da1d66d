from collections.abc import Sequence
from typing import Any

import numpy as np

def cross(
    first: np.ndarray, second: np.ndarray, n_first: int, n_second: int
) -> tuple[np.ndarray, int]: ...
def means_of_others(
    codes: np.ndarray, n_codes: int, pairs: np.ndarray, prior_weight: float
) -> np.ndarray: ...
def means_outside_runs(
    codes: np.ndarray,
    n_codes: int,
    pairs: np.ndarray,
    prior_weight: float,
    order: np.ndarray,
    starts: np.ndarray,
    only_earlier: bool,
) -> np.ndarray: ...

class CombinationIndex:
    def __init__(self, tables: Sequence[Any]) -> None: ...
    def look_up(self, X: np.ndarray, out: np.ndarray) -> None: ...
