"""The `fit`, predictions and fitted attributes that all boosters share."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base.callbacks import Reporter
from .._base.flexible import if_classifier
from .._base.supervised import Data, require_some_weight, warn_if_light
from .._core.threads import count_threads
from .._data.split import hold_out
from ..tree._binning import bin_table
from ..tree._forest import Forest
from ..tree._schema import Schema
from ._features import FeatureMaker
from ._model import BoostedModel
from ._parameters import BoosterParameters
from ._plan import Plan, holds_out, most_crosses, plan_for, plan_without_validation
from ._recipe import Method
from ._repeats import Repeats
from ._rounds import Rounds
from ._split import Split, count_weighted, weighted_rows
from ._statistics import Statistics, by_source
from ._targets import CustomTargets, Targets, huber_delta
from ._training import LocalStage, Training

MIN_CELLS_FOR_THREADS = 10_000

Given = tuple[Any, Any, Any]  # X, y and weights, unchecked


class Booster(BoosterParameters):
    auto_params_: dict[str, Any]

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
            A weight of 3 counts as three copies of the row, which stay together in the folds of
            target statistics and among held-out rows.
        X_val, y_val, sample_weight_val : array-like, default=None
            Rows to stop early on, in place of a split of X.

        Returns
        -------
        self
            The fitted estimator. After an error, it is as it was before the call.
        """
        reporter = Reporter(self, X, y, sample_weight)
        return self._fit((X, y, sample_weight), (X_val, y_val, sample_weight_val), reporter)

    def _fit(self, training: Given, held_out: Given, reporter: Reporter) -> Self:
        self._check_parameters()
        with self._all_or_nothing():
            plan, split = self._prepare(training, held_out)
            start = partial(self._start_stage, split)
            Training(self, start, reporter).run(plan, split.held is not None)
        return self

    def _prepare(self, training: Given, held_out: Given) -> tuple[Plan, Split]:
        """Check the input, and set up the model with all but its new trees."""
        X, y, sample_weight = training
        resumed, has_own_holdout = self._resume_or_forget(), held_out[0] is None
        table = self._read(X, reset=not resumed)
        schema = (resumed.schema if resumed else self._new_schema(table)).extended(table)
        given = self._check_data(schema.encode(table), y, sample_weight)
        data = self._weigh_classes(given, given)
        require_some_weight(data)
        warn_if_light(given)
        self._model = replace(resumed, schema=schema) if resumed else self._new_model(schema)
        data, n_events = self._undo_repeats(data, given, has_own_holdout)
        held = self._hold_out(data, bool(n_events)) if has_own_holdout else None
        data = self._add_statistics(data, held, n_events, is_resumed=bool(resumed))
        validation = self._check_validation_data(*held_out, given)
        plan = self._plan(data, held is not None or validation is not None)
        return plan, Split(data, held, validation)

    def _new_model(self, schema: Schema) -> BoostedModel:
        objective, seed = self._new_objective(), self._draw_seed()
        return BoostedModel(objective, schema, Statistics(), seed, np.zeros(1), Forest.of([]))

    def _resume_or_forget(self) -> BoostedModel | None:
        """Return the model that a warm start goes on from, if there is one."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            self._forget()
            self.train_loss_, self.validation_loss_ = np.empty((2, 0))
            return None
        self._check_fitted()
        model = self._model
        if self._new_objective() != model.objective:
            raise ValueError("The loss changed since the last fit. Set warm_start=False.")
        if self.n_estimators == "auto" or int(self.n_estimators) >= model.n_rounds:
            return model
        if "n_estimators" in self.auto_params_:  # the caller could not know how many there are
            return model.with_trees(model.trees()[: int(self.n_estimators) * len(model.baseline)])
        raise ValueError(
            f"With warm_start, n_estimators is the total, and the model has {model.n_rounds} "
            "rounds already. Raise it, or set warm_start=False."
        )

    def _count_threads(self, data: Data) -> int:
        return count_threads(self.n_jobs) if math.prod(data.X.shape) >= MIN_CELLS_FOR_THREADS else 1

    def _undo_repeats(
        self, data: Data, given: Data, has_own_holdout: bool
    ) -> tuple[Data, float | None]:
        """Also return the number of events, if the rows are an aggregated log."""
        has_statistics = self.target_statistics and self._model.schema.categories
        if not (has_statistics or self._finds_rounds):
            return data, None
        repeats = Repeats(data.X)
        if given.weights is not None and self._classifies() and repeats.are_aggregated(given):
            return data, float(given.weights.sum())
        if has_statistics or (has_own_holdout and self._holds_out(data)):
            data = repeats.as_weights(data, needs_proof=not has_statistics)
        return data, None

    def _holds_out(self, data: Data) -> bool:
        return holds_out(self.early_stopping, count_weighted(data), self._finds_rounds)

    def _hold_out(self, data: Data, is_aggregated: bool) -> np.ndarray | None:
        """The rows to stop early on, if any."""
        if (is_aggregated and self.early_stopping == "auto") or not self._holds_out(data):
            return None
        return self._pick_held_rows(data, weighted_rows(data))

    def _pick_held_rows(self, data: Data, rows: np.ndarray) -> np.ndarray | None:
        fraction, seed = self.validation_fraction, self._model.seed
        return hold_out(data.targets, rows, fraction, self._classifies(), seed)

    def _add_statistics(
        self, data: Data, held: np.ndarray | None, n_events: float | None, is_resumed: bool
    ) -> Data:
        """Record them in the model, and extend X by their cross-fitted columns."""
        model, sizes = self._model, self._model.schema.sizes
        if not (model.statistics.tables if is_resumed else sizes and self.target_statistics):
            return data
        n_threads = self._count_threads(data)
        maker = FeatureMaker(data, held, model.objective, sizes, model.seed, n_threads)
        if is_resumed:
            model.statistics, X = maker.relearn(model.statistics)
        else:
            most = most_crosses(self.max_crosses, count_weighted(data), model.objective.n_outputs)
            model.statistics, X = maker.learn(most, set(self._directions(model)), n_events)
        return data._replace(X=X)

    def _plan(self, data: Data, is_validated: bool) -> Plan:
        if not self._finds_rounds:
            return Plan().overridden_by(self)
        if not is_validated:
            return plan_without_validation(self, data)
        n_columns = data.X.shape[1] - len(self._model.statistics.hidden)
        return plan_for(self, self._model.objective, data, n_columns)

    def _start_stage(self, split: Split, plan: Plan, splits: bool) -> LocalStage:
        if not splits:
            split.rejoin()
        rounds = self._start_rounds(plan, split.training, split.rows())
        return LocalStage(self._model, rounds, split.judged())

    def _start_rounds(self, plan: Plan, data: Data, rows: np.ndarray | None) -> Rounds:
        """`data` has the targets of the `rows` of its X."""
        X, values, weights = data[:3]
        model, recipe, n_threads = self._model, self._recipe(plan), self._count_threads(data)
        visible, sizes = model.statistics.hide(X, model.schema.sizes)
        bins = bin_table(visible, rows, weights, sizes, self.max_bins, n_threads)
        if model.n_rounds:
            scores = model.scores(X, n_threads)
            scores = np.ascontiguousarray((scores if rows is None else scores[rows]).T)
        else:
            model.baseline = self._baseline(model.objective, values, weights)
            scores = model.baseline[:, None].repeat(len(values), axis=1)
        return Rounds(recipe, bins, self._new_targets(data, recipe.method, n_threads), scores)

    def _new_targets(self, data: Data, method: Method, n_threads: int) -> Targets:
        objective, (_, values, weights), delta = self._model.objective, data, 0.0
        if objective.name == "huber":
            delta = huber_delta(objective, values - self._model.baseline[0], weights)
        kind = partial(CustomTargets, self.loss) if callable(self.loss) else Targets
        return kind(objective, values, weights, delta, method.hessian_factor, n_threads)

    def _check_X(self, X: Any) -> Any:
        return self._model.statistics.extend(self._encode(X))

    def _upgrade(self, state: dict[str, Any]) -> dict[str, Any]:
        if state["format_version"] > 1:
            return state
        attributes, model = state["attributes"] | {"target_statistics": False}, state["model"]
        attributes["max_crosses"] = "auto"
        if model is not None:
            attributes["auto_params_"] = {}
            model = model | {"statistics": Statistics().to_state()}
        return state | {"attributes": attributes, "model": model}

    def _load_model(self, state: dict[str, Any]) -> BoostedModel:
        return BoostedModel.from_state(state, self._load_objective(state), self.n_features_in_)

    def _scores(self, X: Any) -> np.ndarray:
        self._check_fitted()
        return self._model.scores(self._check_X(X), self.n_jobs)

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        self._check_fitted()
        return self._model.staged_scores(self._check_X(X), self.n_jobs)

    def staged_predict(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of dicts
            The rows to score.
        """
        return map(self._predictions, self._staged_scores(X))

    @if_classifier
    def staged_predict_proba(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` would return after each round.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of dicts
            The rows to score.
        """
        stages = self._staged_scores(X)
        return map(self._model.objective.probabilities, stages)

    @if_classifier
    def staged_decision_function(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Yield what `decision_function` would return after each round.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or list of dicts
            The rows to score.
        """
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
        return self._model.leaves(self._check_X(X), self.n_jobs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of all splits."""
        self._check_fitted()
        forest, statistics = self._model.forest, self._model.statistics
        gains = forest.gains_by_column(self.n_features_in_ + len(statistics.sources))
        return by_source(gains, statistics.sources) / (gains.sum() or 1.0)

    @property
    def statistic_groups_(self) -> list[tuple[Any, ...]]:
        """The columns and crosses that have target statistics, by name or else by position."""
        self._check_fitted()
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return [tuple(names[j] for j in table.columns) for table in self._model.statistics.tables]
