"""The parameters that all boosters share, and what follows from them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from .._base.flexible import FlexibleTask
from .._base.logs import OFFSET, LearnsFromLogs
from .._base.stopping import SCORING
from .._core import parameters as accepts
from .._data.dataset import Summary
from .._loss.base import Loss
from .._loss.losses import names_for
from .._loss.objective import Objective, needs_positive_targets
from ..tree._estimator import TreeEstimator
from ._auto import AutoParameter
from ._docs import PARAGRAPHS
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
    n_estimators: Any = AutoParameter()
    learning_rate: Any = AutoParameter()
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | str | None = "auto"
    max_bins: int | None = 255
    subsample: float = 1.0
    colsample_bytree: Any = AutoParameter()
    categorical_features: Any = None
    target_statistics: bool = True
    max_crosses: int | str = "auto"
    monotonic_cst: Any = None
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
        "scoring": SCORING,
        **accepts.ITERATIVE,
        "n_iter_no_change": accepts.integer(1) | AUTO,
    }
    __metadata_request__decision_function: ClassVar = OFFSET
    __metadata_request__predict_proba: ClassVar = OFFSET
    __metadata_request__predict_log_proba: ClassVar = OFFSET

    def _method(self, loss: Loss, resolved: ResolvedParams) -> RoundParams:
        raise NotImplementedError

    def _round_params(self, resolved: ResolvedParams, summary: Summary) -> RoundParams:
        method = self._method(self._model.objective.loss(), resolved)
        n_samples = max(summary.total_weight, summary.n_rows) * self.subsample
        return replace(
            method,
            rules=method.rules._replace(n_samples=n_samples),
            learning_rate=resolved.learning_rate,
            directions=self._directions(self._model),
            subsample=self.subsample,
            colsample=resolved.colsample_bytree,
            seed=self._model.seed,
        )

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
        if self.random_state is None and not samples and self.early_stopping is not True:
            return 0
        return super()._draw_seed()

    def _given_baseline(self, objective: Objective) -> np.ndarray | None:
        """The scores before any tree, or None for the best constant."""
        return None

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

    @property
    def _finds_rounds(self) -> bool:
        """Not with a warm start, where a resumed fit has to equal an unbroken one."""
        return self.n_estimators == "auto" and not self.warm_start
