"""Click and rating prediction as scikit-learn estimators, on Cython kernels."""

from importlib.util import find_spec as _find_spec

__version__ = "0.1.0"

if _find_spec("sklearn_recsys._core.scan") is None:
    raise ImportError(
        f"The kernels of sklearn_recsys are not built in {__path__[0]}. If that is a source "
        "checkout, run `pip install -e .` in it, or start Python in another folder."
    )

from . import datasets, metrics
from .boosting import (
    GBDT,
    GBDTClassifier,
    GBDTRegressor,
    SecondOrderBoosting,
    SecondOrderBoostingClassifier,
    SecondOrderBoostingRegressor,
)
from .fm import FFMClassifier, FMClassifier, FMRegressor
from .linear import (
    FOBOSClassifier,
    FOBOSRegressor,
    FTRLClassifier,
    FTRLRegressor,
    RDAClassifier,
    RDARegressor,
)
from .preprocessing import FieldHasher
from .recommend import Recommender

__all__ = [
    "GBDT",
    "FFMClassifier",
    "FMClassifier",
    "FMRegressor",
    "FOBOSClassifier",
    "FOBOSRegressor",
    "FTRLClassifier",
    "FTRLRegressor",
    "FieldHasher",
    "GBDTClassifier",
    "GBDTRegressor",
    "RDAClassifier",
    "RDARegressor",
    "Recommender",
    "SecondOrderBoosting",
    "SecondOrderBoostingClassifier",
    "SecondOrderBoostingRegressor",
    "datasets",
    "metrics",
]

# Pickles then name `sklearn_recsys.FTRLClassifier`, which leaves private modules free to move.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
