"""The exact top k of many queries, by matrix products on tiles that stay in the cache.

The products are taken in float32, which halves the memory to read. They only rule items out: what
may be among the best is scored again in float64. Long vectors come first, and a query stops where
the rest are too short to beat its k-th best. A single query waits for memory alone, so it reads
the items as bytes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._heaps import coarse_tile, keep_best, sort_heaps
from ._retriever import Best, empty_lists

QUERIES_PER_TILE, SCORES_PER_TILE, WIDEST_TILE = 256, 2**18, 2**14
INT8, INT16 = 127, 32767


class Index:
    """A vector for each item. `rough` holds them in `order`, with columns scaled into -1 to 1."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors = np.ascontiguousarray(vectors)
        self.scales = np.maximum(np.maximum(vectors.max(axis=0), -vectors.min(axis=0)), 1e-100)
        rough = np.divide(vectors, self.scales, out=np.empty(vectors.shape, np.float32))
        self.lengths = _lengths(vectors)
        self.order = np.argsort(-self.lengths, kind="stable")
        self.places, self.rough = np.argsort(self.order), rough[self.order]
        self.coarse = np.rint(self.rough * INT8).astype(np.int8)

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
        best = empty_lists(n_queries, k, len(candidates))
        kept, order, places = None, self.order, self.places
        if len(candidates) < len(order):
            kept = np.sort(places[candidates])
            order, places = order[kept], np.full(len(places), -1)
            places[order] = np.arange(len(order))
        for start in range(0, n_queries, QUERIES_PER_TILE):
            rows = slice(start, start + QUERIES_PER_TILE)
            queries, excluded = queries_of(rows)
            lists = excluded.indptr.astype(np.int64), places[excluded.indices]
            self._fill(Best(best.items[rows], best.scores[rows]), queries, lists, kept, order)
        return best

    def _fill(
        self,
        best: Best,
        queries: np.ndarray,
        excluded: tuple[np.ndarray, np.ndarray],
        kept: np.ndarray | None,
        order: np.ndarray,
    ) -> None:
        units = np.maximum(np.abs(queries) @ self.scales, 1e-200)  # no score is larger
        rough = (queries * self.scales / units[:, None]).astype(np.float32)
        exact = units, np.ascontiguousarray(queries), self.vectors
        reach, rows = _lengths(queries) * (1 + 1e-9), np.arange(len(queries))
        width, is_alone = queries.shape[1], len(queries) == 1 and kept is None
        slack = (width + 4) * 2.0**-23  # twice what float32 can lose of one unit
        if is_alone:
            coarse = np.rint(rough[0] * INT16).astype(np.int16)
            slack += 0.51 / INT8 + 0.51 * width / INT16
        # Gathered candidates have to stay in the cache too.
        size = SCORES_PER_TILE // (len(queries) if kept is None else QUERIES_PER_TILE)
        for first in range(0, len(order), size := min(size, WIDEST_TILE)):
            rows = rows[reach[rows] * self.lengths[order[first]] >= best.scores[rows, 0]]
            if not len(rows):
                break
            columns = slice(first, first + size)
            if is_alone:
                tile = coarse_tile(self.coarse[columns], coarse, 1 / (INT8 * INT16))
            else:
                tile = rough[rows] @ self.rough[columns if kept is None else kept[columns]].T
            keep_best(tile, rows, first, slack, order, *exact, *excluded, best.scores, best.items)
        sort_heaps(best.scores, best.items)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    """Never too short, even where the squares underflow."""
    return np.sqrt(np.einsum("if,if->i", vectors, vectors) + 1e-300)
