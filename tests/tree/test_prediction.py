"""Forests, against a walk of their stored rules."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import sklearn_recsys as sr
from sklearn_recsys._core.rows import Rows
from sklearn_recsys._loss.losses import chances_of
from sklearn_recsys.tree._forest import NODE, Forest, Tree
from sklearn_recsys.tree._predictor import Predictor

from reference import tree as twin


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 6, "max_bins": None, "n_estimators": 40},  # many thresholds a column
        *({"max_leaf_nodes": n_leaves} for n_leaves in (2, 16, 17, 33, 64, 65, 256, 257)),
        {"categorical_features": [2]},
        {"categorical_features": [2, 3], "n_estimators": 20},  # codes on several scales
    ],
    ids=str,
)
def test_prediction_follows_the_stored_rules(parameters, instructions):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(3000, 2)), rng.integers(40, size=3000)])
    X = np.column_stack([X, np.arange(3000) % 300])
    y = np.sin(5 * X).sum(axis=1) + rng.normal(size=3000)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = sr.GBDTRegressor(**{"n_estimators": 5, "target_statistics": False} | parameters).fit(
        X, y
    )
    trees, rows = model._model.trees(), X[:290].copy()
    thresholds = trees[0].nodes["threshold"][trees[0].nodes["column"] == 0][:20]
    rows[: len(thresholds), 0], rows[-3:, 1] = thresholds, [np.inf, -np.inf, 0]
    expected = np.array([[twin.walk(tree, row) for tree in trees] for row in rows])
    assert_array_equal(model.apply(rows), expected)
    assert_array_equal(model.apply(rows[:3]), expected[:3])
    values = (tree.nodes["value"][at] for tree, at in zip(trees, expected.T, strict=True))
    assert_array_equal(model.predict(rows), sum(values, model._model.baseline))


@pytest.mark.parametrize("n_codes", [127, 128, 600, 2100])
def test_a_split_may_list_any_number_of_categories(n_codes, instructions):
    rng = np.random.default_rng(0)
    nodes = np.zeros(5, NODE)
    nodes["left"], nodes["missing_left"] = [1, 0, 3, 0, 0], [1, 0, 0, 0, 0]
    nodes["n_categories"][[0, 2]], nodes["first_category"][2] = n_codes // 2, n_codes // 2
    listed = [np.sort(rng.permutation(n_codes)[: n_codes // 2]) for _ in range(2)]
    tree = Tree(nodes, np.concatenate(listed).astype(np.int32))
    X = np.append(np.arange(-2.0, n_codes + 2), np.nan)[:, None]
    found = np.empty((len(X), 1), np.int32)
    Predictor(Forest.of([tree])).find_leaves(Rows(X), 0, found, 1)
    first, second = (np.isin(X, codes) for codes in listed)
    assert_array_equal(found, np.where(first, np.where(second, 3, 4), 1))


@pytest.mark.parametrize("n_values", [2, 3, 16, 17, 32, 33, 64, 65, 128, 129, 255, 256])
def test_every_threshold_of_a_column_is_found(n_values, instructions):
    X = np.arange(n_values, dtype=float)[:, None]
    model = sr.GBDTRegressor(n_estimators=1, learning_rate=1, max_leaf_nodes=None, max_bins=None)
    rows = np.tile(np.vstack([X, X + 0.5, X - 0.49]), (4, 1))
    assert_allclose(model.fit(X, X[:, 0]).predict(rows), np.ceil(rows[:, 0] - 0.5), atol=1e-9)


def test_any_storage_gives_the_same_scores(instructions):
    rng = np.random.default_rng(0)
    dtypes = ["f8", "f4", "f2", "i1", "i2", "i4", "i8", "u1", "u8", "?"]
    X = pd.DataFrame({name: rng.integers(-100, 100, 600).astype(name) for name in dtypes})
    numbers = X.to_numpy(float)
    y = np.sin(numbers).sum(axis=1) // 2 % 3
    model = sr.GBDT(n_estimators=4).fit(X, y)
    assert model.feature_importances_[:-2].all()
    scores = model.decision_function(X[::-1])[::-1]
    del model.feature_names_in_
    for other in numbers, np.asfortranarray(numbers), sp.csr_array(numbers):
        assert_array_equal(model.decision_function(other), scores)
    assert_array_equal(model.decision_function(numbers[:5]), scores[:5])


def test_probabilities_keep_their_digits_in_both_tails():
    scores = np.append(np.linspace(-699, 699, 1001), [0, 1e-20, 800, -np.inf, np.nan])
    assert_allclose(chances_of(scores), expit(np.outer(scores, [-1, 1])), rtol=2e-15)
