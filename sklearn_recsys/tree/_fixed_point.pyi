import numpy as np

from .._loss.base import Loss
from ._rules import Counting
from ._scales import Magnitudes, Scales

class RowSums:
    derivatives: np.ndarray
    is_measured: bool
    def __init__(
        self,
        n_rows: int,
        counting: Counting,
        weights: np.ndarray | None,
        may_pack: bool,
        n_threads: int,
    ) -> None: ...
    def follow(
        self,
        loss: Loss,
        scores: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        output: int,
        with_hessians: bool,
    ) -> None: ...
    def forget(self) -> None: ...
    def total(self) -> float: ...
    def measure(self) -> Magnitudes: ...
    def convert(self, scales: Scales) -> None: ...
