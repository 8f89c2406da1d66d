"""CART against scikit-learn, and against a search of every split."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import sklearn_recsys as sr

from reference.single_tree import risk
from reference.tree import candidates
from support import SKLEARN, output, snapshot

CRITERIA = ["gini", "entropy", "squared_error"]


def tie_free(criterion, seed=0, n_rows=500, missing=0.0):
    """Random weights keep gains apart.

    For scikit-learn, the values are exact in float32, and the weights add up without rounding.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5)).astype(np.float32).astype(float)
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    y = y if criterion == "squared_error" else np.digitize(y, [-1, 0, 1][: 1 + seed % 3])
    return X, y, rng.integers(2**12, 2**17, n_rows) / 2**16


def peer(criterion, **parameters):
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    return kind(criterion=criterion, random_state=0, **parameters)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(
    ("seed", "limits"),
    list(
        enumerate(
            [
                {},
                {"max_depth": 4},
                {"max_leaf_nodes": 17},
                {"min_impurity_decrease": 0.006},
                {"ccp_alpha": 0.006},
                {"min_weight_fraction_leaf": 0.03},
            ]
        )
    ),
)
def test_equals_scikit_learn(criterion, missing, seed, limits):
    if missing and SKLEARN < (1, 8):
        pytest.skip("before 1.8, scikit-learn's own trees split differently on missing values")
    X, y, weights = tie_free(criterion, seed, missing=missing)
    ours = sr.CARTTree(criterion=criterion, **limits).fit(X, y, weights)
    theirs = peer(criterion, **limits).fit(X, y, weights)
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-12)
    assert_array_equal(ours.decision_path(X).sum(axis=1), theirs.decision_path(X).sum(axis=1))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("limits", [{"min_samples_leaf": 30}, {"min_samples_split": 120}])
def test_new_rows_and_importances_equal_scikit_learn(criterion, limits):
    (X, y, _), new = tie_free(criterion, 2), tie_free(criterion, 9)[0]
    ours = sr.CARTTree(criterion=criterion, **limits).fit(X, y)
    theirs = peer(criterion, **limits).fit(X, y)
    assert_allclose(output(ours, new), output(theirs, new))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_pruning_path_equals_scikit_learn(criterion):
    data = tie_free(criterion, 1, 200)
    model = sr.CARTTree(criterion=criterion, ccp_alpha=0.5)
    ours = model.cost_complexity_pruning_path(*data)
    theirs = peer(criterion).cost_complexity_pruning_path(*data)
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    assert_allclose(ours.impurities, theirs.impurities, atol=1e-12)
    sizes = [model.set_params(ccp_alpha=a).fit(*data).get_n_leaves() for a in ours.ccp_alphas]
    assert (np.diff(sizes) < 0).all()
    assert sizes[-1] == 1


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(12))
def test_a_stump_is_the_best_of_all_splits(criterion, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(7, size=(rng.choice([15, 120]), 3)).astype(float)
    X[rng.random(X.shape) < 0.15] = np.nan
    y, weights = rng.integers(2 + seed % 3, size=len(X)), rng.uniform(0.1, 2, len(X))

    def total(left):
        return sum(risk(y[side], weights[side], criterion) for side in (left, ~left) if side.any())

    model = sr.CARTTree(criterion=criterion, max_depth=1, categorical_features=[1, 2])
    best = min(total(left) for j in range(3) for left in candidates(X[:, j], j > 0))
    assert total(model.fit(X, y, weights).apply(X) == 1) == pytest.approx(best)


def test_many_categories_and_classes_take_a_leaf_per_class():
    codes = np.arange(900) % 300
    X, y = pd.DataFrame({"item": codes.astype(str)}), np.random.default_rng(0).integers(5, size=300)
    model = sr.CARTClassifier().fit(X, y[codes])
    assert (model.get_n_leaves(), model.score(X, y[codes])) == (5, 1)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_bins_limit_the_thresholds_and_enough_of_them_change_nothing(criterion):
    X, y, _ = tie_free(criterion)
    nodes = sr.CARTTree(criterion=criterion, max_bins=4).fit(X, y)._model.tree.nodes
    assert len(set(nodes[nodes["n_children"] > 0][["column", "threshold"]].tolist())) == 5 * 3
    exact, binned = (sr.CARTTree(criterion=criterion, max_bins=n).fit(X, y) for n in (None, 500))
    assert_array_equal(exact.apply(X), binned.apply(X))


def test_the_scale_and_offset_of_targets_and_weights_change_no_split():
    X, y, weights = tie_free("squared_error")
    y = np.round(y * 1024)
    expected = sr.CARTRegressor().fit(X, y, weights).apply(X)
    for targets, factor in [(y + 2.0**44, 1), (y * 1e-100, 1e-200), (y * 1e90, 1e90)]:
        assert_array_equal(sr.CARTRegressor().fit(X, targets, weights * factor).apply(X), expected)


@pytest.mark.parametrize("cls", [sr.CARTClassifier, sr.ID3Classifier])
def test_a_split_without_gain_opens_the_way_to_xor(cls):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert cls().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "model", [sr.CARTRegressor(), sr.ID3Classifier(), sr.C45Classifier()], ids=repr
)
def test_a_tree_thousands_of_levels_deep(model):
    """Each column picks out three rows, and the rest have none."""
    rows = np.arange(6000)
    X = sp.csr_array((np.ones(6000), (rows, rows // 3)), shape=(14_000, 2000))
    y = np.arange(14_000) < 6000
    model.fit(X, y, np.full(14_000, 10))  # C4.5 wants a weight of 25 on each side
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.get_depth() == 2000
    assert_array_equal(loaded.predict(X[5900:6100]), y[5900:6100])
    assert loaded.decision_path(X[[-1]]).nnz == 2001
    assert len(sr.inspection.export_text(loaded).splitlines()) >= 4000


def test_the_task_follows_the_criterion():
    assert is_classifier(sr.CARTTree())
    assert not hasattr(sr.CARTTree(), "decision_function")
    assert not hasattr(sr.CARTTree(criterion="squared_error"), "predict_proba")
    for model in (sr.CARTTree(), sr.C45Classifier()):
        with pytest.raises(ValueError, match=r'CARTTree\(criterion="squared_error"\)'):
            model.fit([[0], [1]], [0.5, 1.5])
    with pytest.raises(ValueError, match="For regression, use ccp_alpha"):
        sr.CARTRegressor(pruning="pessimistic").fit([[0], [1]], [0.5, 1.5])


@pytest.mark.parametrize("cls", [sr.CARTClassifier, sr.C45Classifier])
def test_a_damaged_node_is_refused_or_harmless(cls):
    X, y = sr.datasets.make_clicks(300, as_frame=True, random_state=0)
    model, rng, n_refused = cls(pruning=None).fit(X, y), np.random.default_rng(0), 0
    for name in ["kind", "column", "missing_branch", "n_categories", "n_children", "code"] * 15:
        state, loaded = snapshot(model), cls()
        state["model"][name][rng.integers(9)] = rng.integers(-2, 12)
        try:
            loaded.__setstate__(state)
        except ValueError:
            n_refused += 1
        else:
            assert (loaded.apply(X) < len(state["model"]["code"])).all()
    assert n_refused > 30
