from .base import Loss

LOSSES: dict[str, type[Loss]]

class MultinomialLogLoss(Loss):
    hessian_factor: float

def names_for(family: str, *, classifies: bool) -> list[str]: ...
