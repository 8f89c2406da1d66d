"""Factorization machines: online solvers, ALS and MCMC behind the same estimators."""

from ._ffm import FFMClassifier
from ._fm import FMClassifier, FMRegressor

__all__ = ["FFMClassifier", "FMClassifier", "FMRegressor"]
