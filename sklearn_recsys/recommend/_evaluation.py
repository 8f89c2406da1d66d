"""Lists against held-out interactions."""

import numpy as np

from .._data.column import Column
from ._ids import Ids, id_entries
from ._interactions import Interactions
from ._retriever import Retriever, top_k_for
from ._scorer import most_popular
from ._search import QUERIES_PER_TILE
from ._threads import in_blocks


class NothingToFind(ValueError):
    """The held-out rows cannot judge a list."""


class HeldOut:
    """Each row is relevant to its query: its user in its context."""

    def __init__(self, model: Retriever, rows: Interactions, exclude_seen: bool) -> None:
        self.model, self.exclude_seen, pairs = model, exclude_seen, rows.encode(model)
        users, items = _numbered(rows.users, model.user_ids), _numbered(rows.items, model.item_ids)
        keys = np.column_stack([users, pairs.context_hashes()])
        _, firsts, queries = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        self.queries, self.n_codes = pairs.take(firsts), len(model.item_ids) + len(items)
        self.relevant = np.unique((queries.ravel() * self.n_codes + items)[items >= 0])
        if exclude_seen:  # what may not be recommended cannot be missed
            asking, seen = model.seen_by(self.queries.users).nonzero()
            self.relevant = np.setdiff1d(
                self.relevant, asking.astype(np.int64) * self.n_codes + seen
            )
        if not len(self.relevant):
            raise NothingToFind(
                "No row of X is relevant and new to the model. Score on held-out rows, or with "
                "exclude_seen=False."
            )

    def lists(self, k: int, candidates: np.ndarray) -> np.ndarray:
        users, _, context = self.queries
        return top_k_for(self.model, users, context, k, candidates, self.exclude_seen).items

    def popular_lists(self, k: int, candidates: np.ndarray) -> np.ndarray:
        support, users = self.model.item_support, self.queries.users
        order = candidates[np.argsort(-support[candidates], kind="stable")]

        def lists(rows: slice) -> np.ndarray:
            seen = self.model.seen_by(np.where(self.exclude_seen, users[rows], -1))
            return most_popular(order, max(1, min(k, len(order))), seen)

        return np.vstack(in_blocks(lists, len(users), QUERIES_PER_TILE, 1))

    def graded(self, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Relevance, scores and groups. What a list misses, unknown items too, scores -inf."""
        rows, ranks = np.nonzero(lists >= 0)
        listed = rows * self.n_codes + lists[rows, ranks]
        missed = np.setdiff1d(self.relevant, listed)
        return (
            np.append(np.isin(listed, self.relevant), np.ones(len(missed))),
            np.append(-ranks, np.full(len(missed), -np.inf)),
            np.append(listed, missed) // self.n_codes,
        )

    def spread(self, lists: np.ndarray) -> dict[str, float]:
        """How the lists of the queries that are graded fall on the catalogue."""
        queries, wanted = np.divmod(self.relevant, self.n_codes)
        support, lists = self.model.item_support, lists[np.unique(queries)]
        listed = lists[lists >= 0]
        usual = support[wanted[wanted < len(support)]].sum() / len(wanted)
        shown = support[listed].sum() / max(len(listed), 1)
        return {
            "coverage": len(np.unique(listed)) / len(support),
            "popularity_bias": float(shown / usual) if usual else np.inf,
        }


def _numbered(column: Column, known: Ids) -> np.ndarray:
    """The codes of `known`, and further ones that tell the unknown ids apart."""
    further = Ids(known.unknown_among(id_entries(column, "X").values)).encode(column, "X")
    return np.where(further < 0, known.encode(column, "X"), len(known) + further)
