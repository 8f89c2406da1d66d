"""The factorization machines with one vector per feature."""

from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._base.supervised import shifted
from .._core import parameters as accepts
from .._core.limits import check_height
from .._core.rows import Rows
from .._core.stored import require
from .._data.dataset import Dataset
from .._data.duplicates import WeightedRows
from .._data.fields import attached_fields
from .._loss.losses import LOSSES
from .._loss.objective import Objective
from .._online.estimator import OnlineClassifier, OnlineRegressor
from .._online.model import IterativeModel
from ._als import AlternatingFM
from ._base import STREAMING_SOLVERS, Factorization
from ._docs import PARAGRAPHS
from ._fields import from_runs, is_numbered_as, numbered
from ._mcmc import SampledFM
from ._online_model import ALTERNATIVES

# Fewer rows cannot tell settings apart, and more make further searches slow.
FEWEST_ROWS_TO_TUNE, MOST_ROWS_TO_TUNE = 1000, 300_000


class _IfStreaming:
    """Like scikit-learn's `available_if`, but its error names the cure."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, estimator: Any, owner: type) -> Callable[..., Any]:
        if estimator is None:
            return self.method
        if estimator.solver in ("als", "mcmc"):
            raise AttributeError(
                f"solver={estimator.solver!r} needs all rows at once, so it has no partial_fit. "
                'To stream, use solver="adagrad", "ftrl" or "sgd".'
            )
        return MethodType(self.method, estimator)


@dataclass(kw_only=True, repr=False, eq=False)
class _FM(Factorization):
    degree: int = 2
    feature_groups: Any = "auto"

    _shaping = (*Factorization._shaping, "degree")
    _accepts: ClassVar = {
        "solver": accepts.one_of(*STREAMING_SOLVERS, "als", "mcmc"),
        "degree": accepts.integer(2, 16),
        "feature_groups": accepts.one_of("auto") | accepts.NONE | accepts.SEQUENCE,
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        is_plain = self.degree == 2 and (self._classifies() or LOSSES[self.loss].is_quadratic)
        if not (is_plain or self.solver in STREAMING_SOLVERS):
            raise ValueError(
                f"solver={self.solver!r} has only degree=2 and, in regression, the squared error. "
                'Use solver="adagrad".'
            )

    def _check_data(self, given: Dataset) -> Dataset:
        if self.solver not in STREAMING_SOLVERS:
            check_height(given.X.shape[0])
        if given.offset is not None and self.solver == "mcmc" and self._classifies():
            raise ValueError(
                'solver="mcmc" classifies through a probit link, to which log-odds cannot be '
                'added. For an offset, use solver="adagrad" or "als".'
            )
        return super()._check_data(given)

    def _overfits(self) -> bool:
        return self.solver != "mcmc"

    def _alternatives(self, n_rows: int) -> list[dict[str, float]]:
        is_open = self.solver in ("adagrad", "ftrl") and self.learning_rate == "auto"
        if not (is_open and self.n_factors and FEWEST_ROWS_TO_TUNE <= n_rows <= MOST_ROWS_TO_TUNE):
            return []
        usual = self.auto_params_
        return [{name: (usual | other)[name] for name in usual} for other in ALTERNATIVES]

    def _adapt(self, rows: Rows, data: WeightedRows | None) -> None:
        super()._adapt(rows, data)
        if self.solver != "mcmc":
            return
        self.feature_groups_ = None
        if not isinstance(self.feature_groups, str | None):
            self.feature_groups_ = numbered(self.feature_groups, rows.n_features, "feature_groups")
        elif self.feature_groups and data and not attached_fields(rows.matrix):
            self.feature_groups_ = from_runs(rows, data.rows)

    def _changed(self) -> list[str]:
        changed, labels = super()._changed(), self.feature_groups
        if not isinstance(self._model, SampledFM) or isinstance(labels, str):
            return changed
        numbers = self.feature_groups_
        is_same = numbers is None if labels is None else is_numbered_as(labels, numbers)
        return changed if is_same else [*changed, "feature_groups"]

    def _new_model(
        self, objective: Objective, settings: dict[str, Any], seed: int, data: WeightedRows | None
    ) -> IterativeModel:
        if settings["solver"] in STREAMING_SOLVERS:
            return self._online_model(objective, settings, seed, data)
        args = objective, settings, seed, self.n_features_in_, self._units(objective, data)
        if settings["solver"] == "als":
            return AlternatingFM(*args)
        labels = self.feature_groups_
        fits = labels is None or labels.shape == (self.n_features_in_,)
        require(fits, "feature_groups_ does not match the columns")
        return SampledFM(*args, groups_by_column=labels)


@dataclass(kw_only=True, repr=False, eq=False)
class FMClassifier(OnlineClassifier, _FM):
    """A factorization machine for two or more classes.

    $model

    Parameters
    ----------
    $n_factors
    solver : {"adagrad", "ftrl", "sgd", "als", "mcmc"}, default="adagrad"
    $solvers
    $steps
    $training
    $class_weight

    $classifier_attributes

    References
    ----------
    Rendle (2012), "Factorization machines with libFM".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_recsys import FMClassifier
    >>> X = np.random.default_rng(0).choice([-1.0, 1.0], (1000, 4))
    >>> y = X[:, 0] != X[:, 1]  # which no linear model can learn
    >>> FMClassifier(random_state=0).fit(X, y).score(X, y)
    1.0
    """

    partial_fit = _IfStreaming(OnlineClassifier.partial_fit)


@dataclass(kw_only=True, repr=False, eq=False)
class FMRegressor(OnlineRegressor, _FM):
    """A factorization machine for ratings and other numeric targets.

    $model

    Parameters
    ----------
    $n_factors
    solver : {"mcmc", "als", "adagrad", "ftrl", "sgd"}, default="mcmc"
    $solvers
    $loss
    $steps
    $training

    $regressor_attributes

    References
    ----------
    Rendle (2012), "Factorization machines with libFM".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_recsys import FMRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 4))
    >>> y = X[:, 0] * X[:, 1] + rng.normal(0, 0.5, 1000)
    >>> model = FMRegressor(random_state=0).fit(X, y)
    >>> mean, deviation = model.predict([[1.0, 2.0, 0.0, 0.0]], return_std=True)
    >>> mean.round(), deviation.round(1)
    (array([2.]), array([0.5]))
    """

    solver: str = "mcmc"
    max_iter: int = 600

    _paragraphs = PARAGRAPHS | {"training": PARAGRAPHS["training"].replace("=100", "=600")}

    partial_fit = _IfStreaming(OnlineRegressor.partial_fit)

    def predict(
        self, X: ArrayLike, return_std: bool = False, *, offset: ArrayLike | None = None
    ) -> Any:
        """Return the predicted target.

        $takes_rows
        return_std : bool, default=False
            Whether to return the standard deviation of a new observation too: the noise, and the
            doubt about the features that training has seen. It needs ``solver="mcmc"``.
        $offset

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            A value for each row.
        std : ndarray of shape (n_samples,)
            Only with `return_std`.
        """
        if not return_std:
            return super().predict(X, offset=offset)
        self._check_fitted()
        if not isinstance(self._model, SampledFM):
            raise ValueError('return_std needs a model fitted with solver="mcmc".')
        rows = Rows(self._check_X(X))
        order = np.arange(rows.n_rows)
        means = self._model.scores_of(rows, order)
        return shifted(means, offset)[:, 0], np.sqrt(
            self._model.variances(rows, order, means)[:, 0]
        )
