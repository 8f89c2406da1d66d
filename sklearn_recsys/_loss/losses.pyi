import numpy as np

from .base import Loss

LOSSES: dict[str, type[Loss]]

class MultinomialLogLoss(Loss):
    hessian_factor: float

def chances_of(log_odds: np.ndarray) -> np.ndarray: ...
def names_for(family: str, *, classifies: bool) -> list[str]: ...
