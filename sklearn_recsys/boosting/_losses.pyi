import numpy as np

class Loss:
    def total(
        self, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, n_threads: int
    ) -> float: ...
    def derivatives(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        output: int,
        with_hessians: bool,
        pairs: np.ndarray,
        n_threads: int,
    ) -> None: ...

class BinaryLogLoss(Loss): ...

class MultinomialLogLoss(Loss):
    def __init__(self, n_rows: int, n_classes: int, hessian_factor: float) -> None: ...

class HuberLoss(Loss):
    delta: float
    def __init__(self, delta: float) -> None: ...

class PoissonLoss(Loss):
    def __init__(self) -> None: ...

class PinballLoss(Loss):
    is_flat_at_zero: bool
    def __init__(self, quantile: float, scale: float) -> None: ...
