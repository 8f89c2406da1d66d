"""What only fits of many rows do: 16-bit gradients, several shards, and waves of splits."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import sklearn_recsys as sr
from sklearn_recsys.tree import _binning, _scales
from sklearn_recsys.tree._transposition import transposed

from support import snapshot

N = 140_000


def booster(**parameters):
    defaults = {"n_estimators": 3, "early_stopping": False, "max_bins": 500, "random_state": 0}
    return sr.SecondOrderBoosting(**defaults | parameters)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = rng.integers(-30, 30, (N, 6)).astype(np.float32)
    X[:, 0] = np.sort(X[:, 0])  # so that nodes are uneven among shards
    X[:, 5] = rng.integers(-200, 200, N) / 8  # too many values for a byte
    y = np.sin(X / 9).sum(axis=1) + rng.normal(size=N)
    X[rng.random(N) < 0.05, 1] = np.nan
    return X, y


@pytest.fixture
def shortened(monkeypatch):
    """For each tree, whether it was grown on 16 bits."""
    seen, choose = [], _scales.Magnitudes.scales

    def spy(*args):
        scales = choose(*args)
        seen.append(scales.is_short)
        return scales

    monkeypatch.setattr(_scales.Magnitudes, "scales", spy)
    return seen


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 5},
        {"max_leaf_nodes": 40, "subsample": 0.7, "colsample_bytree": 0.5},
        {"max_leaf_nodes": 20, "max_features": 2, "min_samples_leaf": 3000},
    ],
    ids=str,
)
def test_threads_storage_and_instructions_change_no_bit(table, parameters, monkeypatch, shortened):
    X, y = table[0], table[1] > 0
    expected = snapshot(booster(n_jobs=1, **parameters).fit(X, y).set_params(n_jobs=None))
    assert shortened == ["min_samples_leaf" not in parameters] * 3

    def assert_same(X, n_jobs):
        model = booster(n_jobs=n_jobs, **parameters).fit(X, y)
        assert_equal(snapshot(model.set_params(n_jobs=None)), expected)

    assert_same(X, 5)
    assert_same(sp.csr_array(X), 2)  # whose rows are never packed
    monkeypatch.setenv("SKLEARN_RECSYS_NO_AVX512", "1")
    assert_same(X, 2)


@pytest.mark.parametrize("size", [1, 1 - 2**-13, 1 - 2**-17, -1 + 2**-13])
def test_the_largest_rows_in_one_bin_overflow_no_sum(size, shortened):
    X = (np.arange(N) < 10)[:, None]
    g, h = np.where(X[:, 0], -size, size), np.full(N, abs(size))
    model = booster(loss=lambda y, scores: (g, h), n_estimators=1, learning_rate=1, n_jobs=1)
    model.set_params(base_score=0, reg_lambda=0).fit(X, np.zeros(N))
    assert shortened == [True]
    assert_allclose(model.predict([[0], [1]]), np.sign([-size, size]), rtol=1e-4)


def test_sixteen_bits_learn_what_all_bits_do(table, monkeypatch, shortened):
    X, y = table
    model = booster(loss="squared_error", max_depth=3)
    rounded = model.fit(X, y).predict(X)
    monkeypatch.setattr(_scales, "MIN_ROWS_TO_SHORTEN", N + 1)
    assert_allclose(rounded, model.fit(X, y).predict(X), atol=1e-4)
    assert shortened == [True] * 3 + [False] * 3


@pytest.mark.parametrize("outlier", ["target", "weight"])
def test_an_outlier_leaves_the_other_rows_their_digits(outlier, shortened):
    X = np.column_stack([np.arange(N) == 0, np.arange(N) % 2])
    y, weights = X[:, 1] * 1.0, np.ones(N)
    (y if outlier == "target" else weights)[0] = 1e5
    model = booster(loss="squared_error", n_estimators=1, learning_rate=1, base_score=0.4)
    model.set_params(reg_lambda=0).fit(X, y, weights)
    assert shortened == [False]
    assert_allclose(model.predict(X[1:3]), [1, 0], atol=1e-6)


@pytest.mark.parametrize("n_leaves", [2, 3, 9, 300, None])
def test_waves_grow_the_tree_of_one_split_at_a_time(table, n_leaves):
    X, y = table[0][::40], table[1][::40].round()  # rounding makes gains tie
    model = booster(loss="squared_error", max_leaf_nodes=n_leaves, categorical_features=[2])
    model.set_params(target_statistics=False, n_estimators=2)
    alone, *together = (model.set_params(n_jobs=n).fit(X, y)._model.forest for n in (1, 2, 9))
    for forest in together:
        for found, expected in zip(forest, alone, strict=True):
            assert_array_equal(found, expected)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_transposing_on_threads_equals_scipy(n_threads):
    X = sp.csr_array(sp.random(3000, 400, density=0.15, random_state=0).multiply(np.tri(3000, 400)))
    X.data[::7] = 0
    found = transposed(
        X.indptr.astype(np.int64), X.indices.astype(np.int32), X.data, 400, n_threads
    )
    X.eliminate_zeros()
    assert_equal(found, (X.tocsc().indptr, X.tocsc().indices, X.tocsc().data))


def test_threads_share_the_cells_of_a_wide_sparse_histogram():
    rng = np.random.default_rng(0)
    rows, columns = np.arange(9000).repeat(30), (30_000 * rng.random(270_000) ** 3).astype(int)
    X = sp.csr_array((np.ones(270_000), (rows, columns)))
    y = X @ rng.normal(size=X.shape[1]) > 0
    alone, shared = (booster(n_jobs=n).fit(X, y).set_params(n_jobs=None) for n in (1, 4))
    assert_equal(snapshot(shared), snapshot(alone))


def test_threads_share_out_wide_features():
    rng = np.random.default_rng(0)
    X = rng.integers(600, size=(12_000, 7)).astype(float)
    X[:, 0] //= 100
    y = np.sin(X / 70).sum(axis=1) > 0
    model = booster(max_bins=None, max_leaf_nodes=16, n_jobs=5)
    assert_equal(snapshot(model.fit(X, y)), snapshot(model.fit(sp.csr_array(X), y)))


@pytest.mark.parametrize("max_bins", [16, 255])
def test_bytes_get_the_bins_of_floats_where_a_sample_places_them(max_bins, monkeypatch):
    monkeypatch.setattr(_binning, "SAMPLE_SIZE", 200)
    X = np.random.default_rng(0).integers(-100, 100, (3000, 1), np.int8)
    model = sr.SecondOrderBoostingRegressor(n_estimators=3, max_bins=max_bins, random_state=0)
    expected = model.fit(X.astype(float), X[:, 0]).predict(X)
    assert_array_equal(model.fit(pd.DataFrame(X), X[:, 0]).predict(X), expected)
