"""The graphs of the boosters, of their leaves, and of the single trees."""

import numpy as np

from ..boosting import LeafEncoder
from ..boosting._model import BoostedModel
from ..decision_tree._estimator import TreeModel
from ..decision_tree._structure import OTHERS, SET, THRESHOLD, SingleTree
from ..tree import _forest
from ._bits import as_float32, mix, rounded_bits
from ._ensemble import Split, Tree, sum_of_leaves
from ._features import Features
from ._graph import Tensor
from ._rows import Rows, SparseRows, at_least_one

_QUESTION = ["column", "threshold", "first_category", "n_categories"]


def booster_scores(model: BoostedModel, rows: Rows) -> Tensor:
    trees = [_of_booster(tree) for tree in model.trees()]
    X, columns = Features(rows, model.schema).matrix(_used(trees), model.encoding.tables)
    return sum_of_leaves(trees, X, columns, len(model.baseline)) + model.baseline


def tree_values(model: TreeModel, rows: Rows) -> Tensor:
    """The class probabilities, or the mean, of each row's leaf."""
    model.require_one_target("exported to ONNX")
    is_leaf = model.tree.nodes["n_children"] == 0
    trees = [Tree(_splits_of_single(model.tree), np.cumsum(is_leaf) - 1)]
    X, columns = Features(rows, model.schema).matrix(_used(trees))
    leaves = sum_of_leaves(trees, X, columns, 1).cast(np.int64).reshape([-1])
    return leaves.rows_of(model.tree.values[is_leaf])


def leaf_rows(encoder: LeafEncoder, rows: Rows) -> SparseRows:
    """Every booster finds its leaves, and those of the row's own fold get the value 1."""
    leaves = encoder._model
    features, indices = Features(rows, leaves.models[0].schema), []
    for model, numbers in zip(leaves.models, leaves.columns, strict=True):
        by_tree = zip(model.trees(), np.split(numbers, model.forest.roots[1:-1]), strict=True)
        trees = [_of_booster(tree)._replace(values=own) for tree, own in by_tree]
        X, columns = features.matrix(_used(trees), model.encoding.tables)
        indices.append(sum_of_leaves(trees, X, columns, len(trees)).cast(np.int64))
    found = rows.graph.side_by_side(indices)
    if (n_folds := len(indices)) == 1:
        return SparseRows(found, found.filled_with(1.0), leaves.n_columns)
    folds = _row_keys(rows, features).apply("Mod", np.uint64(n_folds)).cast(np.int64)
    owners = np.repeat(np.arange(n_folds), [model.forest.n_trees for model in leaves.models])
    return SparseRows(found, folds.equals(owners).cast(np.float64), leaves.n_columns)


def _row_keys(rows: Rows, features: Features) -> Tensor:
    """As `row_keys_of`, of shape (n_samples, 1)."""
    if isinstance(rows, SparseRows):
        values, seeds = rows.values, mix(rows.indices.cast(np.uint64))
    else:
        values, order = features.matrix(np.arange(rows.width))
        seeds = mix(np.array(order, np.uint64))
    terms = mix(rounded_bits(values) ^ seeds) * (~as_float32(values).equals(0.0)).cast(np.uint64)
    ones = rows.graph.add("Expand", np.uint64(1), values.length(1))  # ReduceSum takes no uint64
    return mix(terms @ ones.with_axes(1))


def _used(trees: list[Tree]) -> np.ndarray:
    return at_least_one(np.unique([s.column for tree in trees for s in tree.splits.values()]))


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
