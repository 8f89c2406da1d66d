"""The limits on growth, and pruning by held-out rows, for every single tree."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import sklearn_recsys as sr

from support import output

WHOLE_ROWS = [sr.CARTClassifier(), sr.CARTRegressor(), sr.ID3Classifier()]
every_tree = pytest.mark.parametrize(
    "model", [*WHOLE_ROWS, sr.C45Classifier(pruning=None)], ids=repr
)


def table(seed, n_rows=600):
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, n_rows))
    y = (a + np.sign(b) + noise / 2 > 0).astype(int)
    X = pd.DataFrame({"a": a, "b": np.floor(2 * b), "c": np.round(c)})
    X = X.mask(rng.random(X.shape) < 0.05)
    return X.astype({"b": "category", "c": "category"}), y


def node_losses(model, X, y, weights):
    """What each node would lose as a leaf."""
    shares, values = model.decision_path(X).toarray().T, model._model.tree.values
    wrong = values.argmax(axis=1)[:, None] != y if is_classifier(model) else (values - y) ** 2
    return (shares * wrong) @ weights


def children(model, node):
    split = model._model.tree.nodes[node]
    return range(split["first_child"], split["first_child"] + split["n_children"])


@every_tree
@pytest.mark.parametrize("limit", [2, 3, 9, 20])
def test_limits_hold(model, limit):
    X, y = table(0)

    def fitted(**limits):
        return clone(model).set_params(**limits).fit(X, y)

    assert fitted(max_depth=limit).get_depth() <= limit
    assert 2 <= fitted(max_leaf_nodes=limit).get_n_leaves() <= limit
    nodes = fitted(min_samples_split=5 * limit)._model.tree.nodes
    assert nodes["weight"][nodes["n_children"] > 0].min() >= 5 * limit
    tree = fitted(min_samples_leaf=limit)._model.tree
    is_heavy = tree.nodes["weight"] >= limit - 1e-6
    n_heavy = np.bincount(tree.parents()[1:], is_heavy[1:])
    assert n_heavy[np.unique(tree.parents())].min() >= 2
    assert 1 < fitted(min_impurity_decrease=0.01).get_n_leaves() < fitted().get_n_leaves()


@every_tree
def test_reduced_error_gives_the_smallest_of_the_best_subtrees(model):
    (X, y), (X_val, y_val), weights = table(0), table(1), np.arange(600) % 3
    whole = clone(model).fit(X, y)
    losses = node_losses(whole, X_val, y_val, weights)

    def best(node):
        loss, n_leaves = np.sum([(0, 0), *map(best, children(whole, node))], axis=0)
        return (loss, n_leaves) if n_leaves and loss < losses[node] - 1e-7 else (losses[node], 1)

    pruned = clone(model).set_params(pruning="reduced_error")
    pruned.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    is_leaf = pruned._model.tree.nodes["n_children"] == 0
    loss = node_losses(pruned, X_val, y_val, weights)[is_leaf].sum()
    assert (loss, pruned.get_n_leaves()) == pytest.approx(best(0))
    assert 1 < pruned.get_n_leaves() < whole.get_n_leaves()


@every_tree
def test_early_stopping_keeps_the_splits_that_help_at_once(model):
    (X, y), (X_val, y_val) = table(0), table(1)
    whole = clone(model).fit(X, y)
    losses = node_losses(whole, X_val, y_val, np.ones(600))

    def n_leaves(node):
        below = children(whole, node)
        helps = below and losses[below].sum() < losses[node] - 1e-7
        return sum(map(n_leaves, below)) if helps else 1

    stopped = clone(model).set_params(early_stopping=True).fit(X, y, X_val=X_val, y_val=y_val)
    assert 1 < stopped.get_n_leaves() == n_leaves(0)


@pytest.mark.parametrize("model", WHOLE_ROWS, ids=repr)  # C4.5 does not overfit this table
@pytest.mark.parametrize(
    "pruning", [{"early_stopping": True}, {"pruning": "reduced_error"}, {"ccp_alpha": 0.01}]
)
def test_pruning_helps_on_new_rows(model, pruning):
    (X, y), (X_new, y_new) = table(0, 2000), table(1, 4000)

    def squared_error(tree):
        return np.mean((output(tree.fit(X, y), X_new).reshape(4000, -1)[:, -1] - y_new) ** 2)

    pruned = clone(model).set_params(random_state=0, **pruning)
    assert squared_error(pruned) < squared_error(clone(model))
    assert_array_equal(clone(pruned).fit(X, y).apply(X), pruned.apply(X))
    held_out = 0 if pruned.ccp_alpha else 500
    assert pruned._model.tree.nodes["weight"][0] == 2000 - held_out


@pytest.mark.parametrize("model", [sr.CARTClassifier(), sr.ID3Classifier()], ids=repr)
@pytest.mark.parametrize("seed", range(5))
def test_after_raising_each_node_describes_the_rows_that_reach_it(model, seed):
    X, y = table(seed)
    model = clone(model).set_params(pruning="pessimistic").fit(X, y)
    counts, tree = model.decision_path(X).T @ np.eye(2)[y], model._model.tree
    assert_allclose(tree.values * tree.nodes["weight"][:, None], counts)
    assert model.get_n_leaves() > clone(model).set_params(confidence=1e-4).fit(X, y).get_n_leaves()


@every_tree
def test_validation_rows_are_used_or_refused(model):
    X, y = table(0, 50)
    with pytest.raises(ValueError, match="X_val would go unused"):
        clone(model).fit(X, y, X_val=X, y_val=y)
    with pytest.raises(ValueError, match="In X_val or y_val"):
        clone(model).set_params(early_stopping=True).fit(X, y, X_val=X[["a"]], y_val=y)
