from typing import Any, ClassVar, Protocol

import numpy as np

from .objective import Objective

LARGEST_LOG_MEAN: float
Triple = tuple[np.ndarray, np.ndarray, np.ndarray]

class Residuals(Protocol):
    def quantile_of_sizes(self, quantile: float) -> float: ...
    def share_of_zeros(self) -> float: ...

class Loss:
    name: ClassVar[str]
    label: ClassVar[str | None]
    link: ClassVar[str]
    families: ClassVar[tuple[str, ...]]
    needs: ClassVar[str | None]
    has_curvature: ClassVar[bool]
    is_quadratic: ClassVar[bool]
    max_step: ClassVar[float]
    keeps_total: ClassVar[bool]
    center: float | None
    n_outputs: int
    delta: float
    def __init__(self, objective: Objective) -> None: ...
    @staticmethod
    def accepts(y: np.ndarray) -> bool: ...
    def typical_hessian(self, mean: float) -> float: ...
    def leaf_step(
        self, gradients: np.ndarray, hessians: np.ndarray, weights: np.ndarray
    ) -> np.ndarray: ...
    def largest_step(self, learning_rate: float, rarest_share: float) -> float: ...
    def prepare(self, residuals: Residuals) -> None: ...
    def measure(self, residuals: Residuals) -> Any: ...
    def adapt(self, measured: Any) -> None: ...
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
    def per_row(self, scores: np.ndarray, targets: np.ndarray) -> Triple: ...
    def mean(
        self, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> float: ...
    def newton_terms(self, scores: np.ndarray, targets: np.ndarray) -> Triple: ...

def ratios(numerators: np.ndarray | float, denominators: np.ndarray) -> np.ndarray: ...
