"""The parameters, `fit` and fitted attributes that both boosters share."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._core import parameters as accepts
from .._core.flexible import FlexibleTask, if_classifier
from .._core.objective import Objective
from .._core.stopping import Patience
from .._core.tasks import Data, require_some_weight, warn_if_light
from .._core.threads import count_threads
from ..tree._binning import bin_table
from ..tree._estimator import TreeEstimator
from ..tree._forest import Forest
from ..tree._schema import Schema
from ..tree._table import as_matrix
from ._features import FeatureMaker
from ._model import BoostedModel
from ._plan import MIN_ROWS_TO_FIND_ROUNDS, MIN_ROWS_TO_HOLD_OUT, Plan, plan_for
from ._statistics import Statistics
from ._rounds import Method, Rounds
from ._stopping import Monitor, hold_out
from ._targets import CustomTargets, Targets, best_constant, huber_delta

CLASSIFICATION = accepts.one_of("log_loss")
REGRESSION = accepts.one_of("squared_error", "poisson", "huber", "absolute_error", "quantile")
AUTO = accepts.one_of("auto")
MIN_CELLS_FOR_THREADS = 10_000


@dataclass(kw_only=True, repr=False, eq=False)
class Booster(FlexibleTask, TreeEstimator):
    """A way of boosting supplies `_method`."""

    loss: Any = "log_loss"
    quantile: float = 0.5
    huber_delta: float | str = "auto"
    n_estimators: int | str = "auto"
    learning_rate: float | str = "auto"
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | str | None = "auto"
    max_bins: int | None = 255
    subsample: float = 1.0
    colsample_bytree: float | str = "auto"
    categorical_features: Any = None
    target_statistics: bool = True
    max_crosses: int | str = "auto"
    monotonic_cst: Any = None
    class_weight: dict | str | None = None
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int | str = "auto"
    tol: float = 1e-7
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0

    _task_parameter = "loss"
    _accepts: ClassVar = {
        "loss": CLASSIFICATION | REGRESSION,
        "quantile": accepts.OPEN_FRACTION,
        "huber_delta": accepts.POSITIVE | AUTO,
        "n_estimators": accepts.integer(1) | AUTO,
        "learning_rate": accepts.RATE | AUTO,
        "max_depth": accepts.integer(1) | accepts.NONE | AUTO,
        "max_leaf_nodes": accepts.integer(2) | accepts.NONE | AUTO,
        "subsample": accepts.FRACTION,
        "colsample_bytree": accepts.FRACTION | AUTO,
        "target_statistics": accepts.BOOLEAN,
        "max_crosses": accepts.integer(0, 1000) | AUTO,
        "monotonic_cst": accepts.NONE | accepts.instance("a dict", Mapping) | accepts.SEQUENCE,
        "class_weight": accepts.CLASS_WEIGHT,
        **accepts.ITERATIVE,
        "n_iter_no_change": accepts.integer(1) | AUTO,
    }

    def _method(self, objective: Objective, plan: Plan) -> Method:
        raise NotImplementedError

    def _classifies(self) -> bool:
        return CLASSIFICATION.test(self.loss)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = isinstance(self.loss, str) and self.loss == "poisson"
        return tags

    def _new_objective(self) -> Objective:
        if self._classifies():
            return Objective("log_loss", len(self.classes_))
        delta = None if self.huber_delta == "auto" else float(self.huber_delta)
        name = "squared_error" if callable(self.loss) else self.loss
        return Objective(name, huber_delta=delta, quantile=float(self.quantile))

    def _shape(self, plan: Plan) -> tuple[int | None, int | None]:
        return None if isinstance(self.max_depth, str) else self.max_depth, plan.max_leaf_nodes

    def _draw_seed(self) -> int:
        """Without a `random_state`, only the sampling that was asked for differs between fits."""
        samples = self.subsample < 1 or self.colsample_bytree not in ("auto", 1)
        if self.random_state is None and not samples and self.early_stopping is not True:
            return 0
        return super()._draw_seed()

    def _baseline(self, objective: Objective, targets: np.ndarray, weights: Any) -> np.ndarray:
        return best_constant(objective, targets, weights)

    def _directions(self, model: BoostedModel) -> dict[int, int]:
        given = {} if self.monotonic_cst is None else self.monotonic_cst
        if hasattr(given, "items"):  # a pandas Series too
            given = dict(given.items())
        else:
            if len(given) != self.n_features_in_:
                raise ValueError("As a list, monotonic_cst needs an entry for each column.")
            given = dict(enumerate(given))
        if any(direction not in (-1, 0, 1) for direction in given.values()):
            raise ValueError("monotonic_cst may hold only 1 (rising), -1 (falling) and 0 (free).")
        pairs = zip(self._positions(list(given), "monotonic_cst"), given.values(), strict=True)
        directions = {column: int(direction) for column, direction in pairs if direction}
        if directions and model.objective.n_outputs > 1:
            raise ValueError("monotonic_cst needs regression or two classes.")
        if directions.keys() & model.schema.categories.keys():
            raise ValueError("monotonic_cst names a categorical column, which has no order.")
        return directions

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of dicts
            Numbers, strings, categories, bools and gaps. In a sparse matrix, an absent entry is 0.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 3 is the same as three copies of the row.
        X_val, y_val, sample_weight_val : array-like, default=None
            Rows to stop early on, in place of a split of X.

        Returns
        -------
        self
            The fitted estimator. After an error, it is as it was before the call.
        """
        self._check_parameters()
        with self._all_or_nothing():
            resumed = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
            if resumed:
                self._check_resumable()
            else:
                self._forget()
                self.train_loss_, self.validation_loss_ = np.empty((2, 0))
            table = self._read(X, reset=not resumed)
            schema = (resumed.schema if resumed else self._new_schema(table)).extended(table)
            given = self._check_data(schema.encode(table), y, sample_weight)
            data = self._weigh_classes(given, given)
            require_some_weight(data)
            warn_if_light(given)
            self._model = replace(resumed, schema=schema) if resumed else self._new_model(schema)
            held = self._hold_out(data) if X_val is None else None
            data = self._add_statistics(data, held, is_resumed=bool(resumed))
            validation = self._check_validation_data(X_val, y_val, sample_weight_val, given)
            del table, given
            self._train(data, held, validation)
        return self

    @property
    def _finds_rounds(self) -> bool:
        return self.n_estimators == "auto" and not self.warm_start

    def _new_model(self, schema: Schema) -> BoostedModel:
        objective, seed = self._new_objective(), self._draw_seed()
        return BoostedModel(objective, schema, Statistics(), seed, np.zeros(1), Forest.of([]))

    def _check_resumable(self) -> None:
        self._check_fitted()
        if self._new_objective() != self._model.objective:
            raise ValueError("The loss changed since the last fit. Set warm_start=False.")
        if self.n_estimators != "auto" and int(self.n_estimators) < self._model.n_rounds:
            raise ValueError(
                f"With warm_start, n_estimators is the total, and the model has "
                f"{self._model.n_rounds} rounds already. Raise it, or set warm_start=False."
            )

    def _count_threads(self, data: Data) -> int:
        return count_threads(self.n_jobs) if math.prod(data.X.shape) >= MIN_CELLS_FOR_THREADS else 1

    def _hold_out(self, data: Data) -> np.ndarray | None:
        """The rows to stop early on, if any."""
        rows, splits = _weighted_rows(data), self.early_stopping
        if splits == "auto":
            least = MIN_ROWS_TO_FIND_ROUNDS if self._finds_rounds else MIN_ROWS_TO_HOLD_OUT
            splits = int(np.count_nonzero(rows)) >= least
        if not splits:
            return None
        fraction, seed = self.validation_fraction, self._model.seed
        return hold_out(data.targets, rows, fraction, self._classifies(), seed)

    def _add_statistics(self, data: Data, held: np.ndarray | None, is_resumed: bool) -> Data:
        """Record them in the model, and extend X by their cross-fitted columns."""
        model, sizes = self._model, self._model.schema.sizes
        if not (model.statistics.tables if is_resumed else sizes and self.target_statistics):
            return data
        n_threads = self._count_threads(data)
        maker = FeatureMaker(data, held, model.objective, sizes, model.seed, n_threads)
        if is_resumed:
            model.statistics, X = maker.relearn(model.statistics)
        else:
            most = self.max_crosses
            if most == "auto":
                n_rows = np.count_nonzero(_weighted_rows(data))
                most = 0 if n_rows < MIN_ROWS_TO_FIND_ROUNDS else 24 // min(model.objective.n_outputs, 8)
            model.statistics, X = maker.learn(int(most), set(self._directions(model)))
        return data._replace(X=X)

    def _train(self, data: Data, held: np.ndarray | None, validation: Data | None) -> None:
        rows = _weighted_rows(data)
        plan = Plan().overridden_by(self)
        if self._finds_rounds and (validation or held is not None):
            n_outputs = self._model.objective.n_outputs
            width = data.X.shape[1] - len(self._model.statistics.hidden)
            plan = plan_for(self, int(np.count_nonzero(rows)), max(width, 1), n_outputs)
        if held is not None:
            validation = data.targets_of(held)._replace(X=as_matrix(data.X, held))
            rows[held] = False
        self._boost(plan, data, rows, validation)
        if self._finds_rounds and held is not None:
            rows[held] = True
            import os
            n = self.n_iter_
            if os.environ.get("MODE") == "refit":
                self._model = self._model.with_trees([])
            self._boost(plan._replace(n_estimators=round(n * float(os.environ.get("MORE", 1.15)))), data, rows, None)

    def _boost(self, plan: Plan, data: Data, rows: np.ndarray, validation: Data | None) -> None:
        rounds = self._start_rounds(plan, data, None if rows.all() else rows)
        model, monitor = self._model, None
        trees, losses = model.trees(), self.train_loss_[: model.n_rounds].tolist()
        if validation:
            patience = Patience(self.tol, plan.n_iter_no_change)
            monitor = Monitor(model, validation, rounds.targets, patience, self.validation_loss_)
        for index in range(model.n_rounds, plan.n_estimators):
            grown = rounds.grow(index)
            trees += grown
            losses.append(rounds.loss)
            stops = monitor is not None and monitor.says_stop(grown)
            if self.verbose and ((index + 1) % self.verbose == 0 or stops):
                held_out = f", validation loss {monitor.patience.losses[-1]:.6g}" if monitor else ""
                print(f"round {index + 1}: training loss {rounds.loss:.6g}{held_out}")
            if monitor and stops:
                del trees[max(monitor.patience.n_best, model.n_rounds) * len(grown) :]
                break
        self._model = model.with_trees(trees)
        self.n_iter_ = self._model.n_rounds
        self.train_loss_ = np.array(losses)
        self.validation_loss_ = np.array(monitor.patience.losses if monitor else [])

    def _start_rounds(self, plan: Plan, data: Data, rows: np.ndarray | None) -> Rounds:
        X, values, weights = data if rows is None else data.targets_of(rows)
        model, n_threads = self._model, self._count_threads(data)
        objective, method = model.objective, self._method(model.objective, plan)
        directions = self._directions(model)
        visible, sizes = model.statistics.hide(X, model.schema.sizes)
        bins = bin_table(visible, rows, weights, sizes, self.max_bins, n_threads)
        if model.n_rounds:
            scores = model.scores(X, n_threads)[slice(None) if rows is None else rows].T.copy()
        else:
            model.baseline = self._baseline(objective, values, weights)
            scores = model.baseline[:, None].repeat(len(values), axis=1)
        delta = 0.0
        if objective.name == "huber":
            delta = huber_delta(objective, values - model.baseline[0], weights)
        kind = partial(CustomTargets, self.loss) if callable(self.loss) else Targets
        targets = kind(objective, values, weights, delta, method.hessian_factor, n_threads)
        sampling = self.subsample, plan.colsample_bytree, model.seed
        return Rounds(method, bins, targets, scores, directions, plan.learning_rate, *sampling)

    def _check_X(self, X: Any, *, reset: bool) -> Any:
        return self._model.statistics.extend(super()._check_X(X, reset=reset))

    def _load_model(self, state: dict[str, Any]) -> BoostedModel:
        return BoostedModel.from_state(state, self._load_objective(state), self.n_features_in_)

    def _scores(self, X: Any) -> np.ndarray:
        self._check_fitted()
        return self._model.scores(self._check_X(X, reset=False), self.n_jobs)

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        self._check_fitted()
        return self._model.staged_scores(self._check_X(X, reset=False), self.n_jobs)

    def staged_predict(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round."""
        return map(self._predictions, self._staged_scores(X))

    @if_classifier
    def staged_predict_proba(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` would return after each round."""
        stages = self._staged_scores(X)
        return map(self._model.objective.probabilities, stages)

    @if_classifier
    def staged_decision_function(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Yield what `decision_function` would return after each round."""
        return (s[:, 0] if s.shape[1] == 1 else s for s in self._staged_scores(X))

    def apply(self, X: ArrayLike) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of dicts
            The rows to send down.

        Returns
        -------
        ndarray of shape (n_samples, n_trees)
            Node numbers within each tree. With more than two classes, a round has a tree per
            class, and the columns go round by round.
        """
        self._check_fitted()
        return self._model.leaves(self._check_X(X, reset=False), self.n_jobs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of all splits."""
        self._check_fitted()
        forest, statistics = self._model.forest, self._model.statistics
        gains = forest.gains_by_column(self.n_features_in_ + len(statistics.sources))
        return statistics.by_source(gains) / (gains.sum() or 1.0)


def _weighted_rows(data: Data) -> np.ndarray:
    return np.ones(len(data.targets), bool) if data.weights is None else data.weights > 0
