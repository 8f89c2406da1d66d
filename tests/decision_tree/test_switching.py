"""CART's parameters and attributes that have scikit-learn's names, against scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import sklearn_recsys as sr
from sklearn_recsys.inspection import explain

from support import output

AMOUNTS = ["squared_error", "poisson", "absolute_error"]


def problem(n_targets=1):
    """Half of X is 0. Random weights keep gains apart."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)).astype(np.float32).astype(float) * (rng.random((300, 4)) < 0.5)
    y = np.exp(X[:, :n_targets] + np.sin(3 * X[:, 3:]) + rng.normal(size=(300, n_targets)) / 2)
    return X, y.squeeze(), rng.integers(2**15, 2**18, 300) / 2**16


def walked(tree, node=0):
    facts = [tree.impurity[node], tree.n_node_samples[node], tree.weighted_n_node_samples[node]]
    facts += [tree.feature[node], tree.threshold[node], *tree.value[node].ravel()]
    children = tree.children_left[node], tree.children_right[node]
    return facts + [fact for child in children if child != -1 for fact in walked(tree, child)]


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("criterion", AMOUNTS)
def test_regression_criteria(criterion, n_targets, storage):
    X, y, weights = problem(n_targets)
    shared = {"criterion": criterion, "max_depth": 3, "min_weight_fraction_leaf": 0.05}
    ours = sr.CARTRegressor(**shared).fit(storage(X), y, weights)
    theirs = DecisionTreeRegressor(**shared).fit(X, y, weights)
    ours = pickle.loads(pickle.dumps(ours))
    # In scikit-learn 1.6, one figure of a weighted tree of absolute errors varies from fit to fit.
    is_rough = criterion == "absolute_error" and sklearn.__version__.startswith("1.6.")
    assert_allclose(walked(ours.tree_), walked(theirs.tree_), rtol=1e-2 if is_rough else 1e-6)
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("criterion", AMOUNTS)
def test_categories_and_validation_rows_with_several_targets(criterion):
    X = pd.DataFrame({"site": list("abcd") * 25})
    y = np.tile([[1, 1], [1, 9], [1, 1], [1, 9]], (25, 1))
    model = sr.CARTRegressor(criterion=criterion, pruning="reduced_error", random_state=0).fit(X, y)
    assert_allclose(model.predict(X), y)
    assert model.tree_.categories in ({0: ["a", "c"]}, {0: ["b", "d"]})
    with pytest.raises(ValueError, match="several targets"):
        explain(model, X)


def test_no_poisson_leaf_predicts_zero():
    X, y, _ = problem()
    assert sr.CARTRegressor(criterion="poisson").fit(X, y // 2).predict(X).min() > 0
    for bad in y - 1, 0 * y:
        with pytest.raises(ValueError, match="poisson"):
            sr.CARTRegressor(criterion="poisson").fit(X, bad)


@pytest.mark.parametrize("criterion", [*AMOUNTS, "gini", "log_loss"])
def test_monotonic_constraints(criterion):
    X, y, weights = problem()
    y, peer = (
        (y, DecisionTreeRegressor) if criterion in AMOUNTS else (y > 1, DecisionTreeClassifier)
    )
    shared = {"criterion": criterion, "monotonic_cst": [1, 0, 0, -1]}
    grid = X[:40].repeat(30, axis=0)
    grid[:, 3] = np.tile(np.linspace(-3, 3, 30), 40)
    deep = output(sr.CARTTree(**shared).fit(X, y, weights), grid).reshape(40, 30, -1)[..., -1]
    assert np.diff(deep).max() == 0 > np.diff(deep).min()
    if criterion != "absolute_error":  # there, scikit-learn bounds by means and not by medians
        shared |= {"max_depth": 3, "min_weight_fraction_leaf": 0.05}
        ours, theirs = (kind(**shared).fit(X, y, weights) for kind in (sr.CARTTree, peer))
        assert_allclose(output(ours, X), output(theirs, X))


def test_max_features_draws_evenly_and_searches_on_until_it_can_split():
    X, y, _ = problem()
    stumps = (sr.CARTRegressor(max_depth=1, max_features=1, random_state=s) for s in range(100))
    assert np.bincount([stump.fit(X, y).tree_.feature[0] for stump in stumps], None, 4).min() > 12
    model = sr.CARTRegressor(max_features=1, random_state=0)
    whole = sr.CARTRegressor().fit(X, y).predict(X)
    assert_allclose(model.fit(X, y).predict(X), whole)
    assert_array_equal(model.apply(X), model.fit(sp.csr_array(X), y).apply(X))


@pytest.mark.parametrize("name", ["min_samples_leaf", "min_samples_split"])
def test_a_fraction_is_a_share_of_rows_or_else_a_weight(name):
    X, y, weights = problem()
    ours, theirs = sr.CARTRegressor(**{name: 0.075}), DecisionTreeRegressor(**{name: 0.075})
    assert_allclose(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X))
    assert_allclose(ours.fit(X, y, np.full(300, 1 / 300)).predict(X), theirs.predict(X))
    with pytest.warns(UserWarning, match=f"{name}=0.075 limits nothing"):
        ours.fit(X, y, weights)
