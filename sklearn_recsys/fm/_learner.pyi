import numpy as np

from .._core.losses import Loss
from .._core.rows import Rows
from ._online_model import OnlineFM

class Learner:
    n_slots: int
    def __init__(self, model: OnlineFM, rows: Rows) -> None: ...
    def learn(
        self,
        order: np.ndarray,
        loss: Loss,
        targets: np.ndarray,
        weights: np.ndarray,
        largest_score: float,
        totals: np.ndarray,
    ) -> bool: ...
