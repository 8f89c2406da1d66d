"""Reads one tree of any estimator into the form that the exports share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import parameters as accepts
from .._data.values import Category
from ..boosting._encoding.tables import EncodingTable
from ..boosting._model import BoostedModel
from ..decision_tree._estimator import DecisionTree
from ..decision_tree._structure import NODE, SET, THRESHOLD, SingleTree
from ..tree._estimator import TreeEstimator
from ..tree._forest import Forest
from ..tree._schema import MISSING
from ._names import column_name, listed, set_of, shown


class Derived(NamedTuple):
    """A column of a target encoding, whose splits are told as rules about the user's own values."""

    table: EncodingTable
    position: int
    measure: str

    def rules(
        self,
        threshold: float,
        names: dict[int, str],
        categories: Mapping[int, Sequence[Category]],
        max_categories: int | None,
    ) -> Iterator[str]:
        """What the table lacks is encoded as 0, so only the other side can be listed."""
        columns, encoded, quantized = self.table[:3]
        unlisted_side = int(threshold < 0)
        chosen = np.flatnonzero((quantized[:, self.position] > threshold) != unlisted_side)
        is_categorical = [j in categories for j in columns]
        is_missing = np.where(is_categorical, encoded[chosen] == MISSING, np.isnan(encoded[chosen]))
        lists_missing = is_missing.all(axis=1)
        # A shortened list still tells where missing values go, and then the commonest values.
        first = chosen[np.lexsort((-quantized[chosen, 0], ~lists_missing))[:max_categories]]
        values = [_values(encoded[first, i], categories.get(j)) for i, j in enumerate(columns)]
        subject, or_missing = ", ".join(shown(names[j]) for j in columns), ""
        if len(columns) > 1:
            subject, members = f"({subject})", set_of(list(zip(*values, strict=True)), len(chosen))
        else:
            members = set_of(values[0], len(chosen))
            or_missing = "" if lists_missing.any() else " or missing"
        for side, size in enumerate(("low", "high")):
            test = f"not in {members}{or_missing}" if side == unlisted_side else f"in {members}"
            yield f"{subject} {test} [{size} {self.measure}]"


def _values(encoded: np.ndarray, categories: Sequence[Category] | None) -> list[Any]:
    """None is a missing value. Training never meets an unseen one, so no table holds that."""
    if categories is not None:
        return [None if code == MISSING else categories[int(code)] for code in encoded.tolist()]
    return [None if x != x else int(x) if x.is_integer() else x for x in encoded.tolist()]


def derived_columns(model: BoostedModel) -> Iterator[Derived]:
    mean = "share of one class" if model.objective.n_classes > 2 else "mean target"
    for table in model.encoding.tables:
        for position in range(table.quantized.shape[1]):
            yield Derived(table, position, mean if position else "count")


class NamedTree(NamedTuple):
    """Nodes are numbered as in the estimator's `apply`."""

    tree: SingleTree
    names: dict[int, str]  # of the columns that it splits on
    categories: Mapping[int, Sequence[Category]]
    derived: dict[int, Derived]  # the target encodings that it splits on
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
        feature_names = listed(feature_names, estimator.n_features_in_, "feature_names")
    model = estimator._model
    is_single = isinstance(estimator, DecisionTree)
    accepts.integer(0, 0 if is_single else model.forest.n_trees - 1).check("tree_index", index)
    classes = getattr(estimator, "classes_", ())
    if class_names is not None:
        classes = listed(class_names, len(classes), "class_names")
    if not is_single:
        return _read_boosted(model, index, estimator.n_features_in_, feature_names)
    names = _column_names(model.tree.nodes["column"].tolist(), feature_names)
    classes = [str(name) for name in classes]
    return NamedTree(model.tree, names, model.schema.categories, {}, classes, model.spreads, False)


def _column_names(columns: Iterable[int], names: Sequence[Any] | None) -> dict[int, str]:
    return {j: column_name(names, j) for j in set(columns)}


def end_to_end(forest: Forest) -> SingleTree:
    """A booster's trees in the form of a single one, with `first_child` counted from the start."""
    source = forest.nodes
    nodes = np.zeros(len(source), NODE)
    for name in ("column", "threshold", "weight", "first_category", "n_categories"):
        nodes[name] = source[name]
    nodes["first_child"] = source["left"] + np.repeat(forest.roots[:-1], np.diff(forest.roots))
    nodes["n_children"] = 2 * (source["left"] > 0)
    nodes["kind"] = np.where(source["n_categories"], SET, THRESHOLD)
    nodes["missing_branch"] = 1 - source["missing_left"]
    return SingleTree(nodes, source["value"][:, None], forest.categories)


def _read_boosted(
    model: BoostedModel, index: int, n_columns: int, feature_names: Sequence[Any] | None
) -> NamedTree:
    tree = end_to_end(Forest.of([model.forest.tree(index)]))
    every = enumerate(derived_columns(model), n_columns)
    columns = set(tree.nodes["column"].tolist())
    derived = {j: column for j, column in every if j in columns}
    sources = [j for column in derived.values() for j in column.table.columns]
    names = _column_names([*(columns - derived.keys()), *sources], feature_names)
    return NamedTree(tree, names, model.schema.categories, derived, [], False, True)
