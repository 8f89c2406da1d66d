import numpy as np

from .._core.rows import Rows
from .._loss.base import Loss
from ._online_model import OnlineFM

def slots_of(rows: Rows, order: np.ndarray, by_column: np.ndarray) -> np.ndarray: ...

class Learner:
    def __init__(self, model: OnlineFM, rows: Rows) -> None: ...
    def learn(
        self,
        order: np.ndarray,
        slots: np.ndarray | None,
        loss: Loss,
        targets: np.ndarray,
        weights: np.ndarray,
        offset: np.ndarray | None,
        largest_score: float,
        totals: np.ndarray,
    ) -> bool: ...
