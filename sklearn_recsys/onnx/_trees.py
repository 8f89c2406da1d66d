"""The graphs of the boosters and the single trees."""

import numpy as np

from ..boosting._encoding.tables import TargetEncoding
from ..boosting._model import BoostedModel
from ..decision_tree._estimator import TreeModel
from ..decision_tree._structure import OTHERS, SET, THRESHOLD, SingleTree
from ..tree import _forest
from ..tree._schema import Schema
from ._ensemble import Split, Tree, sum_of_leaves
from ._features import Features
from ._graph import Tensor
from ._rows import DenseRows, Rows, at_least_one

_QUESTION = ["column", "threshold", "first_category", "n_categories"]


def booster_scores(model: BoostedModel, rows: Rows) -> Tensor:
    trees = [_of_booster(tree) for tree in model.trees()]
    X, columns = _used_features(trees, rows, model.schema, model.encoding)
    return sum_of_leaves(trees, X, columns, len(model.baseline)) + model.baseline


def tree_values(model: TreeModel, rows: Rows) -> Tensor:
    """The class probabilities, or the mean, of each row's leaf."""
    model.require_one_target("exported to ONNX")
    is_leaf = model.tree.nodes["n_children"] == 0
    trees = [Tree(_splits_of_single(model.tree), np.cumsum(is_leaf) - 1)]
    X, columns = _used_features(trees, rows, model.schema, TargetEncoding())
    leaves = sum_of_leaves(trees, X, columns, 1).cast(np.int64).reshape([-1])
    return leaves.rows_of(model.tree.values[is_leaf])


def _used_features(
    trees: list[Tree], rows: Rows, schema: Schema, encoding: TargetEncoding
) -> tuple[Tensor, list[int]]:
    used = at_least_one(np.unique([s.column for tree in trees for s in tree.splits.values()]))
    if isinstance(rows, DenseRows):
        return Features(rows, schema, encoding).matrix(used)
    return rows.matrix(used), used.tolist()


def _by_set(column: int, codes: np.ndarray, first_child: int, missing_branch: int) -> Split:
    """The listed codes do not go where missing values go."""
    others, child = first_child + missing_branch, first_child + 1 - missing_branch
    return Split.by_code(column, ((code, child) for code in codes.tolist()), others, others)


def _of_booster(tree: _forest.Tree) -> Tree:
    splits, nodes = {}, tree.nodes[[*_QUESTION, "left", "missing_left"]].tolist()
    for at, (column, threshold, start, size, left, missing_left) in enumerate(nodes):
        if left and size:
            codes = tree.categories[start : start + size]
            splits[at] = _by_set(column, codes, left, 1 - missing_left)
        elif left:
            splits[at] = Split(column, [threshold], [left, left + 1], missing_left)
    return Tree(splits, tree.nodes["value"])


def _splits_of_single(tree: SingleTree) -> dict[int, Split]:
    splits = {}
    nodes = tree.nodes[[*_QUESTION, "kind", "first_child", "n_children", "missing_branch"]].tolist()
    for at in np.flatnonzero(tree.nodes["n_children"]).tolist():
        column, threshold, start, size, kind, first, n_children, missing = nodes[at]
        if kind == THRESHOLD:
            splits[at] = Split(column, [threshold], [first, first + 1], 1 - missing)
        elif kind == SET:
            splits[at] = _by_set(column, tree.categories[start : start + size], first, missing)
        else:
            codes = tree.nodes["code"][first : first + n_children].tolist()
            listed = [(code, i) for i, code in enumerate(codes, first) if 0 <= code < OTHERS]
            splits[at] = Split.by_code(column, listed, first + missing, first + n_children - 1)
    return splits
