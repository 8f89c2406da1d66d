"""Online linear models. Each algorithm has its estimators in a .py and its rule in a .pyx."""

from ._fobos import FOBOSClassifier, FOBOSRegressor
from ._ftrl import FTRLClassifier, FTRLRegressor
from ._rda import RDAClassifier, RDARegressor

__all__ = [
    "FOBOSClassifier",
    "FOBOSRegressor",
    "FTRLClassifier",
    "FTRLRegressor",
    "RDAClassifier",
    "RDARegressor",
]
