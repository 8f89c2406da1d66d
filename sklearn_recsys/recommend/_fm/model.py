"""A fitted recommender: an FM reduced to a bias and an embedding for each user and item.

It stores these keys:

    objective, intercept  the loss, and the constant term
    id_columns            where X has its users and items
    users, items          a side each: its `ids`, their biases and embeddings (`terms`), their
                          `support`, its side features (`fields`, `parameters`, `described`), the
                          bias and embedding of an unknown id (`stranger`), and the `prior_mean`,
                          `prior_root` and `background` that fold-ins use
    context               the `fields` and `parameters` of X's other columns
    seen                  each user's items, end to end
    precisions            how much a row counts in a fold-in
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._core.blocks import blocks
from ..._core.stored import require, stored_array
from ..._data.column import Column
from ..._loss.objective import Objective
from .._csr import one_hot
from .._ids import Ids
from .._interactions import Pairs
from .._lists import Lists
from .._retriever import Best, ItemsOf, Queries, Retriever
from .._search import Index
from .features import Features
from .side import Side, dots, embed, join

IMPLICIT = Objective("softmax")
# Only unknown users ask for an item's popularity. At full size, it would decide which items a graph
# index links, and the index would miss the best items of known users.
POPULARITY_SCALE = 2.0**-10


@dataclass
class Model(Retriever):
    objective: Objective
    id_columns: tuple[int, int]
    users: Side
    items: Side
    context: Features
    seen: Lists  # the items of each user
    intercept: float
    precisions: np.ndarray  # for fold-ins: of a row, by class; with implicit feedback, l2_factors
    indexes: dict[str, Index] = field(default_factory=dict)  # kept until an item changes

    @property
    def has_targets(self) -> bool:
        """If so, all pairs of features interact. Otherwise only those of a query and an item."""
        return self.objective != IMPLICIT

    @property
    def user_ids(self) -> Ids:
        return self.users.ids

    @property
    def item_ids(self) -> Ids:
        return self.items.ids

    @property
    def item_support(self) -> np.ndarray:
        return self.items.support[: len(self.items.ids)]

    def encode_context(self, columns: dict[Any, Column], n_rows: int) -> Any:
        return self.context.encode(columns, n_rows)

    def embed_context(self, context: Any) -> np.ndarray:
        return embed(context, self.context.parameters, self.has_targets)

    def query_vectors(self, users: np.ndarray, context: Any) -> np.ndarray:
        """Their dot product with `item_vectors` is the raw score."""
        embeddings = self.users.embeddings_at(users)
        if context.nnz:
            embeddings = join(embeddings, self.embed_context(context), self.has_targets)
        vectors = np.column_stack(
            [embeddings[:, 1:], np.ones(len(embeddings)), embeddings[:, 0] + self.intercept]
        )
        if not self.has_targets:  # the last column then asks for popularity, for unknown users only
            is_unknown = users < 0
            vectors[:, -1] = is_unknown / POPULARITY_SCALE
            vectors[is_unknown, :-1] = 0
        return vectors

    def item_vectors(self, items: np.ndarray) -> np.ndarray:
        embeddings, last = self.items.embeddings_at(items), np.ones(len(items))
        if not self.has_targets:
            last = POPULARITY_SCALE * np.log1p(self.items.support[items] * (items >= 0))
        return np.column_stack([embeddings[:, 1:], embeddings[:, 0], last])

    def scores(self, pairs: Pairs) -> np.ndarray:
        scores = np.empty((len(pairs.users), 1))
        for block in blocks(len(scores), 64 * self.items.embeddings.shape[1]):
            users, items, context = pairs.take(block)
            vectors = self.query_vectors(users, context), self.item_vectors(items)
            scores[block, 0] = np.einsum("if,if->i", *vectors)
        return scores

    def seen_by(self, users: np.ndarray) -> Any:
        return self.seen.take(users, len(self.items.ids))

    def top_k(self, queries: Queries, k: int, candidates: np.ndarray, excluded: ItemsOf) -> Best:
        users, context = queries.users, queries.context

        def queries_of(rows: slice) -> tuple[np.ndarray, Any]:
            part = context if len(users[rows]) == len(users) else context[rows]
            return self.query_vectors(users[rows], part), excluded(rows)

        return self._index(self.item_vectors).search(len(users), queries_of, candidates, k)

    def similar(self, items: np.ndarray, k: int, candidates: np.ndarray) -> Best:
        def queries_of(rows: slice) -> tuple[np.ndarray, Any]:
            own = items[rows]
            return self._directions(own), one_hot(own, len(self.items.ids))

        return self._index(self._directions).search(len(items), queries_of, candidates, k)

    def _index(self, vectors_of: Callable[[np.ndarray], np.ndarray]) -> Index:
        name = vectors_of.__name__
        if name not in self.indexes:
            self.indexes[name] = Index(vectors_of(np.arange(len(self.items.ids))))
        return self.indexes[name]

    def _directions(self, items: np.ndarray) -> np.ndarray:
        centered = self.items.embeddings[items] - self.items.cold_start  # without what all share
        return centered[:, 1:] / np.maximum(np.sqrt(dots(centered, centered)), 1e-100)[:, None]

    def to_state(self) -> dict[str, Any]:
        return {
            "objective": self.objective.to_state(),
            "id_columns": list(self.id_columns),
            "users": self.users.to_state(),
            "items": self.items.to_state(),
            "context": self.context.to_state(),
            "seen": self.seen.to_state((len(self.users.ids), len(self.items.ids))),
            "intercept": self.intercept,
            "precisions": self.precisions.copy(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], objective: Objective, n_columns: int) -> "Model":
        is_known = objective == IMPLICIT or "online" in objective.kind.families
        require(is_known and objective.n_outputs == 1, "the loss is unknown")
        width = len(state["items"]["stranger"])
        precisions = stored_array(state, "precisions", np.float64, (objective.n_classes or 1,))
        intercept = float(state["intercept"])
        require(width and np.isfinite(intercept) and precisions.min() >= 0, "a scale is wrong")
        users, items = (Side.from_state(state[name], width) for name in ("users", "items"))
        has_background = len(users.background) and len(items.background)
        require(objective != IMPLICIT or has_background, "a background is empty")
        context = Features.from_state(state["context"], width)
        user, item = map(int, state["id_columns"])
        others = set(range(n_columns)) - {user, item}
        require(len(others) == n_columns - 2 == len(context.fields), "the columns do not match")
        seen = Lists.from_state(state["seen"], (len(users.ids), len(items.ids)), bool)
        return cls(objective, (user, item), users, items, context, seen, intercept, precisions)
