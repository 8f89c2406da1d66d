"""The exact top k of many queries, by matrix products on tiles that stay in the cache.

The products are taken in float32, which halves the memory to read. They only rule items out: what
may be among the best is scored again in float64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.memory import check_fits_in_memory
from ._heaps import keep_best, sort_heaps
from ._retriever import Best

QUERIES_PER_TILE, SCORES_PER_TILE = 256, 2**18


class Index:
    """A vector for each item. Each column of `rough` is scaled into -1 to 1."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors = np.ascontiguousarray(vectors)
        self.scales = np.maximum(np.maximum(vectors.max(axis=0), -vectors.min(axis=0)), 1e-100)
        self.rough = np.divide(vectors, self.scales, out=np.empty(vectors.shape, np.float32))

    def search(
        self,
        n_queries: int,
        queries_of: Callable[[slice], tuple[np.ndarray, Any]],
        candidates: np.ndarray,
        k: int,
    ) -> Best:
        """`queries_of` gives some queries' vectors, and a CSR matrix of the items they exclude.

        `candidates` rise. Of equal scores, the lower item wins.
        """
        k = max(1, min(k, len(candidates)))
        what = f"{k:,} items for each of {n_queries:,} queries"
        check_fits_in_memory(32 * n_queries * k, what, "Lower k, or ask in batches.")
        best = Best(np.full((n_queries, k), -1, np.int64), np.full((n_queries, k), -np.inf))
        for start in range(0, n_queries, QUERIES_PER_TILE):
            rows = slice(start, start + QUERIES_PER_TILE)
            self._fill(best.scores[rows], best.items[rows], *queries_of(rows), candidates)
        return best

    def _fill(
        self,
        scores: np.ndarray,
        items: np.ndarray,
        queries: np.ndarray,
        excluded: Any,
        candidates: np.ndarray,
    ) -> None:
        units = np.maximum(np.abs(queries) @ self.scales, 1e-200)  # no score is larger
        rough = (queries * self.scales / units[:, None]).astype(np.float32)
        exact = units, np.ascontiguousarray(queries), self.vectors
        lists = excluded.indptr.astype(np.int64), excluded.indices.astype(np.int64)
        are_all = len(candidates) == len(self.rough)
        # Gathered candidates have to stay in the cache too.
        size = SCORES_PER_TILE // (len(queries) if are_all else QUERIES_PER_TILE)
        for first in range(0, len(candidates), size):
            columns = candidates[first : first + size]
            part = self.rough[first : first + size] if are_all else self.rough.take(columns, axis=0)
            keep_best(rough @ part.T, columns, *exact, *lists, scores, items)
        sort_heaps(scores, items)
