"""A model's lists beside the rows that were held out, in the form that ranking metrics take."""

import numpy as np

from .._core.rows import Rows
from .._data.column import Column
from ._ids import Ids, id_entries
from ._interactions import Interactions
from ._retriever import Retriever, top_k_for


def evaluate(
    model: Retriever, held_out: Interactions, k: int, candidates: np.ndarray, exclude_seen: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Relevance, scores and groups. Each held-out row is relevant to its user in its context.

    Relevant items that a list misses, unknown ones among them, score -inf.
    """
    pairs = held_out.encode(model)
    users = _numbered(held_out.users, model.user_ids)
    items = _numbered(held_out.items, model.item_ids)
    contexts = np.zeros(len(users), np.int64)
    if pairs.context.nnz:
        contexts = Rows(pairs.context).row_hashes(np.arange(len(users))).view(np.int64)
    _, firsts, queries = np.unique(
        np.column_stack([users, contexts]), axis=0, return_index=True, return_inverse=True
    )
    asking, n_codes = pairs.users[firsts], len(model.item_ids) + len(items)
    relevant = np.unique((queries.ravel() * n_codes + items)[items >= 0])
    if exclude_seen:  # what may not be recommended cannot be missed
        rows, seen = model.seen_by(asking).nonzero()
        relevant = np.setdiff1d(relevant, rows.astype(np.int64) * n_codes + seen)
    if not len(relevant):
        raise ValueError(
            "No row of X is relevant and new to the model. Score on held-out rows, or with "
            "exclude_seen=False."
        )
    lists = top_k_for(model, asking, pairs.context[firsts], k, candidates, exclude_seen).items
    rows, ranks = np.nonzero(lists >= 0)
    listed = rows * n_codes + lists[rows, ranks]
    missed = np.setdiff1d(relevant, listed)
    return (
        np.append(np.isin(listed, relevant), np.ones(len(missed))),
        np.append(-ranks, np.full(len(missed), -np.inf)),
        np.append(listed, missed) // n_codes,
    )


def _numbered(column: Column, known: Ids) -> np.ndarray:
    """The codes of `known`, and further ones that tell the unknown ids apart."""
    further = Ids(known.unknown_among(id_entries(column, "X").values)).encode(column, "X")
    return np.where(further < 0, known.encode(column, "X"), len(known) + further)
