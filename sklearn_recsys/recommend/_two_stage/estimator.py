"""`TwoStageRecommender`: retrieval and re-ranking in one fit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from ..._base.turns import reads
from ..._core import parameters as accepts
from ..._data.column import Column
from ...boosting import SecondOrderBoostingRanker
from .._als import ImplicitALS
from .._ease import EASE
from .._fm.features import Features
from .._fm.fitting import Encoded
from .._ids import Ids
from .._implicit import ImplicitRecommender, RetrievalModel
from .._interactions import Interactions, Pairs
from .._log import Log
from .._model import ScorerModel
from .._neighbors import ItemNeighbors
from .._recommender import Recommender
from .._scorer import Asked, Popularity, Scorer
from .._side_tables import TABLE
from .reranker import Reranker
from .sources import Affinity, Content, Embeddings, Transitions
from .training import fit_ranker, ranker_rows, takes_queries

SHALLOW_TREES: dict[str, Any] = {
    "n_estimators": 100,
    "learning_rate": 0.07,
    "max_depth": 3,
    "reg_lambda": 50.0,
    "subsample": 0.7,
    "colsample_bytree": 0.5,
    "early_stopping": False,
    "max_crosses": 0,
}
RETRIEVERS = accepts.Accepts(
    "a list of ImplicitALS, EASE, ItemNeighbors or Recommender",
    lambda v: (
        isinstance(v, list | tuple) and all(isinstance(r, RetrievalModel | Recommender) for r in v)
    ),
)


@dataclass(eq=False)
class TwoStageModel(ScorerModel):
    context: Features = field(default_factory=lambda: Features([]))

    def encode_context(self, columns: dict[Any, Column], n_rows: int) -> Any:
        return self.context.encode(columns, n_rows)

    def _is_blank(self, asked: Asked) -> np.ndarray:
        has_context = False if asked.context is None else np.diff(asked.context.indptr) > 0
        return super()._is_blank(asked) & np.logical_not(has_context)

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"context": self.context.to_state()}


@dataclass(kw_only=True, repr=False, eq=False)
class TwoStageRecommender(ImplicitRecommender):
    """Several models propose items, and a booster ranks them.

    Candidates come from the retrievers, from recent popularity and from the side tables. The ranker
    learns on interactions that were hidden from them: the latest, if `fit` gets `time`. Then the
    retrievers are fitted again, on everything.

    Parameters
    ----------
    retrievers : list of estimators, default=None
        Any of `ImplicitALS`, `EASE`, `ItemNeighbors` and `Recommender`. None is one each of the
        first three, with 128 factors, and with `max_items` halved beyond 10,000 users.
    ranker : estimator, default=None
        Its `fit` takes `query_id`, `qid` or `group`. None is a `SecondOrderBoostingRanker` of
        shallow trees. If its `monotonic_cst` is None, it is made to rise with the retrievers'
        scores.
    n_candidates : int, default=100
        How many items are ranked for each user, unless `k` is larger.
    repeats : bool, default=False
        Whether the ranker also learns which of their own items users come back to. List those with
        ``exclude_seen=False``.
    user_features : data frame, array, dict of columns or list of dicts, default=None
        A row for each user, as in `Recommender`.
    item_features : data frame, array, dict of columns or list of dicts, default=None
        The same for the items. Those that X lacks are recommended by their features.
    $ids
    $n_jobs
    random_state : int, RandomState or None, default=None
        It seeds the retrievers and the ranker that have no seed of their own.

    Attributes
    ----------
    ranker_ : estimator or None
        None if there was too little data, and the lists are fused by their reciprocal ranks.
    ranker_features_ : list of str
        The names of the ranker's columns.
    $fitted

    Examples
    --------
    >>> from sklearn_recsys import TwoStageRecommender
    >>> bought = [["ann", "tent"], ["ann", "stove"], ["bob", "pen"], ["bob", "ink"], ["cy", "tent"]]
    >>> TwoStageRecommender(random_state=0).fit(bought).recommend(["cy"], k=1)
    [array(['stove'], dtype=object)]
    """

    retrievers: Any = None
    ranker: Any = None
    n_candidates: int = 100
    repeats: bool = False
    user_features: Any = None
    item_features: Any = None
    random_state: int | np.random.RandomState | None = None

    _accepts: ClassVar = {
        "retrievers": accepts.NONE | RETRIEVERS,
        "ranker": accepts.NONE
        | accepts.Accepts("an estimator whose fit takes query_id, qid or group", takes_queries),
        "n_candidates": accepts.integer(1),
        "repeats": accepts.BOOLEAN,
        "user_features": TABLE,
        "item_features": TABLE,
        "random_state": accepts.RANDOM_STATE,
    }

    @property
    def ranker_(self) -> Any:
        """The fitted ranker."""
        return self._fitted_model.scorer.learned["ranker"]

    @property
    def ranker_features_(self) -> list[str]:
        """The names of the ranker's columns."""
        return self._fitted_model.scorer.feature_names()

    def _learn(
        self, id_columns: tuple[int, int], users: Ids, items: Ids, rows: Interactions, log: Log
    ) -> ScorerModel:
        n_threads, tables = self._n_threads(), self._side_tables(id_columns)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        of_users = Encoded.of(rows.users, tables[0], log.weights, "user")
        of_items = Encoded.of(rows.items, tables[1], log.weights, "item")
        context = Features.learn(rows.context, log.weights, min_rows=1)
        pairs = Pairs(of_users.codes, of_items.codes, context.encode(rows.context, len(log.users)))
        _, firsts, codes = np.unique(pairs.context_hashes(), return_index=True, return_inverse=True)
        shape, contexts = (len(of_users.ids), len(of_items.ids)), pairs.context[firsts]
        log = Log(shape, pairs.users, pairs.items, log.weights, log.time, codes).merged()

        self.auto_params_: dict[str, Any] = {"retrievers": []}
        learners = [
            self._learner(_seeded(retriever, seed), log, id_columns, of_users.ids, of_items.ids)
            for retriever in self._retrievers(log)
        ]
        spans = [getattr(r, "half_life", None) for r in self.auto_params_["retrievers"]]
        span = min((span for span in spans if span is not None), default=None)
        if span is not None and log.time is not None:
            learners.append(lambda log: Transitions.learn(log, {"half_life": span / 2}, n_threads))
        if of_items.side_features.nnz:
            content = Content.of(log, of_items.side_features, n_threads).asking(half_life=span)
            learners.append(lambda log: replace(content, log=log))
        if of_users.side_features.nnz or contexts.nnz:
            learners.append(lambda log: Affinity.of(log, of_users.side_features, contexts))
        learners.append(lambda log: Popularity(log, {}, {}))

        settings = {"n_candidates": self.n_candidates, "repeats": self.repeats, "span": span}
        numbers = {"user_numbers": _bins(of_users), "item_numbers": _bins(of_items)}

        untrained = {"ranker": None, "blend": np.empty(0)} | numbers

        def reranker_for(log: Log) -> Reranker:
            return Reranker(log, settings, untrained | {"sources": [f(log) for f in learners]})

        training = ranker_rows(log, contexts, reranker_for, n_threads)
        trained = {} if training is None else fit_ranker(_seeded(self._ranker(), seed), training)
        scorer = reranker_for(log)
        scorer.learned |= trained
        return TwoStageModel(id_columns, of_users.ids, of_items.ids, scorer, context)

    def _ranker(self) -> Any:
        if self.ranker is not None:
            return self.ranker
        return SecondOrderBoostingRanker(**SHALLOW_TREES, n_jobs=self.n_jobs)

    def _retrievers(self, log: Log) -> list[Any]:
        if self.retrievers is not None:
            return self.retrievers
        # With few users, EASE's time is cubic in their number, and not in that of the items.
        most = 20_000 if log.shape[0] <= 10_000 else 10_000
        return [ImplicitALS(n_factors=128), EASE(max_items=most), ItemNeighbors()]

    def _learner(
        self, retriever: Any, log: Log, id_columns: tuple[int, int], users: Ids, items: Ids
    ) -> Callable[[Log], Scorer]:
        """Choose a retriever's "auto" parameters once, for all the logs that it will learn."""
        retriever._check_parameters()
        self.auto_params_["retrievers"].append(retriever)
        if isinstance(retriever, Recommender):
            names = [self._id_name(position) for position in id_columns]
            return partial(_embeddings, retriever, names, users, items)
        settings = retriever._settle(log, self._n_threads())
        retriever.set_params(**vars(retriever).pop("auto_params_"))
        return partial(retriever._kind.learn, settings=settings, n_threads=self._n_threads())

    @reads
    def __getstate__(self) -> dict[str, Any]:
        return self._with_plain_tables(super().__getstate__())

    def _load_model(self, state: dict[str, Any]) -> ScorerModel:
        model = TwoStageModel.from_state(state, Reranker, self.n_features_in_)
        model.context = Features.from_state(state["context"], 1)
        return model


def _seeded(estimator: Any, seed: int) -> Any:
    estimator = clone(estimator)
    if estimator.get_params().get("random_state", 0) is None:
        estimator.set_params(random_state=seed)
    return estimator


def _bins(side: Encoded) -> np.ndarray:
    """For each id, its bin in each numeric column of its side table, or -1."""
    features, columns = side.features, []
    for start, column in zip(np.cumsum([0, *features.widths]), features.fields, strict=False):
        if column.categories is None:
            marks = side.side_features[:, start : start + column.width]
            columns.append(marks @ np.arange(1, column.width + 1) - 1)
    return np.array(columns, np.int8).reshape(len(columns), len(side.ids)).T.copy()


def _embeddings(given: Recommender, names: list[Any], users: Ids, items: Ids, log: Log) -> Scorer:
    """Fit a `Recommender` on the ids themselves, so that it finds them in its side tables."""
    X: Any = np.column_stack([users.array()[log.users].astype(object), items.array()[log.items]])
    if None not in names:
        X = [dict(zip(names, row, strict=True)) for row in X.tolist()]
    fitted = clone(given).set_params(user=0, item=1).fit(X, None, log.weights, time=log.time)
    codes = fitted._model.item_ids.codes_of(items.values)
    of_items = fitted.item_vectors()[codes] * (codes >= 0)[:, None]
    return Embeddings.of(log, fitted.user_vectors(users.values), of_items)
