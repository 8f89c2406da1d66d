import numpy as np

from .._core.rows import Rows
from ._parameters import FMParameters

def score_rows(
    rows: Rows,
    order: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    fm: FMParameters,
    scores: np.ndarray,
) -> None: ...
