"""Rows that are ranked within their queries, and the loss on them."""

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
    grades, weights = data.y, data.weights
    if not 0 <= grades.min() <= grades.max() <= HIGHEST_GRADE:
        raise ValueError(
            f"y must hold grades of relevance from 0 to {HIGHEST_GRADE}, as a row gains "
            "2**y - 1. For counts or amounts, take numpy.log2(1 + y)."
        )
    if not (grades if weights is None else grades * weights).any():
        raise ValueError("No row has a grade above 0, so NDCG is undefined. Pass relevant rows.")
    if np.shape(query_id) != grades.shape:
        raise ValueError(
            f"query_id has shape {np.shape(query_id)}; pass one id per row: {grades.shape}. "
            "From the sizes of queries, make ids with numpy.repeat(range(len(sizes)), sizes)."
        )
    queries = number_values(query_id, "query_id")
    if queries.min() < 0:
        raise ValueError("query_id has a missing value. Give every row a query, or drop it.")
    if weights is not None and not is_same_within(queries, weights):
        raise ValueError("Weights differ within a query. Give all its rows one weight.")
    return queries


class RankingLoss(BoundLoss):
    """The loss is 1 less the mean NDCG at `k` of the queries that have a relevant row.

    `bias` is added to the scores by position. It takes a Newton step in each round, in place.
    """

    def __init__(
        self, data: Dataset, k: int, depth: int, n_threads: int, bias: np.ndarray | None = None
    ) -> None:
        self.k, self.depth, self.bias = k, depth, bias
        super().__init__(Objective("lambdamart"), data, n_threads=n_threads)

    def _bind(self, data: Dataset) -> None:
        super()._bind(data)
        self.total_weight, self.position = 1, data.position
        # Shuffled, so that rows which arrive sorted by grade do not win their ties.
        order = np.random.default_rng(0).permutation(len(data.queries))
        order = order[np.argsort(data.queries[order], kind="stable")]
        starts = np.flatnonzero(np.diff(data.queries[order], prepend=-1, append=-1))
        gains = np.exp2(data.y) - 1
        self._queries = Queries(order, starts, gains, self.n_threads)
        self._ideal_at_depth = self._queries.dcg(gains, self.depth)
        ideal = self._queries.dcg(gains, self.k)
        shares = (ideal > 0) * (1.0 if data.weights is None else data.weights[order[starts[:-1]]])
        self._worth = shares / (shares.sum() or 1) / np.where(ideal > 0, ideal, 1)

    def _as_shown(self, scores: np.ndarray) -> np.ndarray:
        if self.bias is None or self.position is None:
            return scores[0]
        return scores[0] + self.bias.take(self.position, mode="clip")

    def total(self, scores: np.ndarray) -> float:
        return 1 - float((self._queries.dcg(self._as_shown(scores), self.k) * self._worth).sum())

    def start_round(self, scores: np.ndarray, measured: Any) -> None:
        if self.bias is None:
            return
        pairs = np.empty((len(self.y), 2))
        # Before the first tree, so that trees do not credit the features with the position.
        for _ in range(1 if self.bias.any() else FIRST_BIAS_STEPS):
            self.derivatives(scores, 0, True, pairs)
            gradients, hessians = (np.bincount(self.position, v, len(self.bias)) for v in pairs.T)
            self.bias -= BIAS_RATE * gradients / (hessians + 1)

    def derivatives(
        self, scores: np.ndarray, output: int, with_hessians: bool, pairs: np.ndarray
    ) -> None:
        self._queries.derivatives(self._as_shown(scores), self.depth, self._ideal_at_depth, pairs)
        if self.weights is not None:
            pairs *= self.weights[:, None]
