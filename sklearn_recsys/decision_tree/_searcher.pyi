from ..tree._bins import Bins
from ._draft import Draft
from ._induction import Rules

class Searcher:
    def __init__(
        self,
        bins: Bins,
        draft: Draft,
        rules: Rules,
        n_classes: int,
        many_values: float,
        n_threads: int,
    ) -> None: ...
