"""A fit on the cluster against the same fit in one process."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_recsys import GBDT, SecondOrderBoosting
from sklearn_recsys._data.split import strata_of, stratified_sample
from sklearn_recsys.datasets import make_clicks

pytest.importorskip("distributed")
from sklearn_recsys.dask import fit, predict_proba

pytestmark = pytest.mark.usefixtures("client")

BOUNDS = [0, 0, 701, 702, 702, 1800, 3000]  # two empty partitions, and one of a single row
SHAPE = ("left", "column", "threshold", "missing_left", "n_categories")


def table(n_rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    amounts = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n_rows)
    X[:, 3], X[:, 4] = X[:, 2].round(), 7
    X[rng.random(n_rows) < 0.1, 2] = np.nan
    return X, amounts


def assert_same_bits(remote, local):
    for ours, theirs in zip(remote._model.forest, local._model.forest, strict=True):
        assert ours.tobytes() == theirs.tobytes()
    assert np.count_nonzero(local._model.forest.nodes["left"]) > local.n_iter_
    assert_allclose(remote.train_loss_, local.train_loss_, rtol=1e-12)


def assert_same_to_rounding(remote, local):
    ours, theirs = remote._model.forest.nodes, local._model.forest.nodes
    for name in SHAPE:
        assert_array_equal(ours[name], theirs[name])
    assert_allclose(ours["value"], theirs["value"], atol=1e-9)
    assert_allclose(remote.train_loss_, local.train_loss_, rtol=1e-9)


@pytest.mark.parametrize(
    ("n_classes", "storage", "options"),
    [
        (2, np.asarray, {"max_depth": 7, "gamma": 0.5, "reg_alpha": 0.1, "n_jobs": 2}),
        (2, np.asarray, {"max_leaf_nodes": 90, "monotonic_cst": {2: 1}, "max_bins": 600}),
        (3, np.float32, {"max_leaf_nodes": 9, "subsample": 0.6, "colsample_bytree": 0.6}),
        (2, sp.csr_matrix, {"max_leaf_nodes": 20, "max_depth": 5, "class_weight": {0: 2, 1: 1}}),
        (2, np.asarray, {"max_features": 2, "min_samples_leaf": 0.02, "max_leaf_nodes": 12}),
        (3, sp.csr_array, {"interaction_cst": [[0, 1], [1, 2]], "min_samples_leaf": 30}),
        (2, sp.csc_array, {"max_leaf_nodes": None, "max_depth": None, "max_bins": 9}),
    ],
)
def test_the_trees_have_the_bits_of_a_local_fit(cut, n_classes, storage, options):
    X, amounts = table()
    X[np.abs(X) < 0.4] = 0
    order = np.argsort(amounts)  # so most partitions lack a class
    X, y = storage(X[order]), np.arange(3000) * n_classes // 3000
    model = SecondOrderBoosting(n_estimators=4, random_state=3, **options)
    assert_same_bits(fit(clone(model), *cut(BOUNDS, X, y)), model.fit(X, y))


@pytest.mark.parametrize(
    "model",
    [
        GBDT(class_weight="balanced", monotonic_cst={2: 1}, subsample=0.8),
        GBDT(loss="poisson"),
        SecondOrderBoosting(loss="tweedie", tweedie_power=1.2),
        GBDT(loss="huber", subsample=0.8),
        GBDT(loss="quantile", quantile=0.8),
        SecondOrderBoosting(loss="squared_error"),
        SecondOrderBoosting(loss="absolute_error"),
    ],
    ids=lambda model: model.loss,
)
def test_every_loss_with_weights(cut, model):
    X, y = table()
    counts = np.exp(y / 2).round()
    y = {"log_loss": y > 1, "poisson": counts, "tweedie": counts}.get(model.loss, y)
    weights = np.random.default_rng(1).integers(4, size=3000).astype(float)
    weights[701] = 0
    model = clone(model).set_params(n_estimators=3, max_leaf_nodes=7, random_state=0)
    remote = fit(clone(model), *cut(BOUNDS, X, y, weights))
    assert_same_to_rounding(remote, model.fit(X, y, weights))


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_bins_that_are_placed_on_a_sample(cut, storage):
    X, amounts = table(270_001)
    X[:, 5] = 0
    X[5:100_000:9000, 5], X[7, 0] = np.arange(12), np.nan  # too rare for the sample
    X, y = storage(X[:, [0, 3, 5]]), (amounts > 2) | (X[:, 5] > 5)
    model = SecondOrderBoosting(n_estimators=2, early_stopping=False, min_child_weight=0.01)
    remote = fit(clone(model), *cut([0, 100_001, 100_002, 270_001], X, y))
    assert_same_bits(remote, model.fit(X, y))


def test_frames_whose_partitions_lack_categories(cut):
    log, clicked = make_clicks(3000, as_frame=True, random_state=0)
    log = log.sort_values("device", ignore_index=True).astype({"site": "category"})
    log["note"] = pd.Series([None] * 1800 + ["a", "b", 3] * 400, dtype=object)
    log["id"] = [f"id-{i % 400}" for i in range(3000)]
    y = pd.Series(np.where(clicked, "click", "skip"))
    model = SecondOrderBoosting(
        n_estimators=3, categorical_features=["ad"], target_statistics=False
    )
    with pytest.importorskip("dask").config.set({"dataframe.convert-string": False}):
        remote = fit(clone(model), *cut(BOUNDS, log, y))
    assert_same_bits(remote, model.fit(log, y))
    restored = pickle.loads(pickle.dumps(remote))
    assert_array_equal(restored.predict(log), model.predict(log))
    assert vars(restored).keys() == vars(model).keys()


def test_many_sparse_columns(cut):
    X = sp.csr_array(sp.random(3000, 2**17, 1e-4, random_state=np.random.default_rng(0)))
    y = X[:, : 2**16].sum(axis=1) > 3
    model = SecondOrderBoosting(n_estimators=2, max_leaf_nodes=6, min_child_weight=0.1)
    assert_same_bits(fit(clone(model), *cut(BOUNDS, X, y)), model.fit(X, y))


def test_early_stopping_on_given_rows_and_a_warm_start(cut):
    (X, y), (X_val, y_val) = table(), table(500, seed=1)
    y, y_val = y > 0, y_val > 0
    model = SecondOrderBoosting(n_estimators=60, learning_rate=0.7, n_iter_no_change=3)
    held = dict(zip(("X_val", "y_val"), cut([0, 100, 100, 500], X_val, y_val), strict=True))
    remote = clone(model).set_params(n_estimators=2, warm_start=True)
    for n_estimators in 2, 60:
        fit(remote.set_params(n_estimators=n_estimators), *cut(BOUNDS, X, y), **held)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    assert 2 < model.n_iter_ < 20
    assert_same_bits(remote, model)
    assert_allclose(remote.validation_loss_, model.validation_loss_, rtol=1e-12)


def test_the_defaults_equal_a_local_fit_that_holds_out_the_same_rows(cut, monkeypatch):
    X, y = table()
    model = SecondOrderBoosting(learning_rate=0.4)
    remote = fit(clone(model), *cut([0, 700, 1800, 3000], X, y > 0))
    rows = [  # a tenth of each partition
        first
        + stratified_sample(n // 10, strata_of(y[first:][:n] > 0, True), default_rng((0, index)))
        for index, (first, n) in enumerate([(0, 700), (700, 1100), (1800, 1200)])
    ]
    monkeypatch.setattr(SecondOrderBoosting, "_validation_rows", lambda *_: np.concatenate(rows))
    assert_same_bits(remote, model.fit(X, y > 0))
    assert remote.auto_params_ == model.auto_params_
    assert remote.n_iter_ > remote.validation_loss_.argmin() + 1  # it finishes on all rows


@pytest.mark.parametrize("told", [["time"], ["time", "groups"], ["groups"]], ids="+".join)
def test_groups_time_and_offset_mean_what_they_do_locally(cut, told):
    X, y = table()
    rng = np.random.default_rng(0)
    groups = rng.integers(200, size=3000)  # each lies in every partition
    given = {"groups": groups, "time": groups + rng.integers(9, size=3000), "offset": X[:, 5]}
    given = {name: given[name] for name in [*told, "offset"]}
    if "time" not in told:  # other groups are drawn, so see that they stay whole
        X, y = np.column_stack([groups, groups]), rng.normal(size=200)[groups]
    model = SecondOrderBoosting(n_estimators=4, early_stopping=True, random_state=0)
    X_parts, y_parts, *parts = cut(BOUNDS, X, y > 0, *given.values())
    remote = fit(clone(model), X_parts, y_parts, **dict(zip(given, parts, strict=True)))
    if "time" in told:
        assert_same_to_rounding(remote, model.fit(X, y > 0, **given))
        assert_allclose(remote.validation_loss_, model.validation_loss_)
        lazy = predict_proba(remote, X_parts, offset=parts[-1])
        assert_allclose(lazy.compute(), model.predict_proba(X, offset=given["offset"]))
    else:
        assert remote.validation_loss_[-1] > 1.1 * remote.train_loss_[-1]


def test_nothing_to_split_on(cut):
    X, y = np.ones((4, 2)), np.array([0, 1, 1, 1])
    for storage in np.asarray, lambda X: sp.csr_array(0 * X):
        model = fit(GBDT(n_estimators=2), *cut([0, 1, 4], storage(X), y))
        assert_allclose(model.predict_proba(X)[:, 1], 0.75)


def test_an_estimator_as_init_is_refused(cut):
    with pytest.raises(ValueError, match="init="):
        fit(GBDT(init=GBDT()), *cut([0, 4], np.eye(4), np.arange(4) % 2))


def test_every_parameter_has_been_thought_of():
    """A new one has to be carried over to the cluster, or refused there."""
    known = """loss quantile huber_delta tweedie_power
        n_estimators learning_rate max_depth max_leaf_nodes
        max_bins subsample colsample_bytree categorical_features target_statistics max_crosses
        monotonic_cst class_weight early_stopping validation_fraction n_iter_no_change tol
        warm_start n_jobs random_state verbose min_samples_leaf reg_lambda reg_alpha gamma
        min_child_weight max_delta_step base_score max_features interaction_cst init scoring"""
    assert GBDT().get_params().keys() | SecondOrderBoosting().get_params().keys() == {
        *known.split()
    }
