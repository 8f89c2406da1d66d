"""Single decision trees: CART, ID3 and C4.5."""

from ._cart import CARTClassifier, CARTRegressor, CARTTree
from ._multiway import C45Classifier, ID3Classifier

__all__ = ["C45Classifier", "CARTClassifier", "CARTRegressor", "CARTTree", "ID3Classifier"]
