"""The parameters and fitted attributes that the factorization machines share."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._core import parameters as accepts
from .._core.rows import Rows
from .._core.threads import count_threads
from .._data.duplicates import WeightedRows
from .._loss.objective import Objective
from .._online.estimator import OnlineEstimator
from .._online.model import Units, units_of
from ._docs import PARAGRAPHS
from ._fields import Fields
from ._online_model import AUTO, OnlineFM

STREAMING_SOLVERS = tuple(AUTO)
PATIENCE_IN_ROWS = 60_000  # small first factors take many steps to grow, with no sign of progress
OR_AUTO = accepts.one_of("auto")
PENALTY = accepts.real("a number from 0 to 1e12", lambda v: 0 <= v <= 1e12)


@dataclass(kw_only=True, repr=False, eq=False)
class Factorization(OnlineEstimator):
    n_factors: int = 8
    solver: str = "adagrad"
    learning_rate: float | str = "auto"
    beta: float = 1.0
    l1: float = 0.0
    l2: float | str = "auto"
    l2_factors: float | str = "auto"
    init_scale: float = 0.03
    inclusion_probability: float = 1.0
    half_life: float | None = None
    fit_intercept: bool = True
    max_iter: int = 100
    tol: float = 1e-4
    n_iter_no_change: int | str = "auto"
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.2
    scoring: Any = "loss"
    shuffle: bool = True
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0
    n_jobs: int | None = None

    _paragraphs = PARAGRAPHS
    _accepts: ClassVar = {
        "n_factors": accepts.integer(0, 100_000),
        "solver": accepts.one_of(*STREAMING_SOLVERS),
        "learning_rate": accepts.real("from 1e-12 to 1e12", lambda v: 1e-12 <= v <= 1e12) | OR_AUTO,
        "beta": PENALTY,
        "l1": PENALTY,
        "l2": PENALTY | OR_AUTO,
        "l2_factors": PENALTY | OR_AUTO,
        "init_scale": accepts.real("a number above 0, up to 1000", lambda v: 0 < v <= 1000),
        "inclusion_probability": accepts.FRACTION,
        "fit_intercept": accepts.BOOLEAN,
    }
    _shaping: ClassVar[tuple[str, ...]] = (*_accepts, "half_life")
    _accepts["n_iter_no_change"] = accepts.integer(1) | OR_AUTO
    _accepts["n_jobs"] = accepts.N_JOBS

    def _n_threads(self) -> int:
        accepts.N_JOBS.check("n_jobs", self.n_jobs)  # `partial_fit` checks the others only once
        return count_threads(self.n_jobs)

    def _patience(self, n_rows: int) -> int:
        if isinstance(self.n_iter_no_change, str):
            return max(3, PATIENCE_IN_ROWS // n_rows)
        return self.n_iter_no_change

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.l1 and self.solver != "ftrl":
            raise ValueError('l1 needs solver="ftrl".')
        if self.solver not in STREAMING_SOLVERS and (names := self._uses_row_order()):
            raise ValueError(f'{names[0]} needs an online solver. Use solver="adagrad" or "ftrl".')

    def _adapt(self, rows: Rows, data: WeightedRows | None) -> None:
        if self.solver in STREAMING_SOLVERS:
            auto = AUTO[self.solver].items()
            self.auto_params_ = {name: v for name, v in auto if getattr(self, name) == "auto"}

    def _online_model(
        self,
        objective: Objective,
        settings: dict[str, Any],
        seed: int,
        data: WeightedRows | None,
        fields: Fields | None = None,
    ) -> OnlineFM:
        units = self._units(objective, data if settings["learning_rate"] == "auto" else None)
        tuned = dict(getattr(self, "auto_params_", {}))  # older models have none
        for name, value in tuned.items():
            self._all_accepts[name].check(name, float(value))
        return OnlineFM(objective, settings, seed, self.n_features_in_, units, fields, tuned)

    @staticmethod
    def _units(objective: Objective, data: WeightedRows | None) -> Units:
        return units_of(objective, data) if data and not objective.n_classes else Units()

    @property
    def intercept_(self) -> np.ndarray:
        """The constant term of each score."""
        return self._fitted_model.fm_parameters().intercepts.copy()

    @property
    def coef_(self) -> np.ndarray:
        """The linear weights, computed anew at each reading."""
        weights = self._fitted_model.fm_parameters().weights_by_column()
        return weights if self._model.objective.n_classes else weights[0]

    @property
    def factors_(self) -> np.ndarray:
        """The factors, computed anew at each reading."""
        factors = self._fitted_model.fm_parameters().factors_by_column()
        return factors if len(factors) > 1 else factors[0]
