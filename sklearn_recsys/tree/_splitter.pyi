import numpy as np

from ._histogram import HistogramBuilder

class Splitter:
    def __init__(self, builder: HistogramBuilder, directions: np.ndarray) -> None: ...
