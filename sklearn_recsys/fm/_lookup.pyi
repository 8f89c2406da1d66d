import numpy as np

from .._core.rows import Rows
from ._online_model import OnlineFM

class Lookup:
    def __init__(self, model: OnlineFM, rows: Rows, order: np.ndarray) -> None: ...

def find_fields(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    fields: np.ndarray,
    is_learned: np.ndarray,
    slots: np.ndarray,
    by_slot: np.ndarray,
) -> None: ...
