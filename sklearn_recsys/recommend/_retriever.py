"""What `BaseRecommender` needs of a fitted model."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._core.memory import check_fits_in_memory
from .._data.column import Column
from ._ids import Ids

# From a slice of the queries to a CSR matrix of their items. Slices keep the memory small.
ItemsOf = Callable[[slice], Any]


class Best(NamedTuple):
    """By query and rank. Where the candidates run out, the item is -1."""

    items: np.ndarray
    scores: np.ndarray


def empty_lists(n_queries: int, k: int, n_candidates: int) -> Best:
    k = max(1, min(k, n_candidates))
    what = f"{k:,} items for each of {n_queries:,} queries"
    check_fits_in_memory(32 * n_queries * k, what, "Lower k, or ask in batches.")
    return Best(np.full((n_queries, k), -1, np.int64), np.full((n_queries, k), -np.inf))


class Queries(NamedTuple):
    """A model may use any of these: one without user vectors reads only the history."""

    users: np.ndarray  # codes, with -1 for an unknown user
    context: Any
    history: ItemsOf  # of a known user, or of an anonymous session
    n_threads: int = 1


class Retriever(Protocol):
    """Users and items are given by their codes. Candidates are sorted."""

    id_columns: tuple[int, int]  # the positions in X of the user and the item

    @property
    def user_ids(self) -> Ids: ...

    @property
    def item_ids(self) -> Ids: ...

    @property
    def item_support(self) -> np.ndarray:
        """The weight of the rows that each item was learned from."""

    def seen_by(self, users: np.ndarray) -> Any:
        """A CSR matrix of these users by all items. An unknown user has seen none."""

    def encode_context(self, columns: dict[Any, Column], n_rows: int) -> Any:
        """A CSR matrix of the features in X's other columns."""

    def top_k(self, queries: Queries, k: int, candidates: np.ndarray, excluded: ItemsOf) -> Best:
        """Each query's best candidates, other than those that it excludes."""

    def similar(self, items: np.ndarray, k: int, candidates: np.ndarray) -> Best:
        """The candidates that are most like each item, other than itself."""


def top_k_for(
    model: Retriever,
    users: np.ndarray,
    context: Any,
    k: int,
    candidates: np.ndarray,
    exclude_seen: bool,
) -> Best:
    queries = Queries(users, context, lambda rows: model.seen_by(users[rows]))
    excluding = users if exclude_seen else np.full_like(users, -1)
    return model.top_k(queries, k, candidates, lambda rows: model.seen_by(excluding[rows]))


def top_k_of_one(
    model: Retriever, queries: Queries, row: int, k: int, candidates: np.ndarray, excluded: ItemsOf
) -> tuple[np.ndarray, np.ndarray]:
    own = slice(row, row + 1)
    query = Queries(queries.users[own], queries.context[own], lambda _: queries.history(own))
    items, scores = model.top_k(query, k, candidates, lambda _: excluded(own))
    return items[0], scores[0]
