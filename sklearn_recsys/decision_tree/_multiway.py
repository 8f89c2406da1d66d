"""Quinlan's trees, which give each category a branch."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin

from .._core import parameters as accepts
from .._data.dataset import Dataset
from .._data.table import Table
from .._data.values import category_of
from ..tree._schema import Schema
from ._estimator import DecisionTree


class MultiwayTree(ClassifierMixin, DecisionTree):
    _is_multiway: ClassVar = True

    def _restated(self, schema: Schema, table: Any, data: Dataset) -> Schema:
        """A value gets a branch if a row with weight holds it, or its column's dtype lists it."""
        categories, is_raw = {}, isinstance(table, Table)
        for j, values in schema.categories.items():
            codes = data.X.columns[j]
            codes = codes if data.weights is None else codes[data.weights > 0]
            present = [values[code] for code in np.flatnonzero(np.bincount(codes + 1)[1:]).tolist()]
            listed = map(category_of, table.columns[j].listed_categories if is_raw else ())
            categories[j] = [v for v in dict.fromkeys([*present, *listed]) if v is not None]
        return Schema(categories, schema.times)


@dataclass(kw_only=True, repr=False, eq=False)
class ID3Classifier(MultiwayTree):
    """A decision tree that splits by information gain, with a branch for each category.

    Numeric columns are cut in two. Among categories, a missing value is one more value.

    Parameters
    ----------
    $unpruned
    $growth

    $classifier_attributes

    References
    ----------
    Quinlan (1986), "Induction of decision trees".

    Examples
    --------
    >>> from sklearn_recsys import ID3Classifier
    >>> days = [{"outlook": "sunny"}, {"outlook": "overcast"}, {"outlook": "rainy"}]
    >>> model = ID3Classifier().fit(days, ["no", "yes", "no"])
    >>> model.get_n_leaves(), model.predict([{"outlook": "overcast"}]).tolist()
    (3, ['yes'])
    """


@dataclass(kw_only=True, repr=False, eq=False)
class C45Classifier(MultiwayTree):
    """C4.5, release 8: gain ratio, a branch for each category, and pessimistic pruning.

    A row with a missing value goes down every branch, by the branches' shares of the weight. The
    defaults give the tree of Weka's J48.

    Parameters
    ----------
    min_samples_leaf : float, default=2
        The weight that at least two branches of a split must reach, in rows with a known value.
    pruning : "pessimistic", "reduced_error" or None, default="pessimistic"
        After growing, prune by an estimate of the wrong labels, or by the validation errors.
    $growth

    $classifier_attributes

    References
    ----------
    Quinlan (1993), "C4.5: programs for machine learning".

    Quinlan (1996), "Improved use of continuous attributes in C4.5".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_recsys import C45Classifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = C45Classifier().fit(X, y)
    >>> model.get_n_leaves(), model.score(X, y)
    (5, 0.98)
    """

    min_samples_leaf: float = 2
    pruning: str | None = "pessimistic"

    _is_c45: ClassVar = True
    # Without a least weight, ever smaller fractions of rows would go on being split.
    _accepts: ClassVar = {"min_samples_leaf": accepts.RATE}

    def _encode(self, X: Any) -> Any:
        model, encoded = self._model, super()._encode(X)
        if not hasattr(model, "tree"):  # X_val, in the middle of a fit
            return encoded
        return model.twins.replace_in(encoded)
