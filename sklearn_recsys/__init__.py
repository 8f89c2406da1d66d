"""Click and rating prediction as scikit-learn estimators, on Cython kernels."""

from importlib.util import find_spec as _find_spec

__version__ = "0.1.0"

if _find_spec("sklearn_recsys._core.scan") is None:
    raise ImportError(
        f"The kernels of sklearn_recsys are not built in {__path__[0]}. If that is a source "
        "checkout, run `pip install -e .` in it, or start Python in another folder."
    )

from . import datasets, inspection, metrics, model_selection
from ._stream import fit_stream
from .boosting import (
    GBDT,
    GBDTClassifier,
    GBDTRegressor,
    LeafEncoder,
    SecondOrderBoosting,
    SecondOrderBoostingClassifier,
    SecondOrderBoostingRanker,
    SecondOrderBoostingRegressor,
)
from .decision_tree import C45Classifier, CARTClassifier, CARTRegressor, CARTTree, ID3Classifier
from .fm import FFMClassifier, FMClassifier, FMRegressor
from .io import iter_svmlight, iter_vw
from .linear import (
    FOBOSClassifier,
    FOBOSRegressor,
    FTRLClassifier,
    FTRLRegressor,
    RDAClassifier,
    RDARegressor,
)
from .preprocessing import FieldHasher
from .recommend import (
    EASE,
    ImplicitALS,
    ItemNeighbors,
    Recommender,
    TwoStageRecommender,
    interactions_from_matrix,
)

__all__ = [
    "EASE",
    "GBDT",
    "C45Classifier",
    "CARTClassifier",
    "CARTRegressor",
    "CARTTree",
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
    "ID3Classifier",
    "ImplicitALS",
    "ItemNeighbors",
    "LeafEncoder",
    "RDAClassifier",
    "RDARegressor",
    "Recommender",
    "SecondOrderBoosting",
    "SecondOrderBoostingClassifier",
    "SecondOrderBoostingRanker",
    "SecondOrderBoostingRegressor",
    "TwoStageRecommender",
    "datasets",
    "fit_stream",
    "inspection",
    "interactions_from_matrix",
    "iter_svmlight",
    "iter_vw",
    "metrics",
    "model_selection",
]

# Pickles then name `sklearn_recsys.FTRLClassifier`, which leaves private modules free to move.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
