"""The ranker's `Source` on a cluster, which first brings the rows of each query together."""

from typing import Any

import numpy as np

from ..boosting._queries import check_rows_of_queries, require_relevant
from ..boosting._sharded import Ranking
from ..tree._schema import Schema
from ._blocks import Block, Blocks
from ._boosting import BoosterSource
from ._split import Units, all_units
from ._tasks import compute, lazy, shared


class RankerSource(BoosterSource):
    """Its partitions have queries, and groups, which are the queries unless others were given."""

    booster: Any

    def read(self, known: Schema | None) -> Schema:
        schema = super().read(known)
        require_relevant(self.training.target_sum)
        if self.validation:
            require_relevant(self.validation.target_sum)
        return schema

    def split(self, fraction: float, seed: int) -> bool:
        queries = self.training.partitions.grouped_by_query()
        units = all_units(queries, shared(self.training.vector_reader(self.booster)))
        (n_relevant,) = compute(self.client, lazy(_count_relevant, units))
        return self.booster._holds_out(n_relevant) and super().split(fraction, seed)

    def _prepared(self, blocks: Blocks, encodes: bool) -> Blocks:
        blocks = blocks.joined().by_query()
        n_positions = max(compute(self.client, *(lazy(_check, part) for part in blocks.parts)))
        if self.ranking is None:  # the training rows come first
            ranker = self.booster
            bias = ranker._start_bias(n_positions) if n_positions else None
            self.ranking = Ranking(ranker.ndcg_at, ranker.truncation_level, bias)
        return blocks


def _count_relevant(units: Units) -> int:
    return int(units.strata.sum())


def _check(block: Block) -> int:
    """Return the number of positions."""
    data = block.data
    check_rows_of_queries(data, np.unique(data.queries, return_inverse=True)[1])
    return 0 if data.position is None else int(data.position.max()) + 1
