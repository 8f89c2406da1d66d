import numpy as np

from .._core.rows import Rows
from ._machine import Machine

def score_rows(
    rows: Rows,
    order: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    machine: Machine,
    scores: np.ndarray,
) -> None: ...
