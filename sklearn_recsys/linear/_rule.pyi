import numpy as np

class Rule:
    n_slots: int
    def __init__(
        self, learning_rate: float, beta: float, l1: float, l2: float, decays: bool
    ) -> None: ...
    def advance(self, clock: np.ndarray, n_rows: int) -> None: ...
