from ._rules import GrowthRules
from ._splitter import Splitter

class Planner:
    def __init__(
        self, splitter: Splitter, rules: GrowthRules, max_depth: int, max_nodes: int
    ) -> None: ...
