"""LambdaMART: second-order boosting that orders the rows of each query."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._base.callbacks import Reporter
from .._base.logs import DESCRIBE_ROWS, OFFSET
from .._base.supervised import shifted
from .._core import parameters as accepts
from .._core.warn import warn
from .._data.dataset import Dataset
from .._data.metadata import check_position
from .._loss.objective import Objective
from ._queries import RankingLoss, checked_queries
from ._second_order import SecondOrderBoosting

MIN_QUERIES_TO_HOLD_OUT = 500  # NDCG on fewer than a tenth of that is too noisy to stop on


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

    $regressor_attributes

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
    tweedie_power: ClassVar[float] = 1.5  # type: ignore[misc]
    class_weight: ClassVar[None] = None  # type: ignore[misc]
    base_score: ClassVar[float] = 0.0  # type: ignore[misc]
    scoring: ClassVar[str] = "loss"  # type: ignore[misc]

    _accepts: ClassVar = {"ndcg_at": accepts.integer(1), "truncation_level": accepts.integer(1)}
    __metadata_request__fit: ClassVar = DESCRIBE_ROWS | {"query_id": True, "position": True}
    __metadata_request__score: ClassVar = OFFSET | {"query_id": True}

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
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        position: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        query_id_val: ArrayLike | None = None,
        query_weight_val: ArrayLike | None = None,
        offset_val: ArrayLike | None = None,
        position_val: ArrayLike | None = None,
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
        $groups_and_time
        $offset
        position : array-like of shape (n_samples,), default=None
            The place at which each row was shown, as a whole number. The ranker learns a bias
            for each place, and leaves it out of its scores.
        X_val, y_val, query_id_val, query_weight_val, offset_val, position_val : array-like
            Queries to stop early on, in place of a split of X.

        $returns_self
        """
        training = Dataset(X, y, query_weight, query_id, groups, time, offset, position)
        validation = Dataset(X_val, y_val, query_weight_val, query_id_val)
        validation = validation.replace(offset=offset_val, position=position_val)
        return self._fit(self._source(training, validation), Reporter(self, X, y, None))

    def score(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        query_id: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the mean NDCG at `ndcg_at` of the queries that have a relevant row.

        Parameters
        ----------
        X, y, query_id : array-like
            As in `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            For each row, the weight of its query.
        $offset

        Returns
        -------
        float
            From 0 to 1. Rows with tied scores share their places.
        """
        scores = shifted(self._scores(X), offset)
        data = self._check_data(Dataset(scores, y, sample_weight, query_id))
        return 1 - RankingLoss(data, self.ndcg_at, self.truncation_level, 1).total(scores.T)

    def _new_objective(self) -> Objective:
        return Objective("lambdamart")

    def _check_data(self, given: Dataset) -> Dataset:
        data, query_id = super()._check_data(given), given.queries
        if query_id is None:
            warn(
                "Without query ids, all rows are ranked as one query. Pass query_id, and "
                "query_id_val with X_val; in a grid search or Pipeline, after "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
            query_id = np.zeros(len(data.y), int)
        queries = checked_queries(data, query_id)
        position = None if given.position is None else check_position(given.position, len(queries))
        groups = queries if data.groups is None else data.groups
        return data.replace(queries=queries, groups=groups, position=position)

    def _bind_loss(self, data: Dataset, hessian_factor: float, n_threads: int) -> RankingLoss:
        bias = None if data.position is None else self._start_bias(data.position.max() + 1)
        return RankingLoss(data, self.ndcg_at, self.truncation_level, n_threads, bias)

    def _start_bias(self, n_positions: int) -> np.ndarray:
        """It goes on from that of any earlier trees."""
        known = getattr(self, "position_bias_", np.zeros(0))
        self.position_bias_ = np.pad(known, (0, max(n_positions - len(known), 0)))
        return self.position_bias_

    def _validation_rows(self, data: Dataset, fraction: float, seed: int) -> np.ndarray | None:
        n_relevant = int((np.bincount(data.queries, data.y * data.has_weight()) > 0).sum())
        return (
            super()._validation_rows(data, fraction, seed) if self._holds_out(n_relevant) else None
        )

    def _holds_out(self, n_relevant: int) -> bool:
        """Whether to, when so many queries have a relevant row."""
        if self.early_stopping == "auto" and n_relevant < MIN_QUERIES_TO_HOLD_OUT:
            return False
        if n_relevant < 2:
            raise ValueError(
                "Early stopping needs two queries with a relevant row. Set early_stopping=False."
            )
        return True
