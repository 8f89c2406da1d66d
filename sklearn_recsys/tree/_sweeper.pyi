import numpy as np

from ._forest import Forest

class Sweeper:
    def __init__(self, forest: Forest, slots: np.ndarray) -> None: ...
