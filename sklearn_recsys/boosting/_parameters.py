"""The parameters that all boosters share, and what follows from them."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from .._base.flexible import FlexibleTask
from .._base.logs import OFFSET, LearnsFromLogs
from .._base.stopping import SCORING
from .._core import parameters as accepts
from .._core.warn import warn
from .._loss.base import Loss
from .._loss.losses import names_for
from .._loss.objective import Objective, needs_positive_targets
from ..tree._estimator import MONOTONIC_CST, TreeEstimator
from ..tree._rules import MAX_FEATURES, Counting
from ..tree._sizes import Sizes
from ._auto import AutoParameter
from ._docs import PARAGRAPHS
from ._init import INIT
from ._interactions import INTERACTION_CST, interactions_of
from ._model import BoostedModel
from ._resolved import ResolvedParams
from ._round import RoundParams

CLASSIFICATION = accepts.one_of(*names_for("boosting", classifies=True))
REGRESSION = accepts.one_of(*names_for("boosting", classifies=False))
AUTO = accepts.one_of("auto")


@dataclass(kw_only=True, repr=False, eq=False)
class BoosterParameters(LearnsFromLogs, FlexibleTask, TreeEstimator):
    """A way of boosting supplies `_method`."""

    loss: Any = "log_loss"
    quantile: float = 0.5
    huber_delta: float | str = "auto"
    tweedie_power: float = 1.5
    init: Any = None
    n_estimators: Any = AutoParameter()
    learning_rate: Any = AutoParameter()
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | str | None = "auto"
    max_bins: int | None = 255
    subsample: float = 1.0
    colsample_bytree: Any = AutoParameter()
    max_features: float | str | None = None
    categorical_features: Any = None
    target_statistics: bool = True
    max_crosses: int | str = "auto"
    monotonic_cst: Any = None
    interaction_cst: Any = None
    class_weight: dict | str | None = None
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    scoring: Any = "loss"
    n_iter_no_change: Any = AutoParameter()
    tol: float = 1e-7
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0

    _paragraphs = PARAGRAPHS
    _task_parameter = "loss"
    _accepts: ClassVar = {
        "loss": CLASSIFICATION | REGRESSION,
        "quantile": accepts.OPEN_FRACTION,
        "huber_delta": accepts.POSITIVE | AUTO,
        "tweedie_power": accepts.TWEEDIE_POWER,
        "init": INIT,
        "n_estimators": accepts.integer(1) | AUTO,
        "learning_rate": accepts.RATE | AUTO,
        "max_depth": accepts.integer(1) | accepts.NONE | AUTO,
        "max_leaf_nodes": accepts.integer(2) | accepts.NONE | AUTO,
        "subsample": accepts.FRACTION,
        "colsample_bytree": accepts.FRACTION | AUTO,
        "max_features": MAX_FEATURES,
        "interaction_cst": INTERACTION_CST,
        "target_statistics": accepts.BOOLEAN,
        "max_crosses": accepts.integer(0, 1000) | AUTO,
        "monotonic_cst": MONOTONIC_CST,
        "class_weight": accepts.CLASS_WEIGHT,
        "scoring": SCORING,
        **accepts.ITERATIVE,
        "n_iter_no_change": accepts.integer(1) | AUTO,
    }
    __metadata_request__decision_function: ClassVar = OFFSET
    __metadata_request__predict_proba: ClassVar = OFFSET
    __metadata_request__predict_log_proba: ClassVar = OFFSET

    def _method(self, loss: Loss, resolved: ResolvedParams) -> RoundParams:
        raise NotImplementedError

    def _round_params(self, resolved: ResolvedParams, sizes: Sizes) -> RoundParams:
        method, unit = self._method(self._model.objective.loss(), resolved), sizes.penalty_unit
        rules, sources = method.rules, self._model.encoding.sources
        rules = rules._replace(
            min_hessian=rules.min_hessian * unit,
            min_gain=rules.min_gain * unit,
            l1=rules.l1 * unit,
            l2=rules.l2 * unit,
            n_samples=max(sizes.total_weight, sizes.n_rows) * self.subsample,
            max_features=self.max_features,
            interactions=interactions_of(
                self.interaction_cst, self.n_features_in_, sources, self._positions
            ),
        )
        least = sizes.in_weight("min_samples_leaf", resolved.min_samples_leaf)
        if not method.uses_hessians:  # the engine then takes the weights for them
            rules = rules._replace(min_hessian=least)
        elif least:
            counting = Counting.up_to(least, sizes.total_weight, sizes.n_rows)
            rules = rules._replace(counting=counting)
        return replace(
            method,
            rules=rules,
            prunes_below=method.prunes_below * unit,
            learning_rate=resolved.learning_rate,
            directions=self._directions(self._model),
            subsample=self.subsample,
            colsample=resolved.colsample_bytree,
            seed=self._model.seed,
        )

    def _warn_of_unused(self, is_validated: bool, splits: bool) -> None:
        """Name the parameters that were set, but that this fit has no use for."""
        stopping = "early stopping. Set early_stopping=True"
        needs = {
            "n_iter_no_change": (is_validated, stopping),
            "scoring": (is_validated, stopping),
            "tol": (is_validated, stopping),
            "validation_fraction": (splits, f"{stopping}, and pass no X_val"),
            "quantile": (self.loss == "quantile", 'loss="quantile"'),
            "huber_delta": (self.loss == "huber", 'loss="huber"'),
            "tweedie_power": (self.loss == "tweedie", 'loss="tweedie"'),
            "max_crosses": (self.target_statistics or not self.max_crosses, "target_statistics"),
        }
        for name, (is_used, need) in needs.items():
            if not is_used and (value := getattr(self, name)) != getattr(type(self), name):
                warn(f"{name}={value!r} has no effect on this fit. It needs {need}.")

    @property
    def _max_crosses(self) -> int | str:
        """A cross is an interaction, so none is sought unasked beside `interaction_cst`."""
        is_constrained = self.interaction_cst is not None and self.max_crosses == "auto"
        return 0 if is_constrained else self.max_crosses

    def _asks_for_classes(self) -> bool:
        return CLASSIFICATION.test(self.loss)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = not self._classifies() and needs_positive_targets(
            self.loss
        )
        return tags

    def _new_objective(self) -> Objective:
        if self._classifies():
            return Objective("log_loss", len(self.classes_))
        delta = None if self.huber_delta == "auto" else float(self.huber_delta)
        name = "squared_error" if callable(self.loss) else self.loss
        return Objective(name, 0, delta, float(self.quantile), float(self.tweedie_power))

    def _shape(self, resolved: ResolvedParams) -> tuple[int | None, int | None]:
        return None if isinstance(self.max_depth, str) else self.max_depth, resolved.max_leaf_nodes

    def _draw_seed(self) -> int:
        """Without a `random_state`, only the sampling that was asked for differs between fits."""
        samples = self.subsample < 1 or self.colsample_bytree not in ("auto", 1)
        samples |= self.max_features is not None
        if self.random_state is None and not samples and self.early_stopping is not True:
            return 0
        return super()._draw_seed()

    def _given_baseline(self, objective: Objective) -> np.ndarray | None:
        """The scores before any tree, or None for the best constant."""
        return None if self.init is None else np.zeros(objective.n_outputs)

    def _directions(self, model: BoostedModel) -> dict[int, int]:
        return self._directions_in(model.schema, model.objective.n_outputs)

    @property
    def _finds_rounds(self) -> bool:
        """Not with a warm start, where a resumed fit has to equal an unbroken one."""
        return self.n_estimators == "auto" and not self.warm_start
