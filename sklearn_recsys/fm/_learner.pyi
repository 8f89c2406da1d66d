import numpy as np

from .._loss.base import Loss
from ._lookup import Lookup
from ._online_model import OnlineFM

class Learner:
    def __init__(self, model: OnlineFM, longest_row: int) -> None: ...
    def learn(
        self,
        lookup: Lookup,
        loss: Loss,
        targets: np.ndarray,
        weights: np.ndarray,
        offset: np.ndarray | None,
        largest_score: float,
        totals: np.ndarray,
    ) -> bool: ...
