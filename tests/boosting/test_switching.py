"""The boosters' parameters that come from scikit-learn and LightGBM."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import sklearn_recsys as sr
from sklearn_recsys.datasets import make_clicks

each_booster = pytest.mark.parametrize("Booster", [sr.GBDT, sr.SecondOrderBoosting])


def problem():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    y = X[:, 0] * X[:, 1] * X[:, 2] + X[:, 3] + X[:, 4] * X[:, 0] + rng.normal(size=600) / 3
    return X, y > 0


def branches(model):
    """The user's columns on the way to each leaf."""
    owners = [*range(model.n_features_in_), *(s[0] for s in model._model.encoding.sources)]
    for tree in model._model.trees():
        above = {0: frozenset()}
        for index, node in enumerate(tree.nodes):
            if node["left"]:
                columns = above[index] | {owners[node["column"]]}
                above[node["left"]] = above[node["left"] + 1] = columns
            else:
                yield above[index]


@each_booster
@pytest.mark.parametrize("kind", ["dense", "sparse", "missing", "categorical", "weighted"])
def test_the_smallest_leaf_has_min_samples_leaf(Booster, kind):
    X, y = problem()
    model = Booster(n_estimators=15, min_samples_leaf=17, learning_rate=0.5)
    weights = np.arange(600) % 4 * 0.75 if kind == "weighted" else None
    if kind == "categorical":
        X = (3 * X).round()
        model.set_params(categorical_features=[0, 3], target_statistics=False)
    X = {"sparse": sp.csr_array(X * (X > 0)), "missing": np.where(X > 1, np.nan, X)}.get(kind, X)
    sizes = np.concatenate([np.bincount(t, weights) for t in model.fit(X, y, weights).apply(X).T])
    assert 17 <= sizes[sizes > 0].min() < 18


@each_booster
def test_a_least_size_takes_weights_as_copies_and_a_fraction_as_a_share(Booster):
    (X, y), copies = problem(), np.arange(600) % 4
    model = Booster(n_estimators=5, min_samples_leaf=45)
    expected = model.fit(X, y, copies).predict_proba(X)
    model.set_params(min_samples_leaf=0.05).fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert_allclose(model.predict_proba(X), expected, rtol=1e-6)
    with pytest.warns(UserWarning, match="limits nothing"):
        model.fit(X, y, copies)


def test_each_split_draws_its_own_features():
    X, y = problem()
    model = sr.GBDT(n_estimators=100, max_depth=3, max_features=1, random_state=0).fit(X, y)
    assert np.bincount([tree.nodes["column"][0] for tree in model._model.trees()]).min() > 10
    assert max(map(len, branches(model))) == 3
    whole = model.predict_proba(X)
    model.set_params(n_estimators=40).fit(X, y).set_params(n_estimators=100, warm_start=True)
    assert_array_equal(model.fit(X, y).predict_proba(X), whole)


@pytest.mark.parametrize(
    ("constraint", "widest"),
    [
        ([[0, 1], {1, 2}], [{0, 1}, {1, 2}, {3, 4}]),
        ("no_interactions", [{j} for j in range(5)]),
        ("pairwise", [{i, j} for i in range(5) for j in range(i)]),
    ],
)
def test_branches_keep_to_interaction_cst(constraint, widest):
    model = sr.SecondOrderBoosting(n_estimators=80, learning_rate=0.5, interaction_cst=constraint)
    found = set(branches(model.fit(*problem())))
    assert {s for s in found if not any(s < t for t in found)} == set(map(frozenset, widest))


def test_interaction_cst_takes_names_and_holds_for_target_encodings():
    log, clicked = make_clicks(1500, as_frame=True, random_state=0)
    model = sr.GBDT(n_estimators=10, interaction_cst=[["site", "price"]]).fit(log, clicked)
    named = {log.columns.get_loc("site"), log.columns.get_loc("price")}
    assert model.statistic_groups_
    assert all(columns <= named or not columns & named for columns in branches(model))


@pytest.mark.parametrize(
    "model",
    [
        sr.CARTTree(max_depth=3, min_samples_leaf=5),
        sr.C45Classifier(max_depth=3),
        sr.GBDT(n_estimators=3, max_depth=3),
        sr.SecondOrderBoosting(n_estimators=3, max_depth=3, min_samples_leaf=5),
    ],
)
def test_adaboost_improves_on_its_estimator(model):
    X, y = problem()
    boosted = AdaBoostClassifier(model, n_estimators=20, random_state=0)
    assert boosted.fit(X, y).score(X, y) > model.fit(X, y).score(X, y) + 0.04


@pytest.mark.parametrize(
    "unused",
    [{"n_iter_no_change": 3}, {"tol": 0.1}, {"validation_fraction": 0.3}, {"quantile": 0.9}],
)
def test_a_parameter_without_effect_is_named(unused):
    with pytest.warns(UserWarning, match=f"{next(iter(unused))}=.* has no effect"):
        sr.GBDT(n_estimators=1, **unused).fit(*problem())


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("init", ["zero", LogisticRegression()])
def test_init_equals_scikit_learns(init, n_classes):
    X = problem()[0].astype(np.float32)
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0] * X[:, 1] + X[:, 2], [0, 1][: n_classes - 1])]
    shared = {"init": init, "n_estimators": 4, "max_depth": 2}
    ours = pickle.loads(pickle.dumps(sr.GBDT(max_bins=None, **shared).fit(X, y)))
    expected = GradientBoostingClassifier(**shared).fit(X, y).predict_proba(X)
    assert_allclose(ours.predict_proba(X), expected, atol=1e-5)
    assert_allclose([*ours.staged_predict_proba(X)][-1], expected, atol=1e-5)


def test_init_counts_on_validation_rows_and_in_a_warm_start():
    X = problem()[0]
    y = np.random.default_rng(1).poisson(np.exp(X[:, 0] + X[:, 1] * X[:, 2] / 3))
    offset = np.log(PoissonRegressor().fit(X[:400], y[:400]).predict(X))
    rows = {"X": X[:400], "y": y[:400], "X_val": X[400:], "y_val": y[400:]}
    twin = sr.SecondOrderBoosting(loss="poisson", n_estimators=6, base_score=1)
    twin.fit(**rows, offset=offset[:400], offset_val=offset[400:])
    model = sr.SecondOrderBoosting(loss="poisson", n_estimators=3, init=PoissonRegressor())
    model.fit(**rows).set_params(n_estimators=6, warm_start=True).fit(**rows)
    assert_allclose(model.validation_loss_, twin.validation_loss_)
    assert_allclose(model.predict(X), twin.predict(X, offset=offset))
    with pytest.raises(ValueError, match="init is an estimator"):
        sr.inspection.explain(model, X)
