from ._bins import Bins

class Partition:
    def __init__(self, bins: Bins, max_nodes: int, n_threads: int) -> None: ...
