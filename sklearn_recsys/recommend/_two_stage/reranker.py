"""The scorer of both stages: it fuses its sources' lists, describes them, and ranks them."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._core.parameters import integer
from ..._core.stored import require, stored_array
from ..._data.sparse import csr_arrays
from .._als import Factors
from .._csr import csr_state, one_hot, with_values
from .._ease import ItemWeights
from .._largest import Product
from .._log import Log
from .._neighbors import Neighbors
from .._ranked import ranked
from .._retriever import Best
from .._scorer import Asked, Popularity, Scorer
from .sources import Affinity, Content, Embeddings, Transitions

# By the names under which they are stored.
KINDS: dict[str, type[Scorer]] = {
    "als": Factors,
    "ease": ItemWeights,
    "neighbors": Neighbors,
    "embeddings": Embeddings,
    "transitions": Transitions,
    "content": Content,
    "affinity": Affinity,
    "popularity": Popularity,
}
NAMES = {kind: name for name, kind in KINDS.items()}
RANK_OFFSET = 10  # a source gives an item 1 / (this + its rank)
TIE_BREAK = 1e-3  # the weight of the fused ranks beside the ranker's score
Columns = dict[str, np.ndarray]  # each broadcasts to queries by candidates


class Reranker(Scorer):
    """`learned` holds the `sources`, the `ranker` or None, the `blend` of features that the ranker
    adds to, and the side tables' binned numbers.
    """

    def updated(self, log: Log, n_threads: int) -> Self:
        sources = [source.updated(log, n_threads) for source in self.learned["sources"]]
        return replace(self, log=log, learned=self.learned | {"sources": sources})

    def top_k(self, asked: Asked, k: int, candidates: np.ndarray, excluded: Any) -> Best:
        items, usual = self.propose(
            asked, max(k, self.settings["n_candidates"]), candidates, excluded
        )
        scores = np.where(items < 0, -np.inf, self._scores(asked, np.maximum(items, 0), usual))
        order = np.lexsort((items, -scores))[:, :k]
        return Best(np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1))

    def scores_at(self, asked: Asked, items: np.ndarray) -> np.ndarray:
        return self._scores(asked, items, self._usual_lists(asked))

    def similar(self, items: np.ndarray, k: int, candidates: np.ndarray) -> Best:
        own = one_hot(items, self.log.shape[1])
        return self.top_k(Asked(np.full(len(items), -1), own), k, candidates, own)

    def propose(
        self, asked: Asked, n: int, candidates: np.ndarray, excluded: Any
    ) -> tuple[np.ndarray, list[Best]]:
        """The n items with the largest sum of reciprocal ranks, and the sources' usual lists."""
        lists = usual = self._usual_lists(asked)
        n_items, barred = self.log.shape[1], self.usually_excluded(asked)
        is_usual = n == self.settings["n_candidates"] and len(candidates) == n_items
        pairs = zip(csr_arrays(excluded)[:2], csr_arrays(barred), strict=False)
        n = max(1, min(n, len(candidates)))
        if not (is_usual and all(np.array_equal(*pair) for pair in pairs)):
            lists = [source.top_k(asked, n, candidates, excluded) for source in self.sources]
        items, reciprocals = np.hstack([best.items for best in lists]), []
        for source, best in zip(self.sources, lists, strict=True):
            weight = np.where(best.scores > 0, 0.5 if isinstance(source, Popularity) else 1, 1e-6)
            reciprocals.append(weight / (RANK_OFFSET + np.arange(best.items.shape[1])))
        by_item = with_values(one_hot(items, n_items), np.hstack(reciprocals)[items >= 0])
        own = one_hot(np.arange(len(items)), len(items))  # a product with it adds up repeats
        fusion = Product(csr_arrays(own), csr_arrays(by_item), n_items)
        keys = fusion.largest(np.ones(n_items, np.float32), *csr_arrays(excluded)[:2], n)
        return ranked(keys).items, usual

    def usually_excluded(self, asked: Asked) -> Any:
        strangers = Asked(np.full_like(asked.users, -1))  # who have seen nothing
        return self.history(strangers if self.settings["repeats"] else asked)

    def _usual_lists(self, asked: Asked) -> list[Best]:
        """Ranks are measured against these, so a score does not depend on the other candidates."""
        everything, barred = np.arange(self.log.shape[1]), self.usually_excluded(asked)
        n = min(self.settings["n_candidates"], len(everything))
        return [source.top_k(asked, n, everything, barred) for source in self.sources]

    @property
    def sources(self) -> list[Scorer]:
        return self.learned["sources"]

    def _scores(self, asked: Asked, items: np.ndarray, usual: list[Best]) -> np.ndarray:
        rising, others = self.describe(asked, items, usual)
        if (ranker := self.learned["ranker"]) is None:
            return rising["fused"]
        X = as_matrix(rising | others, items.shape)
        scores = ranker.predict(X) + blended(X, self.learned["blend"])
        return np.reshape(scores, items.shape) + TIE_BREAK * rising["fused"]

    def describe(
        self, asked: Asked, items: np.ndarray, usual: list[Best]
    ) -> tuple[Columns, Columns]:
        """The features in which a score should rise, and the others."""
        rising: Columns = {}
        fused = np.zeros(items.shape)
        for index, (source, best) in enumerate(zip(self.sources, usual, strict=True)):
            if isinstance(source, Popularity):  # it is among the features of the items
                continue
            scores, name = source.scores_at(asked, items), f"{NAMES[type(source)]}{index}"
            listed = np.maximum(best.scores, 0)
            relative = np.where(listed[:, :1] > 0, scores / (listed[:, :1] + 1e-30), 0)
            reciprocal = 1 / (RANK_OFFSET + _ranks(scores, listed))
            rising |= {
                f"{name} score": scores,
                f"{name} share": relative,
                f"{name} rank": reciprocal,
            }
            fused += reciprocal
        history, popularity = self.history(asked), self._of_items["popularity"]
        sizes = np.diff(history.indptr)[:, None]
        taste = (history.astype(bool) @ np.log(popularity))[:, None] / np.maximum(sizes, 1)
        others = {name: values[items] for name, values in self._of_items.items()}
        others |= {"activity": sizes, "popularity for user": np.log(others["popularity"]) - taste}
        others |= {name: values[asked.users, None] for name, values in self._of_users.items()}
        if self.settings["repeats"]:
            others |= {name: own.scores_at(asked, items) for name, own in self._repeats.items()}
        return {"fused": fused + 1e-9 * others["popularity"]} | rising, others

    def feature_names(self) -> list[str]:
        asked = Asked(np.zeros(1, int))
        rising, others = self.describe(asked, np.zeros((1, 1), np.int64), self._usual_lists(asked))
        return [*rising, *others]

    @cached_property
    def _of_items(self) -> Columns:
        log, n_items = self.log, self.log.shape[1]
        columns = {"popularity": log.popularity() * n_items + 1e-3}
        if log.time is not None:
            now, earliest = log.time.max(), np.full(n_items, log.time.max())
            np.minimum.at(earliest, log.items, log.time)
            columns |= {
                "recent popularity": log.popularity(1 / 16) * n_items,
                "trend": log.trend(1 / 16),
                "short trend": log.trend(1 / 64),
                "long trend": log.trend(1 / 4),
                "item age": now - earliest,
                "item idle": now - log.latest_of(log.items, n_items),
            }
        return columns | _numbers("item", self.learned["item_numbers"], n_items)

    @cached_property
    def _of_users(self) -> Columns:
        """With a last row for the unknown user, who is here now."""
        log, columns = self.log, {}
        if log.time is not None:
            idle = log.time.max() - log.latest_of(log.users, log.shape[0])
            columns["user idle"] = np.append(idle, 0)
        return columns | _numbers("user", self.learned["user_numbers"], log.shape[0] + 1)

    @cached_property
    def _repeats(self) -> dict[str, Scorer]:
        """Scorers that give a user's own items their counts, and their counts of late."""
        learned = csr_state(one_hot(np.arange(self.log.shape[1]), self.log.shape[1]))
        span = self.settings["span"]
        return {
            "own count": Neighbors(self.log, {"count_power": 1}, learned),
            "own recency": Neighbors(self.log, {"half_life": span}, learned),
        }

    def to_state(self) -> dict[str, Any]:
        sources = [{"kind": NAMES[type(source)]} | source.to_state() for source in self.sources]
        return super().to_state() | {"sources": sources}

    @classmethod
    def checked(cls, learned: dict[str, Any], log: Log) -> dict[str, Any]:
        sources = [KINDS[source["kind"]].from_state(source, log) for source in learned["sources"]]
        checked = {"sources": sources, "ranker": learned["ranker"]}
        checked["blend"] = stored_array(learned, "blend", np.float64, (None,))
        n_rising = 1 + 3 * sum(not isinstance(source, Popularity) for source in sources)
        require(len(checked["blend"]) in (0, n_rising), "the blend does not match the sources")
        for name, size in zip(("user_numbers", "item_numbers"), log.shape, strict=True):
            checked[name] = stored_array(learned, name, np.int8, (None, None))
            require(len(checked[name]) <= size, f"{name} is too long")
        integer(1).check("n_candidates", learned["settings"]["n_candidates"])
        return checked


def _ranks(scores: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """Counted from 0. Past the end of the list they go on, and reach twice its length at 0."""
    n, last = listed.shape[1], listed[:, -1:]
    ranks = np.array(
        [n - row[::-1].searchsorted(own, "right") for row, own in zip(listed, scores, strict=True)]
    )
    beyond = n * (2 - scores / (last + 1e-30))
    return np.where(scores <= 0, 2 * n, np.where(scores < last, beyond, ranks))


def _numbers(side: str, bins: np.ndarray, n_ids: int) -> Columns:
    padded = np.pad(bins, [(0, n_ids - len(bins)), (0, 0)], constant_values=-1)
    return {f"{side} number {j}": column for j, column in enumerate(padded.T)}


def blended(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Column by column, so that a row's sum does not depend on the other rows."""
    return sum((X[:, j].astype(np.float64) * w for j, w in enumerate(weights)), np.zeros(len(X)))


def as_matrix(columns: Columns, shape: tuple[int, ...]) -> np.ndarray:
    """A row for each candidate of each query."""
    matrix = np.empty((*shape, len(columns)), np.float32)
    for j, column in enumerate(columns.values()):
        matrix[..., j] = np.clip(column, -1e30, 1e30)
    return matrix.reshape(-1, len(columns))
