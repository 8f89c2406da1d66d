from collections.abc import Iterator

import numpy as np

class Backup:
    def __init__(self, table: np.ndarray, n_stored: int) -> None: ...
    def __iter__(self) -> Iterator[np.ndarray]: ...
