import numpy as np

from ._rules import Rules

class Scanner:
    def __init__(
        self,
        rules: Rules,
        criterion: int,
        n_sums: int,
        n_classes: int,
        most_groups: int,
        informations: np.ndarray,
    ) -> None: ...
