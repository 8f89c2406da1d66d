"""`fit`: what may be trained on a cluster, and by which method."""

from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

from distributed import Client, default_client
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from .._base.callbacks import Reporter
from .._base.logs import LearnsFromLogs
from .._base.pipelines import steps_of
from .._base.supervised import require_same_offsets
from .._core import parameters as accepts
from .._data.dataset import Dataset
from .._online.estimator import OnlineEstimator
from ..boosting._booster import Booster
from ..boosting._ranker import SecondOrderBoostingRanker as Ranker
from ..preprocessing import FieldHasher
from ._boosting import BoosterSource
from ._online import OnlineSource
from ._partitions import Partitions
from ._ranking import RankerSource
from ._tasks import compute, shared

T = TypeVar("T")


def fit(
    estimator: T,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    time: Any = None,
    offset: Any = None,
    query_id: Any = None,
    position: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
    offset_val: Any = None,
    query_id_val: Any = None,
    position_val: Any = None,
    mode: str = "exact",
    partitions_per_round: int | None = None,
    client: Client | None = None,
) -> T:
    """Fit an estimator on a Dask cluster. The rows stay on the workers.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A booster, the ranker, a linear model, or a factorization machine with an online solver.
        In a Pipeline, the steps before it must need no fitting, as `FieldHasher` does not.
    X : Dask frame, or Dask array of dense or sparse blocks
        The rows. They are read several times, so persist them if they fit.
    y : Dask series or array of shape (n_samples,)
        The targets, partitioned as X is.
    sample_weight : Dask series or array of shape (n_samples,), default=None
        The weight of each row, partitioned as X is. For the ranker, that of the row's query.
    groups, time, offset : Dask series or arrays, default=None
        As in the estimator's own `fit`, and partitioned as X is. A group may span partitions.
    query_id, position : Dask series or arrays, default=None
        For the ranker, which needs `query_id`. A query may span partitions.
    X_val, y_val, sample_weight_val, offset_val, query_id_val, position_val : Dask collections
        Rows to stop early on, in place of a share of each partition.
    mode : {"exact", "parallel"}, default="exact"
        How a linear model or factorization machine runs an epoch. With "exact", it learns the
        partitions in order, as a loop over `partial_fit` does. With "parallel", copies of it
        learn a partition each, and are merged after every round. Boosters are exact and parallel
        at once, and take either.
    partitions_per_round : int, default=None
        The number of copies in the parallel mode. By default, the cluster's number of threads.
        Give it to get the same model from any cluster.
    client : distributed.Client, default=None
        By default, the current one.

    Returns
    -------
    estimator
        The same object, fitted. After an error, it is as it was before the call.

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from sklearn_recsys import SecondOrderBoosting
    >>> from sklearn_recsys.dask import fit
    >>> X = da.random.default_rng(0).normal(size=(1000, 3), chunks=(250, 3))
    >>> with Client(n_workers=2, host="127.0.0.1", dashboard_address=None):
    ...     model = fit(SecondOrderBoosting(n_estimators=5), X, X[:, 0] > 0)
    >>> model.predict([[2, 0, 0], [-2, 0, 0]]).tolist()
    [True, False]
    """
    steps, final = _take_apart(estimator)
    final._check_parameters()
    accepts.one_of("exact", "parallel").check("mode", mode)
    (accepts.integer(1) | accepts.NONE).check("partitions_per_round", partitions_per_round)
    if partitions_per_round and (mode == "exact" or isinstance(final, Booster)):
        raise ValueError('partitions_per_round is for linear models and FMs with mode="parallel".')
    if mode == "parallel" and isinstance(final, OnlineEstimator):
        for name in final._uses_row_order():
            raise ValueError(
                f'{name} follows the order of the rows, which mode="parallel" does not keep. '
                'Use mode="exact".'
            )
    if final.scoring != "loss":
        raise ValueError('scoring cannot be distributed, as it needs all rows at once. Use "loss".')
    training = Dataset(X, y, sample_weight, query_id, groups, time, offset, position)
    given = Dataset(
        X_val, y_val, sample_weight_val, query_id_val, None, None, offset_val, position_val
    )
    _check_queries(final, training, "")
    partitions, validation = Partitions.of(training), None
    if final._has_validation(given):
        require_same_offsets(training, given)
        _check_queries(final, given, "_val")
        validation = Partitions.of(given, "_val")
    client = client or default_client()
    fitted_steps = _fitted(steps, client, partitions) if steps else []
    partitions = replace(partitions, steps=shared(tuple(fitted_steps)))
    validation = validation and replace(validation, steps=partitions.steps)
    if isinstance(final, Ranker):
        partitions = partitions.grouped_by_query() if groups is None else partitions
        source: Any = RankerSource(final, client, partitions, validation)
    elif isinstance(final, Booster):
        source = BoosterSource(final, client, partitions, validation)
    else:
        n_copies = 1
        if mode == "parallel":
            n_copies = partitions_per_round or max(sum(client.nthreads().values()), 1)
        source = OnlineSource(final, client, partitions, validation, n_copies)
    final._fit(source, Reporter(final, X, y, sample_weight))
    for step, fitted in zip(steps, fitted_steps, strict=True):
        step.__dict__ = vars(fitted)
    return estimator


def _check_queries(estimator: Any, given: Dataset, suffix: str) -> None:
    if isinstance(estimator, Ranker):
        if given.queries is None:
            raise ValueError(f"The ranker needs query_id{suffix}, partitioned as X{suffix} is.")
    elif given.queries is not None or given.position is not None:
        raise ValueError(
            f"query_id{suffix} and position{suffix} are for SecondOrderBoostingRanker. To keep "
            "rows together in the validation split, pass groups."
        )


def _take_apart(estimator: Any) -> tuple[list[Any], Any]:
    """The transformers, and the estimator that learns."""
    *steps, final = steps_of(estimator)
    # A subclass that has its own `fit` does something that would be left out here.
    if not isinstance(final, Booster | OnlineEstimator) or type(final).fit not in (
        LearnsFromLogs.fit,
        Ranker.fit,
    ):
        raise TypeError(
            f"{type(final).__name__} cannot be trained on Dask. Boosters, the ranker, "
            "linear models and factorization machines can."
        )
    steps = [FrozenEstimator(step) if _has_bins(step) else step for step in steps]
    for step in steps:
        if get_tags(step).requires_fit and not isinstance(step, FrozenEstimator):
            raise TypeError(
                f"The step {type(step).__name__} learns from all rows, which cannot be "
                "distributed. Fit it on a sample, and wrap it in sklearn.frozen.FrozenEstimator."
            )
    return steps, final


def _has_bins(step: Any) -> bool:
    return isinstance(step, FieldHasher) and bool(step.n_bins) and step.__sklearn_is_fitted__()


def _fit_steps(batch: Dataset, steps: tuple[Any, ...]) -> list[Any]:
    X, fitted = batch.X, [copy(step) for step in steps]
    for step in fitted:
        X = step.fit(X, batch.y).transform(X)
    return fitted


def _fitted(steps: list[Any], client: Client, partitions: Partitions) -> list[Any]:
    """Copies that have recorded the columns of the first partition with any rows."""
    for index in range(len(partitions)):
        task = partitions.task(index, _fit_steps, shared(tuple(steps)))
        if fitted := compute(client, task)[0]:
            return fitted
    raise ValueError("X has no rows.")
