"""The scorers that propose candidates beside the retrieval models."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from ..._core.stored import require
from ..._data.sparse import csr_arrays
from .._als import Factors
from .._csr import csr_state, one_hot, stored_csr, with_values
from .._lists import Lists
from .._log import Log
from .._neighbors import Neighbors
from .._ranked import nearest
from .._scorer import Asked, ProductScorer, Settings

N_ALIKE = 200
MAX_COMPARISONS = 3e9
MAX_STEPS = 3  # between an interaction and one that counts as following it


class Transitions(Neighbors):
    """The items that users went on to, soon after each item."""

    @classmethod
    def learn(cls, log: Log, settings: Settings, n_threads: int) -> Self:
        assert log.time is not None
        order = np.lexsort((log.time, log.users))
        users, items, time = log.users[order], log.items[order], log.time[order]
        counts = sp.csr_array((log.shape[1], log.shape[1]))
        for step in range(1, MAX_STEPS + 1):
            rows = np.flatnonzero((users[:-step] == users[step:]) & (time[:-step] < time[step:]))
            pairs = items[rows], items[rows + step]
            counts += sp.csr_array((np.full(len(rows), 1 / step), pairs), counts.shape)
        sizes = np.bincount(items, minlength=log.shape[1]) + 5.0
        return cls(log, settings, csr_state(counts.multiply(sizes[:, None] ** -0.5).tocsr()))


class _Described(ProductScorer):
    """`tags` describes the ids of one side, and `links` leads on to items. Later ids have none."""

    def updated(self, log: Log, n_threads: int) -> Self:
        return replace(self, log=log)

    @classmethod
    def checked(cls, learned: dict[str, Any], log: Log) -> dict[str, Any]:
        links = stored_csr(learned["links"], None, log.shape[1])
        tags = stored_csr(learned["tags"], None, len(links["starts"]) - 1)
        return {"tags": tags, "links": links}

    @property
    def right(self) -> tuple[np.ndarray, ...]:
        return tuple(self.learned["links"].values())

    @cached_property
    def tags(self) -> Any:
        """As wide as `links` is long."""
        starts, indices, values = self.learned["tags"].values()
        return sp.csr_array((values, indices, starts), (len(starts) - 1, len(self.right[0]) - 1))


class Content(_Described):
    """Items whose side features are like those of a user's items.

    With s the cosine of two items' tf-idf vectors, and t that of the target's `N_ALIKE`-th nearest
    item, a pair adds s * max(s, t). So near twins count most, yet only they need storing. A target
    that is like many items is scaled down.
    """

    @classmethod
    def of(cls, log: Log, features: Any, n_threads: int) -> Self:
        n_items = log.shape[1]
        counts = np.bincount(features.indices, minlength=features.shape[1])
        rarities = 1 + np.log((1 + n_items) / (1 + counts))
        tags = sp.csr_array(normalize(with_values(features, rarities[features.indices])))
        by_tag, twins, floors = tags.T.tocsr(), sp.csr_array((n_items, n_items)), np.ones(n_items)
        if np.square(counts, dtype=np.float64).sum() <= MAX_COMPARISONS:
            twins = nearest(tags, by_tag, np.ones(n_items), N_ALIKE, n_threads)
            lengths, floors = np.diff(twins.indptr), np.full(n_items, 1e-3)
            full = np.repeat(lengths == N_ALIKE, lengths)
            floors[lengths == N_ALIKE] = twins.data[full].reshape(-1, N_ALIKE).min(axis=1)
            twins.data *= np.maximum(twins.data - np.repeat(floors, lengths), 0)
            twins.eliminate_zeros()
        scales = (1 + twins.sum(axis=1) + floors * (tags @ tags.sum(axis=0))) ** -0.25
        links = sp.vstack([by_tag.multiply(floors * scales), twins.T.multiply(scales)], "csr")
        # An item leads to its tags, and through a tag of its own to its twins.
        tags = sp.hstack([tags, one_hot(np.arange(n_items), n_items)], "csr")
        return cls(log, {}, {"tags": csr_state(tags), "links": csr_state(links)})

    @classmethod
    def checked(cls, learned: dict[str, Any], log: Log) -> dict[str, Any]:
        learned = super().checked(learned, log)
        require(len(learned["tags"]["starts"]) <= log.shape[1] + 1, "an item is out of range")
        return learned

    def left(self, asked: Asked) -> Any:
        history = self.history(asked)
        if history.shape[1] > self.tags.shape[0]:
            history = history[:, : self.tags.shape[0]]
        return history @ self.tags


class Affinity(_Described):
    """The items that are chosen in a query's context, and by users with its user's features."""

    @classmethod
    def of(cls, log: Log, features: Any, contexts: Any) -> Self:
        """The features of the context come first."""
        rows = sp.hstack([contexts[log.contexts], features[log.users]], "csr")
        counts = sp.csr_array(rows.T @ one_hot(log.items, log.shape[1]))
        links = counts.multiply(1 / (counts.sum(axis=1)[:, None] + 10)).tocsr()
        tags = sp.hstack([sp.csr_array((features.shape[0], contexts.shape[1])), features], "csr")
        return cls(log, {}, {"tags": csr_state(tags), "links": csr_state(links)})

    def left(self, asked: Asked) -> Any:
        left = Lists(self.tags).take(asked.users, self.tags.shape[1])
        if asked.context is None:
            return left
        starts, indices, values = csr_arrays(asked.context)
        require(asked.context.shape[1] <= left.shape[1], "The stored context is damaged.")
        return left + sp.csr_array((values, indices, starts), left.shape)


class Embeddings(Factors):
    """Vectors from another model. A user who has none takes the mean of their items'."""

    @classmethod
    def of(cls, log: Log, users: np.ndarray, items: np.ndarray) -> Self:
        sides = zip(("user_factors", "item_factors"), (users, items), log.shape, strict=True)
        padded = {
            name: np.pad(side, [(0, n - len(side)), (0, -side.shape[1] % 8)]).astype(np.float32)
            for name, side, n in sides
        }
        return cls(log, {}, padded)

    def updated(self, log: Log, n_threads: int) -> Self:
        return self.of(log, self.learned["user_factors"], self.learned["item_factors"])

    def vectors_of(self, asked: Asked) -> np.ndarray:
        own = self.learned["user_factors"][asked.users] * (asked.users >= 0)[:, None]
        history = self.history(asked)
        sizes = np.maximum(np.diff(history.indptr), 1)[:, None]
        return np.where(own.any(axis=1)[:, None], own, history @ self.index.vectors / sizes)
