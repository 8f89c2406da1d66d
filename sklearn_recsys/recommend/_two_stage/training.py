"""The ranker learns from interactions that were hidden from the sources of its candidates."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize

from ...boosting import SecondOrderBoostingRanker
from .._log import Log
from .._scorer import Asked
from .._search import QUERIES_PER_TILE
from .._threads import in_blocks, serial_blas
from .reranker import Reranker, as_matrix, blended

MIN_QUERIES, ENOUGH_QUERIES = 30, 6000  # that have a hidden item among their candidates
MAX_ASKED = 16_000  # in one fold
MAX_FOLDS, MAX_FOLDS_BY_TIME = 4, 3
BLEND_L2, BLEND_SHARE = 20, 0.5


class RankerRows(NamedTuple):
    """The ranker's rows, query by query."""

    X: np.ndarray
    y: np.ndarray
    sizes: np.ndarray
    n_rising: int  # the first columns, in which a score should rise


def ranker_rows(
    log: Log, contexts: Any, reranker_for: Callable[[Log], Reranker], n_threads: int
) -> RankerRows | None:
    """Small data is cut several times. None means that there is too little to learn from."""
    parts: list[RankerRows] = []
    n_queries = 0
    for fold in range(MAX_FOLDS if log.time is None else MAX_FOLDS_BY_TIME):
        known, wanted = log.split(fold, seed=0)
        if len(wanted.users) < MIN_QUERIES or n_queries >= 0.75 * ENOUGH_QUERIES:
            break
        parts += _rows_of_fold(reranker_for(known), wanted, contexts, n_threads)
        n_queries = sum(len(part.sizes) for part in parts)
    if n_queries < MIN_QUERIES:
        return None
    X, y, sizes, n_rising = zip(*parts, strict=True)
    return RankerRows(np.vstack(X), np.hstack(y), np.hstack(sizes), n_rising[0])


def _rows_of_fold(
    reranker: Reranker, wanted: Log, contexts: Any, n_threads: int
) -> list[RankerRows]:
    """A query is a user in a context."""
    codes = np.zeros(len(wanted.users), int) if wanted.contexts is None else wanted.contexts
    keys = wanted.users.astype(np.int64) * contexts.shape[0] + codes
    keys, queries = np.unique(keys, return_inverse=True)
    ones, n_items = np.ones(len(queries), bool), wanted.shape[1]
    relevant = sp.csr_array((ones, (queries, wanted.items)), (len(keys), n_items))
    order = np.random.default_rng(0).permutation(len(keys))[:MAX_ASKED]

    def rows_of(batch: np.ndarray, rows: slice) -> RankerRows:
        chosen = batch[rows]
        users, codes = np.divmod(keys[chosen], contexts.shape[0])
        asked, n = Asked(users, None, contexts[codes]), reranker.settings["n_candidates"]
        items, usual = reranker.propose(
            asked, n, np.arange(n_items), reranker.usually_excluded(asked)
        )
        is_item, items = items >= 0, np.maximum(items, 0)
        y = relevant[chosen[:, None], items].toarray() & is_item
        is_kept = is_item & y.any(axis=1, keepdims=True)
        rising, others = reranker.describe(asked, items, usual)
        X, sizes = as_matrix(rising | others, items.shape)[is_kept.ravel()], is_kept.sum(axis=1)
        return RankerRows(X, y[is_kept], sizes[sizes > 0], len(rising))

    parts: list[RankerRows] = []
    for batch in np.array_split(order, 1 + len(order) // 2048):
        if sum(len(part.sizes) for part in parts) < ENOUGH_QUERIES:
            parts += in_blocks(partial(rows_of, batch), len(batch), QUERIES_PER_TILE, n_threads)
    return parts


def _blend(training: RankerRows) -> np.ndarray:
    """Weights of 0 or more for the rising features, by a softmax within each query."""
    X, sizes = training.X[:, : training.n_rising], training.sizes
    starts = sizes.cumsum() - sizes
    scales = X.std(axis=0, dtype=np.float64) + 1e-6 * np.abs(X).max(axis=0) + 1e-20
    X = X / scales
    query_weights = np.sqrt(np.add.reduceat(training.y, starts, dtype=np.float64))
    targets = training.y / np.repeat(query_weights, sizes)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = X @ weights
        scores -= np.repeat(np.maximum.reduceat(scores, starts), sizes)
        totals = np.add.reduceat(odds := np.exp(scores), starts)
        value = query_weights @ np.log(totals) - targets @ scores + BLEND_L2 * weights @ weights / 2
        errors = odds * np.repeat(query_weights / totals, sizes) - targets
        gradient = errors @ X + BLEND_L2 * weights
        return value / len(sizes), gradient / len(sizes)

    with serial_blas():
        bounds, options = [(0, None)] * len(scales), {"maxiter": 50}
        return minimize(loss, 0 * scales, jac=True, bounds=bounds, options=options).x / scales


def fit_ranker(ranker: Any, training: RankerRows) -> dict[str, Any]:
    """Trees move in steps, and lose the fine order of a good retriever. So ours start from a blend.

    Ours, XGBoost's and LightGBM's each name the queries in their own way.
    """
    query_id = np.repeat(np.arange(len(training.sizes)), training.sizes)
    ways = {"query_id": query_id, "qid": query_id, "group": training.sizes}
    name = next(name for name in ways if name in inspect.signature(ranker.fit).parameters)
    if ranker.get_params().get("monotonic_cst", 0) is None:
        ranker.set_params(monotonic_cst=dict.fromkeys(range(training.n_rising), 1))
    arguments, blend = {name: ways[name]}, np.empty(0)
    if isinstance(ranker, SecondOrderBoostingRanker):
        blend = BLEND_SHARE * _blend(training)
        arguments["offset"] = blended(training.X, blend)
    ranker.fit(training.X, training.y.astype(np.int32), **arguments)
    return {"ranker": ranker, "blend": blend}


def takes_queries(ranker: Any) -> bool:
    if not all(hasattr(ranker, name) for name in ("fit", "predict", "get_params")):
        return False
    return bool({"query_id", "qid", "group"} & inspect.signature(ranker.fit).parameters.keys())
