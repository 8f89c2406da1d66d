"""LambdaMART: second-order boosting that orders the rows of each query."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._base.callbacks import Reporter
from .._base.docs import documented
from .._core import parameters as accepts
from .._data.split import hold_out
from .._loss.objective import Objective
from ._docs import PARAGRAPHS
from ._queries import QueryData, RankingTargets
from ._recipe import Method
from ._second_order import SecondOrderBoosting

MIN_QUERIES_TO_HOLD_OUT = 500  # NDCG on fewer than a tenth of that is too noisy to stop on


class Judgements(NamedTuple):
    """Takes the place of y on its way through the boosters' shared `fit`."""

    y: Any
    query_id: Any


@documented(PARAGRAPHS)
@dataclass(kw_only=True, repr=False, eq=False)
class SecondOrderBoostingRanker(SecondOrderBoosting):
    """LambdaMART, which learns scores that put each query's relevant rows first.

    Each pair of rows with different grades pulls on the scores in proportion to the change in NDCG
    that swapping them would bring. A row of grade y gains ``2**y - 1``. Scores compare rows of one
    query only. Validation rows are held out by whole queries.

    Parameters
    ----------
    ndcg_at : int, default=10
        The cut-off of the NDCG that `score` returns. The reported losses are 1 less that.
    truncation_level : int, default=30
        Only pairs with a row in so many first places teach. Keep it a little above `ndcg_at`.
    $growth
    $regularization
    $training

    Attributes
    ----------
    $fitted
    $columns

    References
    ----------
    Burges (2010), "From RankNet to LambdaRank to LambdaMART: an overview".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_recsys import SecondOrderBoostingRanker
    >>> X = np.random.default_rng(0).random((900, 3))
    >>> grades, query = np.rint(3 * X[:, 0] * X[:, 1]), np.arange(900) // 15
    >>> model = SecondOrderBoostingRanker().fit(X[:600], grades[:600], query_id=query[:600])
    >>> round(model.score(X[600:], grades[600:], query_id=query[600:]), 1)
    1.0
    """

    ndcg_at: int = 10
    truncation_level: int = 30

    # As class variables, these parameters of the other boosters are none of the ranker's.
    loss: ClassVar[Any] = "squared_error"  # type: ignore[misc]
    quantile: ClassVar[float] = 0.5  # type: ignore[misc]
    huber_delta: ClassVar[str] = "auto"  # type: ignore[misc]
    class_weight: ClassVar[None] = None  # type: ignore[misc]
    base_score: ClassVar[float] = 0.0  # type: ignore[misc]

    _accepts: ClassVar = {"ndcg_at": accepts.integer(1), "truncation_level": accepts.integer(1)}
    __metadata_request__fit: ClassVar = {"query_id": True}
    __metadata_request__score: ClassVar = {"query_id": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = tags.regressor_tags = None
        tags.target_tags.positive_only = True
        return tags

    def fit(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        query_id: ArrayLike | None = None,
        query_weight: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        query_id_val: ArrayLike | None = None,
        query_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of dicts
            A row for each candidate of each query, in any order.
        y : array-like of shape (n_samples,)
            Grades of relevance, from 0 to 31. Clicks are grades 0 and 1.
        query_id : array-like of shape (n_samples,), default=None
            Each row's query, as a number or string. None makes one query of all, and warns.
        query_weight : array-like of shape (n_samples,), default=None
            For each row, the weight of its query.
        X_val, y_val, query_id_val, query_weight_val : array-like, default=None
            Queries to stop early on, in place of a split of X.

        Returns
        -------
        self
            The fitted estimator. After an error, it is as it was before the call.
        """
        judged = None if y_val is None else Judgements(y_val, query_id_val)
        training = X, Judgements(y, query_id), query_weight
        return self._fit(training, (X_val, judged, query_weight_val), Reporter(self, X, y, None))

    def score(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        query_id: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Return the mean NDCG at `ndcg_at` of the queries that have a relevant row.

        Parameters
        ----------
        X, y, query_id : array-like
            As in `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            For each row, the weight of its query.

        Returns
        -------
        float
            From 0 to 1. Rows with tied scores share their places.
        """
        scores = self._scores(X)
        data = self._check_data(scores, Judgements(y, query_id), sample_weight)
        return 1 - self._new_targets(data, None, 1).mean_loss(scores.T)

    def _new_objective(self) -> Objective:
        return Objective("lambdamart")

    def _check_data(self, X: Any, y: Any, weights: Any) -> Any:
        data, query_id = super()._check_data(X, y.y, weights), y.query_id
        if query_id is None:
            warnings.warn(
                "Without query ids, all rows are ranked as one query. Pass query_id, and "
                "query_id_val with X_val; in a grid search or Pipeline, after "
                "sklearn.set_config(enable_metadata_routing=True).",
                stacklevel=5,
            )
            query_id = np.zeros(len(data.targets), int)
        return QueryData.checked(*data, query_id)

    def _undo_repeats(self, data: Any, given: Any, has_own_holdout: bool) -> tuple[Any, None]:
        return data, None  # equal rows in two queries are two comparisons

    def _new_targets(self, data: Any, method: Method | None, n_threads: int) -> RankingTargets:
        return RankingTargets(data, self.ndcg_at, self.truncation_level, n_threads)

    def _pick_held_rows(self, data: Any, rows: np.ndarray) -> np.ndarray | None:
        has_relevant = np.bincount(data.queries, data.targets * rows) > 0
        if self.early_stopping == "auto" and has_relevant.sum() < MIN_QUERIES_TO_HOLD_OUT:
            return None
        if has_relevant.sum() < 2:
            raise ValueError(
                "Early stopping needs two queries with a relevant row. Set early_stopping=False."
            )
        fraction, seed = self.validation_fraction, self._model.seed
        held = hold_out(has_relevant, has_relevant, fraction, False, seed)
        return np.flatnonzero(np.isin(data.queries, held))
