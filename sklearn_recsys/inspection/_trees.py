"""Reads one tree of any estimator into the form that the exports share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import parameters as accepts
from ..decision_tree._estimator import DecisionTree
from ..decision_tree._structure import NODE, SET, THRESHOLD, SingleTree
from ..tree._estimator import TreeEstimator
from ..tree._schema import Category


class NamedTree(NamedTuple):
    """Nodes are numbered as in the estimator's `apply`."""

    tree: SingleTree
    names: dict[int, str]  # of the columns that it splits on
    categories: dict[int, list[Category]]
    classes: list[str]  # empty if a node's value is a number
    spreads: bool  # a missing value goes down every branch
    is_boosted: bool  # only leaves have values, and weights are sums of Hessians


def read_tree(
    estimator: Any, index: int, feature_names: Sequence[Any] | None, class_names: Any
) -> NamedTree:
    if not isinstance(estimator, TreeEstimator):
        raise TypeError(
            f"Expected a tree or a booster of sklearn_recsys, but got {type(estimator).__name__}. "
            "For a Pipeline pass pipeline[-1], and for a search its best_estimator_."
        )
    estimator._check_fitted()
    if feature_names is None:
        feature_names = getattr(estimator, "feature_names_in_", None)
    else:
        feature_names = _listed(feature_names, estimator.n_features_in_, "feature_names")
    model = estimator._model
    is_single = isinstance(estimator, DecisionTree)
    accepts.integer(0, 0 if is_single else model.forest.n_trees - 1).check("tree_index", index)
    classes = getattr(estimator, "classes_", ())
    if class_names is not None:
        classes = _listed(class_names, len(classes), "class_names")
    if not is_single:
        return _read_boosted(model, index, feature_names)
    names, classes = _column_names(model.tree, feature_names), [str(name) for name in classes]
    return NamedTree(model.tree, names, model.schema.categories, classes, model.spreads, False)


def _listed(names: Any, size: int, parameter: str) -> list[Any]:
    if np.ndim(names) != 1 or len(names) != size:
        raise ValueError(f"{parameter} must be a list of {size:,} names, in the model's order.")
    return list(names)


def _column_names(tree: SingleTree, names: Sequence[Any] | None) -> dict[int, str]:
    columns = np.unique(tree.nodes["column"]).tolist()
    return {j: f"x{j}" if names is None else str(names[j]) for j in columns}


def _read_boosted(model: Any, index: int, feature_names: Sequence[Any] | None) -> NamedTree:
    """All that the exports know of a booster."""
    source, categories = model.forest.tree(index)
    nodes = np.zeros(len(source), NODE)
    for name in ("column", "threshold", "weight", "first_category", "n_categories"):
        nodes[name] = source[name]
    nodes["first_child"], nodes["n_children"] = source["left"], 2 * (source["left"] > 0)
    nodes["kind"] = np.where(source["n_categories"], SET, THRESHOLD)
    nodes["missing_branch"] = 1 - source["missing_left"]
    tree = SingleTree(nodes, source["value"][:, None], categories)
    names = _column_names(tree, feature_names)
    return NamedTree(tree, names, model.schema.categories, [], False, True)
