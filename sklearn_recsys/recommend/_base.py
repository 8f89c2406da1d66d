"""What every top-k model shares: ids, seen items, candidates, lists and their score."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._base.estimator import Estimator
from .._base.turns import reads
from .._core import parameters as accepts
from .._core.rows import Rows
from .._data.column import Column
from .._data.table import Table, is_records, read_for
from .._data.targets import check_vector, row_weights
from .._data.values import key_of
from ..metrics import ndcg_at_k
from ._ids import Ids, id_entries
from ._interactions import Interactions, as_column, as_table, by_name
from ._retriever import Best, Retriever, top_k_for

COLUMN = accepts.integer(0) | accepts.instance("a column's name", str)


def _is_table(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return is_records(X) or (len(X) > 0 and isinstance(X[0], list | tuple))
    return len(getattr(X, "shape", ())) == 2


class BaseRecommender(Estimator):
    """A subclass has the parameters `user` and `item`, and fits a `Retriever` as its `_model`."""

    user: int | str
    item: int | str
    n_features_in_: int

    _accepts: ClassVar = {"user": COLUMN, "item": COLUMN}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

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
        positions = []
        for role, column in (("user", self.user), ("item", self.item)):
            if column not in (names if isinstance(column, str) else range(len(names))):
                raise ValueError(f"{role}={column!r} is not a column of X, which has {names[:20]}.")
            positions.append(names.index(column) if isinstance(column, str) else int(column))
        if positions[0] == positions[1]:
            raise ValueError(
                f"user and item are both the column {names[positions[0]]!r}. Set both."
            )
        return positions[0], positions[1]

    def _interactions(self, X: Any) -> Interactions:
        return Interactions.of(self._read(X, reset=False), self._names(), self._model.id_columns)

    def _queries(self, users: Any) -> tuple[np.ndarray, Any]:
        """The codes and the context of a list of ids, or of a table with columns of X."""
        model = self._fitted_model
        columns: dict[Any, Column] = {}
        if not _is_table(users):
            column = as_column(users, "users")
        else:
            names, table = self._names(), as_table(users)
            user, item = (names[position] for position in model.id_columns)
            given = table.names
            if given == list(range(len(names) - 1)):
                given = [name for name in names if name != item]
            elif given == list(range(len(names))):
                given = names
            columns = by_name(given, table.columns, "users")
            columns.pop(item, None)
            if user not in columns:
                raise ValueError(f"users is a table without the column {user!r}. Add it.")
            column = columns.pop(user)
        codes = model.user_ids.encode(column, "users")
        return codes, model.encode_context(columns, len(codes))

    def _known_items(self, items: Any, parameter: str) -> np.ndarray:
        self._check_fitted()
        column = as_column(items, parameter)
        codes = self._model.item_ids.encode(column, parameter)
        if (codes < 0).any():
            values = column.take(np.array([codes.argmin()])).entries(parameter).values
            raise ValueError(
                f"{parameter} holds the unknown item {key_of((values or [None])[0])}. Add it "
                "with fold_in_items, or keep to item_ids_."
            )
        return codes

    def _candidates(self, k: int, min_support: float, candidates: Any) -> np.ndarray:
        accepts.integer(1).check("k", k)
        accepts.NON_NEGATIVE.check("min_support", min_support)
        support = self._model.item_support
        if candidates is None:
            return np.flatnonzero(support >= min_support)
        codes = np.unique(self._known_items(candidates, "candidates"))
        return codes[support[codes] >= min_support]

    @reads
    def _evaluate(
        self, X: Any, is_relevant: Any, k: int, exclude_seen: bool, min_support: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `metrics.get_top_k_scorer` hands to a ranking metric."""
        self._check_fitted()
        rows = self._interactions(X)
        if is_relevant is not None:
            rows = rows.take(np.flatnonzero(check_vector(is_relevant, len(rows.users))))
        candidates = self._candidates(k, min_support, None)
        return evaluate(self._model, rows, k, candidates, exclude_seen)

    def recommend(
        self,
        users: Any,
        k: int = 10,
        exclude_seen: bool = True,
        min_support: float = 0,
        candidates: Any = None,
        *,
        return_scores: bool = False,
    ) -> Any:
        """Return each user's best items, as scoring every pair would find them.

        Parameters
        ----------
        users : list of ids, or a table
            A table has the user column of X and any of its context columns. Unknown users get
            the popular items: the most chosen, the most clicked when shown, or the best rated.
        k : int, default=10
            The length of a list. It is shorter where fewer items are eligible.
        exclude_seen : bool, default=True
            Whether to skip the items that share a row with the user in `fit` or a fold-in.
        min_support : float, default=0
            Skip items that were learned from fewer rows than this.
        candidates : list of ids, default=None
            The items to choose from. None means all of `item_ids_`.
        return_scores : bool, default=False
            Whether to return the scores too.

        Returns
        -------
        items : list of ndarray
            For each user, the ids, best first. Ties go to the earlier one in `item_ids_`.
        scores : list of ndarray
            Only with `return_scores`: what `predict` gives or, for clicks, the probability.
        """
        accepts.BOOLEAN.check("exclude_seen", exclude_seen)
        queries = self._queries(users)
        codes = self._candidates(k, min_support, candidates)
        best = top_k_for(self._model, *queries, k, codes, exclude_seen)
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
            Only with `return_scores`: the cosine of the factors, taken about the average item's.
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
