"""The exact top k of many queries, by matrix products on tiles that stay in the cache."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.memory import check_fits_in_memory
from ._heaps import keep_best, sort_heaps

QUERIES_PER_TILE, ITEMS_PER_TILE = 256, 1024


class Best(NamedTuple):
    """By query and rank. Where the candidates run out, the item is -1."""

    items: np.ndarray
    scores: np.ndarray


def search(
    n_queries: int,
    queries_of: Callable[[slice], tuple[np.ndarray, Any]],
    candidates: np.ndarray,
    vectors: np.ndarray,
    k: int,
) -> Best:
    """`queries_of` gives some queries' vectors, and a CSR matrix of the items that each excludes.

    `candidates` rise, and `vectors` has a row for each. Of equal scores, the lower item wins.
    """
    k = max(1, min(k, len(candidates)))
    what = f"{k:,} items for each of {n_queries:,} queries"
    check_fits_in_memory(32 * n_queries * k, what, "Lower k, or ask in batches.")
    best = Best(np.full((n_queries, k), -1, np.int64), np.full((n_queries, k), -np.inf))
    for start in range(0, n_queries, QUERIES_PER_TILE):
        rows = slice(start, start + QUERIES_PER_TILE)
        queries, excluded = queries_of(rows)
        lists = excluded.indptr.astype(np.int64), excluded.indices.astype(np.int64)
        heaps = best.scores[rows], best.items[rows]
        for first in range(0, len(candidates), ITEMS_PER_TILE):
            columns = slice(first, first + ITEMS_PER_TILE)
            keep_best(queries @ vectors[columns].T, candidates[columns], *lists, *heaps)
        sort_heaps(*heaps)
    return best
