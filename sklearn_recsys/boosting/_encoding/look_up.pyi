from collections.abc import Sequence

import numpy as np

from .tables import EncodingTable

class CombinationIndex:
    def __init__(self, tables: Sequence[EncodingTable]) -> None: ...
    def look_up(self, X: np.ndarray, out: np.ndarray, tables: np.ndarray) -> None: ...
