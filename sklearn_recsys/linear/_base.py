"""The parameters and fitted attributes that the linear estimators share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._core import parameters as accepts
from .._data.duplicates import WeightedRows
from .._loss.objective import Objective
from .._online.estimator import OnlineEstimator
from .._online.model import Units, units_of
from ._model import DEFAULT_RATES, LinearModel
from ._one_epoch import complete_first_epoch
from ._rule import Rule


@dataclass(kw_only=True, repr=False, eq=False)
class Linear(OnlineEstimator):
    """An algorithm supplies `_rules`: its update rule under each schedule."""

    learning_rate: float | str = "auto"
    beta: float = 1.0
    l1: float = 0.0
    l2: float = 0.0
    half_life: float | None = None
    fit_intercept: bool = True
    max_iter: int = 100
    tol: float = 1e-4
    n_iter_no_change: int = 3
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.2
    scoring: Any = "loss"
    shuffle: bool = True
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0

    _rules: ClassVar[Mapping[str, Callable[..., Rule]]]
    _complete_first_epoch = staticmethod(complete_first_epoch)
    _shaping: ClassVar[tuple[str, ...]] = (
        "learning_rate",
        "beta",
        "l1",
        "l2",
        "half_life",
        "fit_intercept",
    )
    _accepts: ClassVar = {
        "learning_rate": accepts.RATE | accepts.one_of("auto"),
        "beta": accepts.PENALTY,
        "l1": accepts.PENALTY,
        "l2": accepts.PENALTY,
        "fit_intercept": accepts.BOOLEAN,
    }

    if TYPE_CHECKING:  # a plain annotation would make it a parameter
        _model: LinearModel = field(init=False)

    def _new_model(
        self, objective: Objective, settings: dict[str, Any], seed: int, data: WeightedRows | None
    ) -> LinearModel:
        units = Units()
        if data and not objective.n_classes and settings["learning_rate"] == "auto":
            units = units_of(objective, data)
        rule_type = self._rules[settings.get("schedule", "adagrad")]
        return LinearModel(objective, settings, seed, self.n_features_in_, units, rule_type)

    @property
    def coef_(self) -> np.ndarray:
        """The weights. They are computed from the training state, so writing to them is refused."""
        weights = self._fitted_model.coefficients()
        weights.flags.writeable = False
        return weights if self._model.objective.n_classes else weights[0]

    @property
    def intercept_(self) -> np.ndarray:
        """The constant term of each score."""
        intercepts = self._fitted_model.intercepts()
        intercepts.flags.writeable = False
        return intercepts


@dataclass(kw_only=True, repr=False, eq=False)
class Scheduled(Linear):
    """For the algorithms whose papers have a plain schedule beside the AdaGrad form."""

    schedule: str = "adagrad"

    _shaping = (*Linear._shaping, "schedule")
    _accepts: ClassVar = {"schedule": accepts.one_of(*DEFAULT_RATES)}
