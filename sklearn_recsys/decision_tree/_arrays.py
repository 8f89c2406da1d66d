"""A binary tree in the arrays of scikit-learn's `tree_`."""

import numpy as np
from sklearn.utils import Bunch

from ..tree._schema import Schema
from ._structure import SET, SingleTree

LEAF, UNDEFINED = -1, -2


def scikit_learn_arrays(tree: SingleTree, schema: Schema, n_features: int, n_classes: int) -> Bunch:
    """They are copies, so that no change to them can reach a kernel."""
    nodes = tree.nodes
    is_split, has_set = nodes["n_children"] > 0, nodes["kind"] == SET
    value = tree.values[:, None, :] if n_classes else tree.values[:, :, None]
    left = nodes["first_child"].astype(np.intp)
    categories = {}
    for node in np.flatnonzero(has_set).tolist():
        codes = tree.categories[nodes["first_category"][node] :][: nodes["n_categories"][node]]
        categories[node] = [schema.categories[nodes["column"][node]][code] for code in codes]
    return Bunch(
        node_count=len(nodes),
        n_leaves=int(np.count_nonzero(~is_split)),
        max_depth=int(nodes["depth"][-1]),
        n_features=n_features,
        n_outputs=value.shape[1],
        n_classes=np.full(value.shape[1], value.shape[2], np.intp),
        max_n_classes=value.shape[2],
        children_left=np.where(is_split, left, LEAF),
        children_right=np.where(is_split, left + 1, LEAF),
        feature=np.where(is_split, nodes["column"], UNDEFINED).astype(np.intp),
        threshold=np.where(has_set, np.nan, np.where(is_split, nodes["threshold"], UNDEFINED)),
        missing_go_to_left=(is_split & (nodes["missing_branch"] == 0)).astype(np.uint8),
        categories=categories,
        value=value.copy(),
        impurity=nodes["impurity"].copy(),
        n_node_samples=nodes["n_rows"].astype(np.intp),
        weighted_n_node_samples=nodes["weight"].copy(),
    )
