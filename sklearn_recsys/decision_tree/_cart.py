"""Classification and regression trees."""

from dataclasses import dataclass
from typing import ClassVar

from sklearn.base import ClassifierMixin, RegressorMixin

from .._core import parameters as accepts
from ._estimator import DecisionTree

CLASSIFICATION = accepts.one_of("gini", "entropy")
REGRESSION = accepts.one_of("squared_error")


@dataclass(kw_only=True, repr=False, eq=False)
class CARTTree(DecisionTree):
    """A binary decision tree, for the task that `criterion` names.

    A split is a threshold on a number or a set of categories, and learns where missing values go.

    Parameters
    ----------
    criterion : str, default="gini"
        "gini" and "entropy" classify. "squared_error" regresses.
    $unpruned
    $growth

    $classifier_attributes

    References
    ----------
    Breiman, Friedman, Olshen and Stone (1984), "Classification and regression trees".

    Examples
    --------
    >>> from sklearn_recsys import CARTTree
    >>> visits = [{"site": "news"}, {"site": "shop"}, {"site": "mail"}, {"site": "games"}]
    >>> model = CARTTree().fit(visits, ["left", "bought", "left", "bought"])
    >>> model.get_n_leaves(), model.predict([{"site": "games"}]).tolist()
    (2, ['bought'])
    """

    criterion: str = "gini"

    _accepts: ClassVar = {"criterion": CLASSIFICATION | REGRESSION}

    def _criterion(self) -> str:
        return self.criterion

    def _asks_for_classes(self) -> bool:
        return not REGRESSION.test(self.criterion)


@dataclass(kw_only=True, repr=False, eq=False)
class CARTClassifier(ClassifierMixin, CARTTree):
    """`CARTTree` for classification.

    Parameters
    ----------
    criterion : "gini" or "entropy", default="gini"
        The impurity that splits lower. Entropy is in bits.
    $unpruned
    $growth

    $classifier_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_recsys import CARTClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = CARTClassifier(ccp_alpha=0.1).fit(X, y)
    >>> model.get_n_leaves(), model.score(X, y)
    (3, 0.96)
    """

    _accepts: ClassVar = {"criterion": CLASSIFICATION}


@dataclass(kw_only=True, repr=False, eq=False)
class CARTRegressor(RegressorMixin, CARTTree):
    """`CARTTree` for regression.

    Parameters
    ----------
    criterion : "squared_error", default="squared_error"
        The impurity that splits lower. A leaf predicts its mean.
    $unpruned
    $growth

    $regressor_attributes

    Examples
    --------
    >>> from sklearn_recsys import CARTRegressor
    >>> model = CARTRegressor(max_depth=1).fit([[1], [2], [8], [9]], [1.0, 2.0, 4.0, 5.0])
    >>> model.predict([[0], [7]]).tolist()
    [1.5, 4.5]
    """

    criterion: str = "squared_error"

    _accepts: ClassVar = {"criterion": REGRESSION}
