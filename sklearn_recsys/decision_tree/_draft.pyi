import numpy as np

from ._induction import Rules

class Draft:
    def __init__(
        self, rules: Rules, n_sums: int, n_values: dict[int, int], n_rows: int
    ) -> None: ...
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
