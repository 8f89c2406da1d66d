"""Classification and regression trees."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Bunch, Tags

from .._core import parameters as accepts
from .._data.dataset import Dataset
from ..tree._estimator import MONOTONIC_CST
from ..tree._rules import MAX_FEATURES, count_drawn
from ..tree._sizes import Sizes
from ._arrays import scikit_learn_arrays
from ._docs import CART_PARAGRAPHS
from ._estimator import DecisionTree
from ._induction import Rules

CLASSIFICATION = accepts.one_of("gini", "entropy", "log_loss")
REGRESSION = accepts.one_of("squared_error", "poisson", "absolute_error")


@dataclass(kw_only=True, repr=False, eq=False)
class CARTTree(DecisionTree):
    """A binary decision tree, for the task that `criterion` names.

    A split is a threshold on a number or a set of categories, and learns where missing values go.

    Parameters
    ----------
    criterion : str, default="gini"
        "gini", "entropy" and "log_loss" classify. "squared_error", "poisson" and
        "absolute_error" regress.
    $unpruned
    $growth
    $cart_parameters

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
    max_features: float | str | None = None
    monotonic_cst: Any = None

    _paragraphs = CART_PARAGRAPHS
    _accepts: ClassVar = {
        "criterion": CLASSIFICATION | REGRESSION,
        "max_features": MAX_FEATURES,
        "monotonic_cst": MONOTONIC_CST,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = not self._classifies()
        tags.target_tags.positive_only = self.criterion == "poisson"
        return tags

    def _criterion(self) -> str:
        return "entropy" if self.criterion == "log_loss" else self.criterion

    def _check_data(self, given: Dataset) -> Dataset:
        check = super()._check_data
        if self._classifies():
            return check(given)
        if (y := np.asarray(given.y)).ndim == 2 and y.shape[1] > 1:
            targets = [check(given.replace(y=column)) for column in y.T]
            data = targets[0].replace(y=np.column_stack([target.y for target in targets]))
        else:
            data = check(given)
        if self.criterion == "poisson" and data.y.min() < 0:
            raise ValueError('criterion="poisson" needs y of 0 or more. Use "squared_error".')
        return data

    def _rules(self, sizes: Sizes, data: Dataset) -> Rules:
        if self.criterion == "poisson" and not data.y[data.has_weight()].any(axis=0).all():
            raise ValueError('criterion="poisson" needs some positive y. Use "squared_error".')
        n_outputs = self._new_objective().n_outputs if data.y.ndim == 1 else data.y.shape[1]
        directions = self._directions_in(self._model.schema, n_outputs)
        if directions and self.pruning == "pessimistic" and self.subtree_raising:
            raise ValueError(
                "Raising a subtree may break monotonic_cst. Set subtree_raising=False."
            )
        seed = 0 if self.max_features is None else self._draw_seed()
        n_drawn = count_drawn(self.max_features, self.n_features_in_)
        return (
            super()._rules(sizes, data)._replace(directions=directions, n_drawn=n_drawn, seed=seed)
        )

    def _asks_for_classes(self) -> bool:
        return not REGRESSION.test(self.criterion)

    @property
    def tree_(self) -> Bunch:
        """The nodes, in scikit-learn's arrays."""
        model = self._fitted_model
        if model.arrays is None:
            model.arrays = scikit_learn_arrays(
                model.tree, model.schema, self.n_features_in_, model.objective.n_classes
            )
        return model.arrays

    @property
    def n_outputs_(self) -> int:
        """The number of targets."""
        return int(self._fitted_model.n_targets)


@dataclass(kw_only=True, repr=False, eq=False)
class CARTClassifier(ClassifierMixin, CARTTree):
    """`CARTTree` for classification.

    Parameters
    ----------
    criterion : "gini", "entropy" or "log_loss", default="gini"
        The impurity that splits lower. Entropy is in bits, and "log_loss" is another name for it.
    $unpruned
    $growth
    $cart_parameters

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
    criterion : "squared_error", "poisson" or "absolute_error", default="squared_error"
        The impurity that splits lower. A leaf predicts its mean or, for the absolute error, its
        median. y may have several columns.
    $unpruned
    $growth
    $cart_parameters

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
