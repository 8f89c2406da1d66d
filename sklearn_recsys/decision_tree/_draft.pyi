import numpy as np

from ._induction import Rules

class Draft:
    def __init__(
        self,
        rules: Rules,
        n_classes: int,
        n_values: dict[int, int],
        targets: np.ndarray,
        validation_targets: np.ndarray,
    ) -> None: ...
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
