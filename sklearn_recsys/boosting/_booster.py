"""The parameters, `fit` and fitted attributes that both boosters share."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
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
from ..tree._table import as_matrix
from ._model import BoostedModel
from ._rounds import Method, Rounds
from ._stopping import Monitor, hold_out
from ._targets import CustomTargets, Targets, best_constant, huber_delta

CLASSIFICATION = accepts.one_of("log_loss")
REGRESSION = accepts.one_of("squared_error", "poisson", "huber", "absolute_error", "quantile")
AUTO = accepts.one_of("auto")
DEFAULT_LEAVES = 31
MIN_CELLS_FOR_THREADS = 10_000
MIN_ROWS_TO_HOLD_OUT = 10_000


@dataclass(kw_only=True, repr=False, eq=False)
class Booster(FlexibleTask, TreeEstimator):
    """A way of boosting supplies `_method`."""

    loss: Any = "log_loss"
    quantile: float = 0.5
    huber_delta: float | str = "auto"
    n_estimators: int = 100
    learning_rate: float = 0.1
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | str | None = "auto"
    max_bins: int | None = 255
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    categorical_features: Any = None
    monotonic_cst: Any = None
    class_weight: dict | str | None = None
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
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
        "n_estimators": accepts.integer(1),
        "learning_rate": accepts.RATE,
        "max_depth": accepts.integer(1) | accepts.NONE | AUTO,
        "max_leaf_nodes": accepts.integer(2) | accepts.NONE | AUTO,
        "subsample": accepts.FRACTION,
        "colsample_bytree": accepts.FRACTION,
        "monotonic_cst": accepts.NONE | accepts.instance("a dict", Mapping) | accepts.SEQUENCE,
        "class_weight": accepts.CLASS_WEIGHT,
        **accepts.ITERATIVE,
    }

    def _method(self, objective: Objective) -> Method:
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

    def _shape(self) -> tuple[int | None, int | None]:
        """The limits on depth and on leaves. Setting either one lifts the other's default."""
        depth, leaves = self.max_depth, self.max_leaf_nodes
        if isinstance(leaves, str):
            leaves = None if accepts.integer(1).test(depth) else DEFAULT_LEAVES
        return None if isinstance(depth, str) else depth, leaves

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
            if resumed:
                seed, baseline, forest = resumed.seed, resumed.baseline, resumed.forest
            else:
                seed, baseline, forest = self._draw_seed(), np.zeros(1), Forest.of([])
            self._model = BoostedModel(self._new_objective(), schema, seed, baseline, forest)
            validation = self._check_validation_data(X_val, y_val, sample_weight_val, given)
            del table, given
            rows, validation = self._split(data, validation)
            if rows is not None:  # X stays whole, and is read through the mask
                data = data.targets_of(rows)
            self._boost(data, rows, validation)
        return self

    def _check_resumable(self) -> None:
        self._check_fitted()
        if self._new_objective() != self._model.objective:
            raise ValueError("The loss changed since the last fit. Set warm_start=False.")
        if self.n_estimators < self._model.n_rounds:
            raise ValueError(
                f"With warm_start, n_estimators is the total, and the model has "
                f"{self._model.n_rounds} rounds already. Raise it, or set warm_start=False."
            )

    def _split(self, data: Data, validation: Data | None) -> tuple[np.ndarray | None, Data | None]:
        """A mask of the rows to train on, or None for all, and the data to stop early on."""
        rows = np.ones(len(data.targets), bool) if data.weights is None else data.weights > 0
        splits = self.early_stopping
        if splits == "auto":
            splits = int(np.count_nonzero(rows)) >= MIN_ROWS_TO_HOLD_OUT
        if splits and not validation:
            by_class, seed = self._classifies(), self._model.seed
            held = hold_out(data.targets, rows, self.validation_fraction, by_class, seed)
            validation = data.targets_of(held)._replace(X=as_matrix(data.X, held))
            rows[held] = False
        return None if rows.all() else rows, validation

    def _boost(self, data: Data, rows: np.ndarray | None, validation: Data | None) -> None:
        n_threads = 1
        if math.prod(data.X.shape) >= MIN_CELLS_FOR_THREADS:
            n_threads = count_threads(self.n_jobs)
        rounds = self._start_rounds(data, rows, n_threads)
        model, monitor = self._model, None
        trees, losses = model.trees(), self.train_loss_[: model.n_rounds].tolist()
        if validation:
            patience = Patience(self.tol, self.n_iter_no_change)
            monitor = Monitor(model, validation, rounds.targets, patience, self.validation_loss_)
        for index in range(model.n_rounds, self.n_estimators):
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
        rules, root_weight = rounds.method.rules, trees[0].nodes["weight"][0]
        if len(data.targets) >= 100 and root_weight < rules.l2:
            warnings.warn(
                f"The Hessians of all rows add up to {root_weight:.2g}, less than reg_lambda, so "
                "the trees hardly learn. Lower reg_lambda and min_child_weight, or scale up tiny "
                "weights or Poisson targets.",
                stacklevel=3,
            )

    def _start_rounds(self, data: Data, rows: np.ndarray | None, n_threads: int) -> Rounds:
        model, (X, values, weights) = self._model, data
        objective, method = model.objective, self._method(model.objective)
        directions = self._directions(model)
        bins = bin_table(X, rows, weights, model.schema.sizes, self.max_bins, n_threads)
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
        sampling = self.subsample, self.colsample_bytree, model.seed
        return Rounds(method, bins, targets, scores, directions, self.learning_rate, *sampling)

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
        gains = self._model.forest.gains_by_column(self.n_features_in_)
        return gains / (gains.sum() or 1.0)
