"""Scorers rank items for users by their codes. Each retrieval model is one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.sparse import csr_arrays
from ._csr import one_hot
from ._largest import Product
from ._lists import Lists
from ._log import RECENT_SHARE, Log
from ._ranked import ranked
from ._retriever import Best

Settings = dict[str, Any]  # by the names of the estimator's parameters, and none is "auto"


class Asked(NamedTuple):
    """A few queries. A session has the user -1, and its items in its row of `sessions`."""

    users: np.ndarray
    sessions: Any = None
    context: Any = None


@dataclass(eq=False)
class Scorer:
    """`learned` holds arrays, which never change. What follows from them is computed on demand."""

    log: Log
    settings: Settings
    learned: dict[str, Any]

    @classmethod
    def learn(cls, log: Log, settings: Settings, n_threads: int) -> Self:
        return cls(log, settings, {})

    def updated(self, log: Log, n_threads: int) -> Self:
        """For a log that has gained rows, and perhaps ids."""
        return self.learn(log, self.settings, n_threads)

    @classmethod
    def checked(cls, learned: dict[str, Any], log: Log) -> dict[str, Any]:
        """A copy of stored arrays that the kernels can trust."""
        return {}

    def to_state(self) -> dict[str, Any]:
        return {"settings": dict(self.settings)} | self.learned

    @classmethod
    def from_state(cls, state: dict[str, Any], log: Log) -> Self:
        return cls(log, dict(state["settings"]), cls.checked(state, log))

    def top_k(self, asked: Asked, k: int, candidates: np.ndarray, excluded: Any) -> Best:
        """A list may be short, where the scorer knows nothing of the other candidates."""
        raise NotImplementedError

    def scores_at(self, asked: Asked, items: np.ndarray) -> np.ndarray:
        """Each query's scores for its own row of items."""
        raise NotImplementedError

    def similar(self, items: np.ndarray, k: int, candidates: np.ndarray) -> Best:
        own = one_hot(items, self.log.shape[1])
        return self._timeless.top_k(Asked(np.full(len(items), -1), own), k, candidates, own)

    def history(self, asked: Asked) -> Any:
        if asked.sessions is not None:
            return asked.sessions
        return self._histories.take(asked.users, self.log.shape[1])

    def asking(self, **settings: Any) -> Self:
        """The same scorer with another `half_life` or `trend`, which take no learning."""
        return replace(self, settings=self.settings | settings)

    @cached_property
    def boosts(self) -> np.ndarray:
        """A factor on each item's scores."""
        if self.log.time is None or not self.settings.get("trend"):
            return np.ones(self.log.shape[1], np.float32)
        return (self.log.trend() ** self.settings["trend"]).astype(np.float32)

    @cached_property
    def _histories(self) -> Lists:
        weighing = self.settings.get("count_power", 0), self.settings.get("half_life")
        return Lists(self.log.matrix(*weighing))

    @cached_property
    def _timeless(self) -> Self:
        return self.asking(trend=0)


class ProductScorer(Scorer):
    """Its scores are `left(asked) @ right`, for sparse matrices with no negative entry."""

    def left(self, asked: Asked) -> Any:
        return self.history(asked)

    @property
    def right(self) -> tuple[np.ndarray, ...]:
        return self.learned["starts"], self.learned["indices"], self.learned["values"]

    def top_k(self, asked: Asked, k: int, candidates: np.ndarray, excluded: Any) -> Best:
        scales = self.boosts
        if len(candidates) < len(scales):
            scales = np.zeros_like(scales)
            scales[candidates] = self.boosts[candidates]
        return ranked(self._product(asked).largest(scales, *csr_arrays(excluded)[:2], k))

    def scores_at(self, asked: Asked, items: np.ndarray) -> np.ndarray:
        return (self._product(asked).at(items) * self.boosts[items]).astype(np.float64)

    def _product(self, asked: Asked) -> Product:
        return Product(csr_arrays(self.left(asked)), self.right, self.log.shape[1])


class Popularity(Scorer):
    """The same scores for everybody: each item's part of the recent interactions."""

    @cached_property
    def shares(self) -> np.ndarray:
        return self.log.popularity(RECENT_SHARE)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self.shares, kind="stable")

    def top_k(self, asked: Asked, k: int, candidates: np.ndarray, excluded: Any) -> Best:
        order = self._order
        if len(candidates) < len(order):
            order = candidates[np.argsort(-self.shares[candidates], kind="stable")]
        items = most_popular(order, k, excluded)
        return Best(items, np.where(items < 0, -np.inf, self.shares[items]))

    def scores_at(self, asked: Asked, items: np.ndarray) -> np.ndarray:
        return self.shares[items]


def most_popular(order: np.ndarray, k: int, excluded: Any) -> np.ndarray:
    """For each row of `excluded`, the first k other items in `order`, and then -1."""
    head = order[: k + np.diff(excluded.indptr).max()]
    is_barred = np.pad(excluded[:, head].toarray() != 0, [(0, 0), (0, k)], constant_values=True)
    places = np.argsort(is_barred, axis=1, kind="stable")[:, :k]
    return np.where(np.take_along_axis(is_barred, places, axis=1), -1, np.pad(head, (0, k))[places])
