"""A fitted retrieval model: ids, and a scorer that popularity backs up.

It stores these keys, with those of its own scorer:

    id_columns, users, items    where X has its users and items, and their ids
    log                         the distinct interactions: `users`, `items`, `weights` and `time`
    settings                    the parameters, with a value for each "auto"
    user_factors, item_factors  `ImplicitALS`
    kept, item_weights          `EASE`: the items that have weights, and the matrix between them
    starts, indices, values     `ItemNeighbors`: the similarities, as a CSR matrix
    sources, ranker, blend      two stages: each source's `kind`, settings and arrays, the fitted
                                ranker, and the weights that it starts from
    user_numbers, item_numbers  two stages: the bins of the side tables' numbers
    context                     two stages: the fields of X's other columns
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.stored import require
from .._data.column import Column
from ._csr import one_hot
from ._ids import Ids
from ._interactions import Pairs
from ._log import Log
from ._retriever import Best, ItemsOf, Queries, Retriever, empty_lists
from ._scorer import Asked, Popularity, Scorer
from ._search import QUERIES_PER_TILE
from ._threads import in_blocks

NO_CONTEXT = sp.csr_array((1, 0))  # making one takes a tenth of the time of a request


@dataclass(eq=False)
class ScorerModel(Retriever):
    id_columns: tuple[int, int]
    users: Ids
    items: Ids
    scorer: Scorer

    @property
    def user_ids(self) -> Ids:
        return self.users

    @property
    def item_ids(self) -> Ids:
        return self.items

    @property
    def item_support(self) -> np.ndarray:
        return self.scorer.log.support

    @cached_property
    def popularity(self) -> Popularity:
        return Popularity(self.scorer.log, {}, {})

    def seen_by(self, users: np.ndarray) -> Any:
        return self.scorer.history(Asked(users))

    def encode_context(self, columns: dict[Any, Column], n_rows: int) -> Any:
        return NO_CONTEXT if n_rows == 1 else sp.csr_array((n_rows, 0))

    def top_k(self, queries: Queries, k: int, candidates: np.ndarray, excluded: ItemsOf) -> Best:
        best = empty_lists(len(queries.users), k, len(candidates))

        def fill(rows: slice) -> None:
            users, barred = queries.users[rows], excluded(rows)
            sessions = None if users.max() >= 0 else queries.history(rows).astype(np.float32)
            context = queries.context[rows] if queries.context.shape[1] else None
            asked, part = Asked(users, sessions, context), Best(best.items[rows], best.scores[rows])
            part.items[:], part.scores[:] = self.scorer.top_k(
                asked, best.items.shape[1], candidates, barred
            )
            self._fall_back(part, self._is_blank(asked), candidates, barred)

        in_blocks(fill, len(queries.users), QUERIES_PER_TILE, queries.n_threads)
        return best

    def _is_blank(self, asked: Asked) -> np.ndarray:
        """Whether the scorer knows nothing about a query."""
        return asked.users < 0 if asked.sessions is None else np.diff(asked.sessions.indptr) == 0

    def _fall_back(
        self, best: Best, is_blank: np.ndarray, candidates: np.ndarray, excluded: Any
    ) -> None:
        """Popular items make the lists of blank queries, and end short ones with a score of 0."""
        best.items[is_blank] = -1
        if not len(rows := np.flatnonzero(best.items[:, -1] < 0)):
            return
        listed, k = best.items[rows], best.items.shape[1]
        barred = excluded[rows] + one_hot(listed, len(self.items))
        more = self.popularity.top_k(Asked(rows), k, candidates, barred)
        more.scores[~is_blank[rows, None] & (more.items >= 0)] = 0
        places = np.arange(k) - (listed >= 0).sum(axis=1, keepdims=True)
        for own, further in zip(best, more, strict=True):
            own[rows] = np.where(places < 0, own[rows], np.take_along_axis(further, places, axis=1))

    def similar(self, items: np.ndarray, k: int, candidates: np.ndarray) -> Best:
        best = empty_lists(len(items), k, len(candidates))

        def fill(rows: slice) -> None:
            found = self.scorer.similar(items[rows], best.items.shape[1], candidates)
            best.items[rows], best.scores[rows] = found

        in_blocks(fill, len(items), QUERIES_PER_TILE, 1)
        return best

    def scores(self, pairs: Pairs, n_threads: int) -> np.ndarray:
        """Rows of one user in one context are scored together. An unknown item scores 0."""
        keys = np.column_stack([pairs.users, pairs.context_hashes()])
        _, queries, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        order, starts = np.argsort(queries.ravel(), kind="stable"), sizes.cumsum() - sizes
        by_size, scores = np.argsort(sizes), np.empty(len(order))

        def fill(part: slice) -> None:
            chosen = by_size[part]
            places = np.minimum(np.arange(sizes[chosen].max()), sizes[chosen, None] - 1)
            rows = order[starts[chosen, None] + places]
            asked = Asked(pairs.users[rows[:, 0]], None, pairs.context[rows[:, 0]])
            items = np.maximum(pairs.items[rows], 0)
            found = self.scorer.scores_at(asked, items)
            scores[rows] = np.where(
                self._is_blank(asked)[:, None], self.popularity.shares[items], found
            )

        in_blocks(fill, len(sizes), min(QUERIES_PER_TILE, 2**20 / sizes.max()), n_threads)
        return np.where(pairs.items < 0, 0, scores)

    def to_state(self) -> dict[str, Any]:
        return {
            "id_columns": list(self.id_columns),
            "users": self.users.to_state(),
            "items": self.items.to_state(),
            "log": self.scorer.log.to_state(),
            **self.scorer.to_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], kind: type[Scorer], n_columns: int) -> Any:
        user, item = map(int, state["id_columns"])
        fits = user != item and min(user, item) >= 0 and max(user, item) < n_columns < 2**31
        require(fits, "the columns do not match")
        users, items = Ids.from_state(state["users"]), Ids.from_state(state["items"])
        log = Log.from_state(state["log"], (len(users), len(items)))
        return cls((user, item), users, items, kind.from_state(state, log))
