"""The boosters against published values, XGBoost, scikit-learn and numerical derivatives."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import load_svmlight_files
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
)
from sklearn.metrics import mean_gamma_deviance

import sklearn_recsys as sr
from sklearn_recsys._data.dataset import Dataset
from sklearn_recsys._loss.objective import Objective
from sklearn_recsys.boosting._bound_loss import BoundLoss


def tie_free(task, n_rows=600):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * n_rows, 4)).astype(np.float32)
    signal = (X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + rng.normal(0, 0.5, 2 * n_rows))[:n_rows]
    y = np.digitize(signal, {2: [0], 3: [-0.5, 0.5]}[task]) if task in (2, 3) else signal
    # Random weights keep different splits from having equal gains.
    return X[:n_rows], y, rng.uniform(0.5, 2, n_rows).astype(np.float32), X[n_rows:]


def test_published_agaricus_values(real_data):
    paths = [real_data / f"agaricus/agaricus.txt.{part}.gz" for part in ("train", "test")]
    X, y, X_test, y_test = load_svmlight_files(paths)
    model = sr.SecondOrderBoosting(n_estimators=2, max_depth=2, learning_rate=1, base_score=0.5)
    stages = list(model.fit(X, y).staged_predict_proba(X_test))
    assert_allclose([metrics.log_loss(y_test, p) for p in stages], [0.226686, 0.137874], atol=1e-6)
    assert_allclose(stages[1][:2, 1], [0.28583017, 0.92392391], atol=1e-6)
    nodes = model._model.trees()[0].nodes
    assert nodes["gain"][0] == pytest.approx(4000.531, abs=1e-3)
    leaves = np.sort(nodes["value"][nodes["left"] == 0])
    assert_allclose(leaves, [-1.9407086, -1.7004405, 1.7121772, 1.8596492], atol=1e-6)


def assert_same_tree(nodes, at, peer):
    node = nodes[at]
    assert ("leaf" in peer) == (node["left"] == 0)
    assert node["weight"] == pytest.approx(peer["cover"], rel=1e-4)
    if "leaf" in peer:
        assert node["value"] == pytest.approx(peer["leaf"], abs=1e-5)
        return
    assert f"f{node['column']}" == peer["split"]
    assert node["threshold"] == pytest.approx(peer["split_condition"], abs=1e-6)
    assert node["gain"] == pytest.approx(peer["gain"], abs=2e-3)
    for side, child in enumerate(peer["children"]):
        assert_same_tree(nodes, node["left"] + side, child)


@pytest.mark.parametrize("task", [2, 3, "squared_error"])
@pytest.mark.parametrize(
    "extra", [{}, {"gamma": 2.0}, {"reg_alpha": 1.5, "reg_lambda": 4.0}], ids=str
)
def test_exact_mode_equals_xgboost_tree_for_tree(task, extra):
    xgboost = pytest.importorskip("xgboost")
    X, y, weights, _ = tie_free(task)
    shared = {"n_estimators": 6, "max_depth": 4, "learning_rate": 0.3, "base_score": 0.5}
    shared |= {"min_child_weight": 4.0} | extra
    is_regression = isinstance(task, str)
    peer = (xgboost.XGBRegressor if is_regression else xgboost.XGBClassifier)(
        tree_method="exact", **shared
    )
    dumps = peer.fit(X, y, sample_weight=weights).get_booster().get_dump("", True, "json")
    model = sr.SecondOrderBoosting(loss=task if is_regression else "log_loss", max_bins=None)
    model.set_params(**shared).fit(X, y, weights)
    for tree, dump in zip(model._model.trees(), dumps, strict=True):
        assert_same_tree(tree.nodes, 0, json.loads(dump))


@pytest.mark.parametrize("task", [2, 3, "squared_error", "huber", "absolute_error", "quantile"])
def test_gbdt_equals_scikit_learn(task):
    X, y, weights, X_new = tie_free(task)
    shared = {"n_estimators": 8, "max_depth": 3, "learning_rate": 0.3}
    least = 30.0
    limits = {"min_weight_fraction_leaf": least / weights.sum(dtype=float), "random_state": 0}
    model = sr.GBDT(max_bins=None, min_samples_leaf=least, **shared)
    if task in (2, 3):
        peer = GradientBoostingClassifier(**shared, **limits).fit(X, y, weights)
        assert_allclose(model.fit(X, y, weights).predict_proba(X_new), peer.predict_proba(X_new))
    else:
        peer = GradientBoostingRegressor(loss=task, alpha=0.9, **shared, **limits)
        model.set_params(loss=task, quantile=0.9).fit(X, y, weights)
        assert_allclose(model.predict(X_new), peer.fit(X, y, weights).predict(X_new))


@pytest.mark.parametrize(
    "objective",
    [
        Objective("log_loss", 2),
        Objective("log_loss", 4),
        Objective("squared_error"),
        Objective("poisson"),
        Objective("huber", huber_delta=0.7),
        Objective("absolute_error"),
        Objective("quantile", quantile=0.8),
    ],
    ids=lambda objective: objective.name,
)
def test_derivatives_are_those_of_the_loss(objective):
    rng = np.random.default_rng(0)
    for _ in range(40):
        scores, pair = rng.normal(0, 2, (objective.n_outputs, 1)), np.empty((1, 2))
        value = float(rng.integers(objective.n_classes or 3))
        targets = BoundLoss(objective, Dataset(None, np.array([value])))
        output = rng.integers(objective.n_outputs)
        step = 1e-4 * (np.arange(objective.n_outputs) == output)[:, None]
        below, above, here = (targets.total(scores + k * step) for k in (-1, 1, 0))
        targets.derivatives(scores, output, True, pair)
        assert pair[0, 0] == pytest.approx((above - below) / 2e-4, rel=1e-6, abs=1e-8)
        curvature = (above - 2 * here + below) / 1e-8
        if curvature > 1e-4:  # where the loss is straight, the Hessian is a stand-in
            assert pair[0, 1] == pytest.approx(curvature, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("cls", [sr.GBDT, sr.SecondOrderBoosting])
@pytest.mark.parametrize(
    ("loss", "metric"),
    [
        ("log_loss", metrics.log_loss),
        ("squared_error", lambda y, p: metrics.mean_squared_error(y, p) / 2),
        ("absolute_error", metrics.mean_absolute_error),
        ("quantile", lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.8)),
        ("poisson", lambda y, p: metrics.mean_poisson_deviance(y, p) / 2),
    ],
)
@pytest.mark.parametrize("max_bins", [30, None])
def test_the_history_is_the_loss_of_the_staged_predictions(cls, loss, metric, max_bins):
    X, y, _, _ = tie_free(3)
    model = cls(loss=loss, quantile=0.8, n_estimators=12, subsample=0.6, random_state=0)
    model.set_params(max_bins=max_bins, n_iter_no_change=99)
    model.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    staged = model.staged_predict_proba if loss == "log_loss" else model.staged_predict
    for rows, history in [
        (slice(400), model.train_loss_),
        (slice(400, 600), model.validation_loss_),
    ]:
        expected = [metric(y[rows], p) for p in staged(X[rows])]
        assert_allclose(history[: model.n_iter_], expected, rtol=1e-10)
    assert model.train_loss_[-1] <= model.train_loss_[0]


@pytest.mark.parametrize("cls", [sr.GBDT, sr.SecondOrderBoosting])
def test_the_gamma_loss_agrees_with_scikit_learn(cls):
    rng = np.random.default_rng(0)
    X = rng.integers(20, size=(2000, 3)).astype(float)
    y = rng.gamma(5, np.exp(X[:, 0] / 40 + (X[:, 1] > 9) / 4) / 5)
    peer = HistGradientBoostingRegressor(
        loss="gamma", max_iter=20, max_leaf_nodes=4, min_samples_leaf=1
    ).fit(X, y)
    options = {"reg_lambda": 0} if cls is sr.SecondOrderBoosting else {}
    model = cls(loss="gamma", n_estimators=20, max_leaf_nodes=4, **options).fit(X, y)
    # GBDT takes each leaf's exact step, where the other two take Newton's.
    assert_allclose(model.predict(X), peer.predict(X), rtol=1e-5 if options else 0.05)
    assert 2 * model.train_loss_[-1] == pytest.approx(mean_gamma_deviance(y, model.predict(X)))
    with pytest.raises(ValueError, match="needs y > 0"):
        model.fit(X, y - y.min())
