import numpy as np

from .._core.rows import Rows
from .._loss.base import Loss
from ._backup import Backup
from ._model import LinearModel
from ._rule import Rule

class Walk:
    def __init__(self, model: LinearModel, rows: Rows, order: np.ndarray) -> None: ...
    def score(self, scores: np.ndarray) -> None: ...
    def learn(
        self,
        loss: Loss,
        targets: np.ndarray,
        weights: np.ndarray,
        offset: np.ndarray | None,
        largest_score: float,
        totals: np.ndarray,
        backup: Backup | None,
    ) -> bool: ...

def current_weights(rule: Rule, state: np.ndarray, clock: np.ndarray) -> np.ndarray: ...
