"""Rows that are ranked within their queries, and the loss on them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._data.values import number_values
from .._loss.objective import Objective
from ._bound_loss import BoundLoss
from ._lambdas import Queries

HIGHEST_GRADE = 31
BIAS_RATE, FIRST_BIAS_STEPS = 0.5, 10


def is_same_within(queries: np.ndarray, values: np.ndarray) -> bool:
    of_query = np.empty(queries.max() + 1, values.dtype)
    of_query[queries] = values
    return bool((of_query[queries] == values).all())


def checked_queries(data: Dataset, query_id: Any) -> np.ndarray:
    """The number of each row's query."""
    if np.shape(query_id) != data.y.shape:
        raise ValueError(
            f"query_id has shape {np.shape(query_id)}; pass one id per row: {data.y.shape}. "
            "From the sizes of queries, make ids with numpy.repeat(range(len(sizes)), sizes)."
        )
    queries = number_queries(query_id)
    check_rows_of_queries(data, queries)
    require_relevant((data.y if data.weights is None else data.y * data.weights).sum())
    return queries


def number_queries(query_id: Any) -> np.ndarray:
    queries = number_values(query_id, "query_id")
    if queries.min() < 0:
        raise ValueError("query_id has a missing value. Give every row a query, or drop it.")
    return queries


def check_rows_of_queries(data: Dataset, queries: np.ndarray) -> None:
    if not 0 <= data.y.min() <= data.y.max() <= HIGHEST_GRADE:
        raise ValueError(
            f"y must hold grades of relevance from 0 to {HIGHEST_GRADE}, as a row gains "
            "2**y - 1. For counts or amounts, take numpy.log2(1 + y)."
        )
    if data.weights is not None and not is_same_within(queries, data.weights):
        raise ValueError("Weights differ within a query. Give all its rows one weight.")
    if data.groups is not None and not is_same_within(queries, data.groups):
        raise ValueError("groups differ within a query. Give all its rows one group.")


def require_relevant(total_grade: float) -> None:
    if not total_grade:
        raise ValueError("No row has a grade above 0, so NDCG is undefined. Pass relevant rows.")


def step_bias(bias: np.ndarray, sums_by_position: Callable[[], np.ndarray]) -> None:
    """Newton's step, in place, from the gradients and Hessians under the current bias."""
    # Several before the first tree, so that trees do not credit the features with the position.
    for _ in range(1 if bias.any() else FIRST_BIAS_STEPS):
        gradients, hessians = sums_by_position()
        bias -= BIAS_RATE * gradients / (hessians + 1)


class RankingLoss(BoundLoss):
    """The loss is 1 less the mean NDCG at `k` of the queries that have a relevant row.

    `bias` is added to the scores by position. It takes a Newton step in each round, in place.
    """

    has_own_derivatives = True

    def __init__(
        self, data: Dataset, k: int, depth: int, n_threads: int, bias: np.ndarray | None = None
    ) -> None:
        self.k, self.depth, self.bias = k, depth, bias
        super().__init__(Objective("lambdamart"), data, n_threads=n_threads)

    def _bind(self, data: Dataset) -> None:
        super()._bind(data)
        self.total_weight, self.position = 1, data.position
        order = self._shuffled(data)
        order = order[np.argsort(data.queries[order], kind="stable")]
        starts = np.flatnonzero(np.diff(data.queries[order], prepend=-1, append=-1))
        gains = np.exp2(data.y) - 1
        self._queries = Queries(order, starts, gains, self.n_threads)
        self._ideal_at_depth = self._queries.dcg(gains, self.depth)
        ideal = self._queries.dcg(gains, self.k)
        shares = (ideal > 0) * (1.0 if data.weights is None else data.weights[order[starts[:-1]]])
        self._weight_of_queries = shares.sum()
        self._worth = shares / (shares.sum() or 1) / np.where(ideal > 0, ideal, 1)

    def _shuffled(self, data: Dataset) -> np.ndarray:
        """So that rows which arrive sorted by grade do not win their ties."""
        return np.random.default_rng(0).permutation(len(data.queries))

    def _as_shown(self, scores: np.ndarray) -> np.ndarray:
        if self.bias is None or self.position is None:
            return scores[0]
        return scores[0] + self.bias.take(self.position, mode="clip")

    def total(self, scores: np.ndarray) -> float:
        return 1 - float((self._queries.dcg(self._as_shown(scores), self.k) * self._worth).sum())

    def start_round(self, scores: np.ndarray, measured: Any) -> None:
        if self.bias is not None:
            step_bias(self.bias, partial(self.sums_by_position, scores, len(self.bias)))

    def sums_by_position(self, scores: np.ndarray, n_positions: int) -> np.ndarray:
        self.derivatives(scores, 0, True, pairs := np.empty((len(self.y), 2)))
        return np.array([np.bincount(self.position, own, n_positions) for own in pairs.T])

    def derivatives(
        self, scores: np.ndarray, output: int, with_hessians: bool, pairs: np.ndarray
    ) -> None:
        self._queries.derivatives(self._as_shown(scores), self.depth, self._ideal_at_depth, pairs)
        if self.weights is not None:
            pairs *= self.weights[:, None]


class ShardRankingLoss(RankingLoss):
    """Its totals add up over shards of whole queries, whose coordinator moves the bias.

    `groups` numbers the pieces of a shard. Each is shuffled alone, so it may lie on any worker.
    """

    def _bind(self, data: Dataset) -> None:
        super()._bind(data.replace(queries=np.unique(data.queries, return_inverse=True)[1]))
        self.total_weight = self._weight_of_queries

    def _shuffled(self, data: Dataset) -> np.ndarray:
        _, starts, sizes = np.unique(data.groups, return_index=True, return_counts=True)
        orders = (np.random.default_rng(0).permutation(size) for size in sizes)
        return np.concatenate([start + order for start, order in zip(starts, orders, strict=True)])

    def total(self, scores: np.ndarray) -> float:
        return super().total(scores) * self.total_weight

    def start_round(self, scores: np.ndarray, measured: Any) -> None:
        pass
