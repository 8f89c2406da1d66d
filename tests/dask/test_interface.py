"""Refusals, lazy predictions, and what a fit leaves behind."""

import importlib
import sys
import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_recsys as sr

pytest.importorskip("distributed")
from sklearn_recsys.dask import _actors, fit, predict, predict_proba
from sklearn_recsys.tree import _layout

X = np.random.default_rng(0).normal(size=(60, 3))
Y = (X[:, 0] > 0).astype(int)
BOUNDS = [0, 0, 25, 26, 60]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (sr.GBDT(max_bins=None), {}, "max_bins=None cannot be distributed"),
        (sr.SecondOrderBoosting(loss=np.subtract), {}, "loss=.* cannot be distributed"),
        (sr.GBDT(), {"query_id": Y}, "query_id and position are for"),
        (sr.GBDT(), {"partitions_per_round": 2}, "partitions_per_round is for"),
        (sr.GBDT(), {"mode": "fast"}, "mode"),
        (sr.GBDT(), {"X_val": X}, "both X_val and y_val"),
        (sr.GBDT(), {"sample_weight": Y}, "sample_weight must be a Dask array"),
        (sr.FMRegressor(solver="mcmc"), {}, "solver='mcmc' cannot be distributed"),
        (Ridge(), {}, "Ridge cannot be trained"),
        (sr.CARTTree(), {}, "CARTTree cannot be trained"),
        (make_pipeline(StandardScaler(), sr.GBDT()), {}, "StandardScaler learns from all rows"),
    ],
)
def test_refusals_name_their_cause(client, cut, model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(model, *cut(BOUNDS, X, Y), **options)


def test_bad_rows_leave_the_model_as_it_was(client, cut):
    model, rows = sr.FTRLClassifier().fit(X, Y), cut(BOUNDS, pd.DataFrame(X))
    before = model.coef_
    for data, message in [
        ([*rows, *cut([0, 1, 25, 26, 60], Y)], r"\d rows in X and \d+ in y"),
        ([*rows, *cut([0, 60], Y)], "X has 4 partitions, and y has 1"),
        (cut(BOUNDS, X, 0 * Y), "one class"),
        (cut(BOUNDS, X, Y, 0 * Y), "Every weight in sample_weight is zero"),
        (cut([0, 0], X[:0], Y[:0]), "X has no rows"),
        (cut(BOUNDS, np.vstack([X[1:], [0, 0, np.nan]]), Y), "X contains NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(model, *data)
        assert_array_equal(model.coef_, before)
    (y_val,) = cut([0, 1, 25, 26, 60], Y)
    with pytest.raises(ValueError, match=r"rows in X_val and \d+ in y_val"):
        fit(model, *cut(BOUNDS, X, Y), X_val=rows[0], y_val=y_val)


def test_few_validation_groups_draw_a_warning(client, cut):
    rows, y, groups = cut([0, 60], X, Y, np.arange(60) // 3)
    with pytest.warns(UserWarning, match="only 4 of the groups"):
        fit(sr.FTRLClassifier(max_iter=2, early_stopping=True), rows, y, groups=groups)


def test_a_fit_prints_its_rounds_and_frees_the_workers(client, cut, capsys):
    rows, y = cut(BOUNDS, X, Y)
    scaler = FrozenEstimator(StandardScaler().fit(X))
    model = make_pipeline(scaler, sr.GBDT(n_estimators=2, verbose=1))
    fit(model, rows.rechunk({1: 2}), y.rechunk(7))
    assert "round 2: training loss" in capsys.readouterr().out
    assert_array_equal(model.predict(X), Y)
    deadline = time.monotonic() + 5
    while any(client.run(lambda: len(_actors._ACTORS)).values()) or any(
        client.processing().values()
    ):
        assert time.monotonic() < deadline


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix, pd.DataFrame])
def test_predictions_equal_the_local_ones(client, cut, storage):
    model = sr.GBDT(n_estimators=3).fit(X, np.array(["a", "b"])[Y])
    (rows,) = cut(BOUNDS, storage(X))
    for lazy, expected in (
        (predict(model, rows), model.predict(X)),
        (predict_proba(model, rows), model.predict_proba(X)),
    ):
        assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
        assert_array_equal(lazy.compute(), expected)


def test_other_estimators_and_pipelines_predict_too(client, cut):
    (rows,) = cut(BOUNDS, X)
    for model in make_pipeline(StandardScaler(), Ridge()), KMeans(2), sr.CARTRegressor():
        model.fit(X, X[:, :2])
        lazy, expected = predict(model, rows), model.predict(X)
        assert (lazy.dtype, lazy.shape) == (expected.dtype, expected.shape)
        assert lazy.compute() == pytest.approx(expected)


def test_predicting_is_lazy_and_uses_the_model_as_it_was(client, cut):
    (rows,) = cut(BOUNDS, X)
    with pytest.raises(NotFittedError):
        predict(sr.FTRLRegressor(), rows)
    model = sr.FTRLRegressor().partial_fit(X, Y)
    assert predict(model, rows.map_blocks(lambda block: 1 / 0, meta=X[:0])).shape == (60,)
    lazy, expected = predict(model, rows), model.predict(X)
    model.partial_fit(X, -Y)
    assert_array_equal(lazy.compute(), expected)


def test_pieces_are_dealt_evenly_and_stay_at_home():
    assert _actors._deal([5, 5, 0], [["b"], ["a"], ["c"]], ["a", "b"]) == {"a": [1], "b": [0, 2]}
    assert _actors._deal([3, 3, 3, 3], [["a"]] * 4, ["a", "b"]) == {"a": [0, 1], "b": [2, 3]}
    assert _actors._deal([1, 0], [["a"], ["b"]], ["a", "b"]) == {"a": [0, 1]}


def test_long_value_counts_are_thinned_and_keep_their_weight(monkeypatch):
    monkeypatch.setattr(_layout, "MOST_ENTRIES", 1000)
    long, short = np.append(np.arange(9999.0), np.nan), np.array([1.0, 2.0, 2.0])
    parts = [
        _layout.ValueCounts.of_column(j, values, None) for j, values in enumerate([long, short])
    ]
    columns, values, weights = _layout.merged(parts)
    assert len(values) < 600
    assert_array_equal(np.bincount(columns, weights), [10_000, 3])
    assert_array_equal(values[-3:], [np.nan, 1, 2])


def test_dask_is_an_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "sklearn_recsys.dask")
    with pytest.raises(ImportError, match=r'pip install "sklearn-recsys\[dask\]"'):
        importlib.import_module("sklearn_recsys.dask")
