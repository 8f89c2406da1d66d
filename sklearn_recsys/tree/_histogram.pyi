import numpy as np

from ._partition import Partition

class HistogramBuilder:
    def __init__(self, partition: Partition, row_sums: np.ndarray) -> None: ...
