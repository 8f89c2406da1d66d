from ._draft import Draft
from ._induction import Rules
from ._sample import Sample
from ._searcher import Searcher

class Grower:
    def __init__(self, draft: Draft, searcher: Searcher, rules: Rules) -> None: ...
    def grow(self, sample: Sample, held_out: Sample | None) -> None: ...
