"""What every top-k model shares: ids, seen items, candidates, lists and their score."""

from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._base.estimator import Estimator
from .._base.turns import reads
from .._core import parameters as accepts
from .._core.threads import count_threads
from .._data.table import Table, read_for
from .._data.targets import check_vector, row_weights
from .._data.values import key_of
from ..metrics import ndcg_at_k
from ._evaluation import HeldOut
from ._interactions import Interactions, as_column, as_table
from ._requests import is_list, is_nested, query_columns
from ._retriever import Best, Queries, Retriever, empty_lists, top_k_of_one
from ._side_tables import TABLES, SideTable, read_side_table, without_library

COLUMN = accepts.integer(0) | accepts.instance("a column's name", str)


@lru_cache(maxsize=4)
def _every_code(n_codes: int) -> np.ndarray:
    codes = np.arange(n_codes)
    codes.flags.writeable = False
    return codes


class BaseRecommender(Estimator):
    """A subclass has the parameters `user` and `item`, and fits a `Retriever` as its `_model`."""

    user: int | str
    item: int | str
    n_features_in_: int

    _accepts: ClassVar = {"user": COLUMN, "item": COLUMN}
    _adds_items: ClassVar = "partial_fit"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _n_threads(self) -> int:
        return count_threads(getattr(self, "n_jobs", None))

    def _names(self) -> list[Any]:
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        return names.tolist()

    def _id_name(self, position: int) -> str | None:
        return self._names()[position] if hasattr(self, "feature_names_in_") else None

    def _read(self, X: Any, *, reset: bool) -> Table:
        return read_for(self, X, as_table, reset=reset)

    def _id_columns(self) -> tuple[int, int]:
        names = self._names()
        if len(names) < 2:
            raise ValueError("X has 1 feature(s), and needs a column of users and one of items.")
        if len(set(names)) < len(names):
            raise ValueError("Two columns of X have the same name. Rename one.")
        user = accepts.position_of("user", self.user, names)
        item = accepts.position_of("item", self.item, names)
        if user == item:
            raise ValueError(f"user and item are both the column {names[user]!r}. Set both.")
        return user, item

    def _side_tables(self, id_columns: tuple[int, int]) -> list[SideTable]:
        return [
            read_side_table(getattr(self, parameter), self._id_name(position), parameter)
            for parameter, position in zip(TABLES, id_columns, strict=True)
        ]

    def _with_plain_tables(self, state: dict[str, Any]) -> dict[str, Any]:
        """A stored frame would tie the model to the release of pandas that wrote it."""
        if state["model"]:
            for name, position in zip(TABLES, self._model.id_columns, strict=True):
                table = without_library(getattr(self, name), self._id_name(position))
                state["attributes"][name] = table
        return state

    def _interactions(self, X: Any) -> Interactions:
        return Interactions.of(self._read(X, reset=False), self._names(), self._model.id_columns)

    def _queries(self, users: Any) -> tuple[np.ndarray, Any]:
        """The codes and the context of a list of ids, or of a table with columns of X."""
        model = self._fitted_model
        names = self._names()
        user, item = (names[position] for position in model.id_columns)
        columns = query_columns(users, names, user, item)
        codes = model.user_ids.encode(columns.pop(user), "users", user)
        return codes, model.encode_context(columns, len(codes))

    def _known_items(self, items: Any, parameter: str) -> np.ndarray:
        self._check_fitted()
        column = as_column(items, parameter)
        codes = self._model.item_ids.encode(column, parameter)
        if (codes < 0).any():
            values = column.take(np.array([codes.argmin()])).entries(parameter).values
            raise ValueError(
                f"{parameter} holds the unknown item {key_of((values or [None])[0])}. Add it "
                f"with {self._adds_items}, or keep to item_ids_."
            )
        return codes

    def _candidates(self, k: int, min_support: float, candidates: Any) -> np.ndarray:
        accepts.integer(1).check("k", k)
        accepts.NON_NEGATIVE.check("min_support", min_support)
        support = self._model.item_support
        if candidates is None and not min_support:
            return _every_code(len(support))
        if candidates is None:
            return np.flatnonzero(support >= min_support)
        codes = np.unique(self._known_items(candidates, "candidates"))
        return codes[support[codes] >= min_support]

    def _held_out(self, X: Any, is_relevant: Any, exclude_seen: bool) -> HeldOut:
        self._check_fitted()
        rows = self._interactions(X)
        if is_relevant is not None:
            rows = rows.take(np.flatnonzero(check_vector(is_relevant, len(rows.users))))
        return HeldOut(self._model, rows, exclude_seen)

    @reads
    def _evaluate(
        self, X: Any, is_relevant: Any, k: int, exclude_seen: bool, min_support: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `metrics.get_top_k_scorer` hands to a ranking metric."""
        held_out = self._held_out(X, is_relevant, exclude_seen)
        return held_out.graded(held_out.lists(k, self._candidates(k, min_support, None)))

    @reads
    def _compare(
        self, X: Any, is_relevant: Any, k: int, exclude_seen: bool, min_support: float
    ) -> dict[str, Any]:
        """The same for `metrics.top_k_report`, with the lists' spread and a baseline."""
        held_out = self._held_out(X, is_relevant, exclude_seen)
        candidates = self._candidates(k, min_support, None)
        rivals = {
            "model": held_out.lists(k, candidates),
            "popularity": held_out.popular_lists(k, candidates),
        }
        return {name: (held_out.graded(own), held_out.spread(own)) for name, own in rivals.items()}

    def recommend(
        self,
        users: Any,
        k: int = 10,
        exclude_seen: bool = True,
        min_support: float = 0,
        candidates: Any = None,
        *,
        exclude: Any = None,
        return_scores: bool = False,
    ) -> Any:
        """Return each user's best items.

        Parameters
        ----------
        users : list of ids, or a table
            A table has the user column of X and any of its context columns. Unknown users get
            the popular items: the most chosen, the most clicked when shown, or the best rated.
        k : int, default=10
            The length of a list. It is shorter where fewer items are eligible.
        exclude_seen : bool, default=True
            Whether to skip the items that share a row with the user. False allows repeats.
        min_support : float, default=0
            Skip items that were learned from fewer rows than this.
        candidates : list of ids, or such a list for each user, default=None
            The items to choose from. None means all of `item_ids_`.
        exclude : list of ids, or such a list for each user, default=None
            Further items to skip. They need not be known.
        return_scores : bool, default=False
            Whether to return the scores too.

        Returns
        -------
        items : list of ndarray
            For each user, the ids, best first. Ties go to the earlier one in `item_ids_`.
        scores : list of ndarray
            Only with `return_scores`: what `predict` gives or, for clicks, the probability.
        """
        model, (codes, context) = self._fitted_model, self._queries(users)
        queries = Queries(codes, context, lambda rows: model.seen_by(codes[rows]))
        options = k, exclude_seen, min_support, candidates, exclude, return_scores
        return self._recommend(model, queries, *options)

    def recommend_for_sessions(
        self,
        sessions: Any,
        k: int = 10,
        exclude_seen: bool = True,
        min_support: float = 0,
        candidates: Any = None,
        *,
        exclude: Any = None,
        return_scores: bool = False,
    ) -> Any:
        """Return the best items for visitors who are known only by some items. Nothing is stored.

        Parameters
        ----------
        sessions : list of lists of ids
            Each visitor's items. Unknown ones are ignored, and an empty list gets popular items.
        k, exclude_seen, min_support, candidates, exclude, return_scores
            As in `recommend`.

        Returns
        -------
        items, scores : list of ndarray
            As in `recommend`.
        """
        self._check_fitted()
        if not is_nested(sessions):
            raise ValueError("sessions must hold a list of items for each visitor, as in [[3, 7]].")
        items = self._item_lists(sessions, "sessions")
        model, codes = self._as_users(items)
        queries = Queries(codes, model.encode_context({}, len(codes)), lambda rows: items[rows])
        options = k, exclude_seen, min_support, candidates, exclude, return_scores
        return self._recommend(model, queries, *options)

    def _as_users(self, sessions: Any) -> tuple[Retriever, np.ndarray]:
        """A model that can answer these sessions, and their codes in it."""
        return self._model, np.full(sessions.shape[0], -1)

    def _item_lists(self, lists: Any, parameter: str) -> Any:
        """A CSR matrix with a 1 for each known item of each list."""
        if strays := [items for items in lists if not is_list(items)]:
            raise ValueError(
                f"{parameter} holds {strays[0]!r} among its lists. Make it a list too."
            )
        known, lengths = self._model.item_ids, [len(items) for items in lists]
        codes = np.empty(0, int)
        if ids := [item for items in lists for item in items]:
            trained_as = self._names()[self._model.id_columns[1]]
            codes = known.encode(as_column(ids, parameter), parameter, trained_as)
        entries = np.repeat(np.arange(len(lengths)), lengths)[codes >= 0], codes[codes >= 0]
        return sp.csr_array((np.ones(len(entries[0]), bool), entries), (len(lengths), len(known)))

    def _recommend(
        self,
        model: Retriever,
        queries: Queries,
        k: int,
        exclude_seen: bool,
        min_support: float,
        candidates: Any,
        exclude: Any,
        return_scores: bool,
    ) -> Any:
        accepts.BOOLEAN.check("exclude_seen", exclude_seen)
        n_queries = len(queries.users)
        for name, lists in ("candidates", candidates), ("exclude", exclude):
            if is_nested(lists) and len(lists) != n_queries:
                raise ValueError(
                    f"{name} has {len(lists)} lists. Give one for each of {n_queries}."
                )
        barred, owners = None, np.zeros(n_queries, int)  # each query's row of `barred`
        if is_nested(exclude):
            barred, owners = self._item_lists(exclude, "exclude"), np.arange(n_queries)
        elif exclude is not None:
            if not is_list(exclude):
                raise ValueError("exclude must be a list of ids, or such a list for each user.")
            barred = self._item_lists([exclude], "exclude")

        def excluded(rows: slice) -> Any:
            strangers = np.full(len(owners[rows]), -1)  # who have seen nothing
            seen = queries.history(rows) if exclude_seen else model.seen_by(strangers)
            return seen if barred is None else seen + barred[owners[rows]]

        if is_nested(candidates):
            accepts.integer(1).check("k", k)
            best = empty_lists(n_queries, k, max(map(len, candidates)))
            for row, own in enumerate(candidates):
                if not len(own):
                    continue
                codes = self._candidates(k, min_support, own)
                items, scores = top_k_of_one(model, queries, row, k, codes, excluded)
                best.items[row, : len(items)], best.scores[row, : len(items)] = items, scores
        else:
            queries = queries._replace(n_threads=self._n_threads() if n_queries > 1 else 1)
            best = model.top_k(queries, k, self._candidates(k, min_support, candidates), excluded)
        if return_scores:
            best = best._replace(scores=self._reported(best.scores))
        return self._lists(best, return_scores)

    def similar_items(
        self,
        items: Any,
        k: int = 10,
        min_support: float = 0,
        candidates: Any = None,
        *,
        return_scores: bool = False,
    ) -> Any:
        """Return the items that appeal to the same users as each of some items.

        Parameters
        ----------
        items : list of ids
            Known items. None is listed as similar to itself.
        k, min_support, candidates, return_scores
            As in `recommend`.

        Returns
        -------
        items : list of ndarray
            For each item, the ids, most similar first.
        scores : list of ndarray
            Only with `return_scores`: the cosine of the factors, or the model's own similarity.
        """
        codes = self._known_items(items, "items")
        best = self._model.similar(codes, k, self._candidates(k, min_support, candidates))
        return self._lists(best, return_scores)

    def _reported(self, scores: np.ndarray) -> np.ndarray:
        """The scores that `recommend` returns, from those that the items were ranked by."""
        return scores

    def _lists(self, best: Best, return_scores: bool) -> Any:
        lengths = np.count_nonzero(best.items >= 0, axis=1).tolist()

        def cut(rows: np.ndarray) -> list[np.ndarray]:
            return [row[:n] for row, n in zip(rows, lengths, strict=True)]

        items = cut(self.item_ids_[best.items])
        return (items, cut(best.scores)) if return_scores else items

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the lists' NDCG at 10 against the held-out pairs in X that have some weight."""
        self._check_fitted()
        is_relevant = None if sample_weight is None else row_weights(sample_weight, len(X)) > 0
        return ndcg_at_k(*self._evaluate(X, is_relevant, 10, True, 0), k=10)

    @property
    def user_ids_(self) -> np.ndarray:
        """The known users."""
        return self._fitted_model.user_ids.array()

    @property
    def item_ids_(self) -> np.ndarray:
        """The known items."""
        return self._fitted_model.item_ids.array()

    @property
    def item_support_(self) -> np.ndarray:
        """The weight of the rows behind each item."""
        return self._fitted_model.item_support.copy()
