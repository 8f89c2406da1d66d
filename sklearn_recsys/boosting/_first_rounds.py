"""What the first rounds of a default fit do differently."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._loss.objective import Objective
from ..tree._forest import Tree
from ..tree._rules import Draw
from ._linear_start import Term
from ._round import Rounds

TIMELESS_ROUNDS = 3  # over the learning rate, which shrinks what trees can learn to a twentieth


class DefaultRounds(Rounds):
    """They add the terms of the linear start. Then they grow some trees without the clocks.

    A season can be told by the date or by the weather, but only the weather comes again. So a
    clock is left what the other columns cannot explain. `rows` marks the training rows among the
    terms' values, unless all are.
    """

    def __init__(
        self,
        shard: Any,
        objective: Objective,
        terms: list[Term],
        clocks: Sequence[int],
        rows: np.ndarray | None = None,
    ) -> None:
        super().__init__(shard, objective, shard.params)
        self.shard, self.terms = shard, terms
        self.rows = np.flatnonzero(rows) if terms and rows is not None else None
        self.is_timeless = ~np.isin(shard.columns, clocks)
        self.n_timeless = len(terms) + TIMELESS_ROUNDS / self.params.learning_rate
        if self.is_timeless.all() or not self.is_timeless.any():
            self.n_timeless = 0

    def grow(self, index: int) -> tuple[list[Tree], list[float]]:
        self.index = index
        if index >= len(self.terms):
            return super().grow(index)
        trees = [self.shard.add_term(self.terms[index]._replace(rows=self.rows))]
        return trees, self._losses(trees)

    def _grow_tree(self, output: int, draw: Draw) -> Tree:
        if self.index < self.n_timeless:
            draw = draw._replace(allowed=draw.allowed & self.is_timeless)
        return super()._grow_tree(output, draw)
