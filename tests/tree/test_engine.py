"""Binning, growing and predicting, against twins that try everything."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import sklearn_recsys as sr
from sklearn_recsys._core.quantiles import group_quantiles
from sklearn_recsys.tree import _binning
from sklearn_recsys.tree._cuts import assign_bins, bounds_of_sorted

from reference import tree as twin
from support import snapshot


def one_tree(X, g, h, **parameters):
    model = sr.SecondOrderBoosting(
        loss=lambda y, scores: (g, h), n_estimators=1, learning_rate=1, base_score=0, **parameters
    )
    return model.fit(X, np.zeros(len(g)))


@pytest.mark.parametrize("seed", range(24))
def test_a_tree_is_the_best_greedy_one(seed):
    rng = np.random.default_rng(seed)
    n, is_exact = [(60, False), (350, True)][seed % 2]
    X = rng.normal(size=(n, 5)) * (rng.random((n, 5)) < [1, 1, 0.5, 0.1, 1])
    X[:, 4] = rng.integers(5, size=n)
    X[rng.random((n, 5)) < [0, 0.2, 0.1, 0, 0.1]] = np.nan
    g, h = rng.normal(size=n) + np.isnan(X[:, 1]) + (X[:, 4] % 2 == 1), rng.uniform(0.1, 2, n)
    # Sorting categories finds the best set only without penalties or minimums.
    categorical = [4] if seed % 3 == 0 else []
    l1, l2, least = (0, 0, 0) if categorical else rng.choice([0, 0.5, 4], 3)
    depth, leaves = int(rng.integers(1, 6)), int(rng.integers(2, 12))
    model = one_tree(
        sp.csr_matrix(X) if seed % 3 == 1 else X,
        g,
        h,
        max_depth=depth,
        max_leaf_nodes=leaves,
        max_bins=None if is_exact else 255,
        reg_alpha=l1,
        reg_lambda=l2,
        min_child_weight=least,
        categorical_features=categorical,
    )
    expected = twin.grow(
        X,
        g,
        h,
        depth=depth,
        leaves=leaves,
        l1=l1,
        l2=l2,
        min_hessian=least,
        categorical=categorical,
    )
    assert_allclose(model.predict(X), expected, atol=1e-10)


@pytest.mark.parametrize("n_columns", [1, 7, 28, 70, 150])
@pytest.mark.parametrize("n_values", [4, 1000])
@pytest.mark.parametrize(("share", "n_jobs"), [(1.0, 2), (0.5, 3), (0.1, 1)])
def test_every_histogram_layout_agrees_with_the_sparse_one(n_columns, n_values, share, n_jobs):
    rng = np.random.default_rng(0)
    X = rng.integers(n_values, size=(5000, n_columns)).astype(np.float32)
    X[:, 1::5] = rng.integers(-150, 150, X[:, 1::5].shape)
    y = X @ rng.normal(size=n_columns)
    model = sr.GBDTRegressor(
        n_estimators=2, max_depth=7, colsample_bytree=share, n_jobs=n_jobs, random_state=0
    )
    model.set_params(max_bins=255 if n_values > 4 else 300)  # 300 makes every fifth column wide
    assert_equal(snapshot(model.fit(X, y)), snapshot(model.fit(sp.csr_matrix(X), y)))


@pytest.mark.parametrize(
    "parameters",
    [{}, {"reg_alpha": 3}, {"min_child_weight": 20}, {"monotonic_cst": [1, -1, 0] * 200}],
    ids=["free", "l1", "minimum", "monotonic"],
)
def test_ruling_out_one_hot_columns_loses_no_split(parameters):
    rng = np.random.default_rng(0)
    X = (rng.random((1500, 600)) < rng.random(600) ** 8) * rng.choice([-1, 1, 1, 1], 600)
    y = X @ rng.normal(size=600)
    X = np.where(X * (np.arange(600) % 50 == 0), np.nan, X)
    model = sr.SecondOrderBoostingRegressor(n_estimators=3, random_state=0, **parameters)
    assert_equal(snapshot(model.fit(X, y)), snapshot(model.fit(sp.csr_matrix(X), y)))


@pytest.mark.parametrize(
    "parameters",
    [{}, {"reg_alpha": 0.3}, {"subsample": 0.6}, {"monotonic_cst": [1, -1, 0] * 3}],
    ids=["free", "l1", "subsample", "monotonic"],
)
@pytest.mark.parametrize("n_rows", [12, 400])
def test_nodes_of_few_rows_split_as_they_would_with_a_histogram(parameters, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 9)).round(2)
    y, weights = np.sin(2 * X).sum(axis=1), rng.integers(4, size=n_rows)
    X[rng.random(X.shape) < 0.15] = np.nan
    model = sr.SecondOrderBoostingRegressor(
        n_estimators=5, max_leaf_nodes=100, min_child_weight=0, random_state=0, **parameters
    )
    # Every node of a sparse matrix has a histogram.
    expected = snapshot(model.fit(sp.csr_matrix(X), y, weights))
    assert_equal(snapshot(model.fit(X, y, weights)), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_blocks_of_rows_and_columns_change_no_bin(monkeypatch, dtype):
    rng = np.random.default_rng(0)
    X = (1000 * rng.normal(size=(700, 20))).astype(dtype)
    y, weights = X @ rng.normal(size=20), rng.integers(3, size=700)
    if dtype is np.float32:
        X[5], weights[5] = np.nan, 1
    model = sr.GBDTRegressor(n_estimators=2, random_state=0)
    expected = snapshot(model.fit(np.asfortranarray(X), y, weights))
    monkeypatch.setattr(_binning, "ROWS_AT_ONCE", 64)
    assert_equal(snapshot(model.fit(X, y, weights)), expected)


def test_a_tree_outgrows_the_histogram_budget():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 25)), rng.normal(size=20_000)
    y += np.sin(3 * X).sum(axis=1)
    model = sr.GBDTRegressor(n_estimators=1, max_bins=None, max_leaf_nodes=60, random_state=0)
    model.set_params(early_stopping=False, min_samples_leaf=100)
    # A sparse histogram has a bin for each of the 500,000 values, so only 35 fit the budget.
    assert_equal(snapshot(model.fit(X, y)), snapshot(model.fit(sp.csr_matrix(X), y)))


@pytest.mark.parametrize("common", [-10, 0, 10])
def test_a_common_value_leaves_the_other_bins_even(common):
    rare = np.random.default_rng(0).normal(size=5000)
    bounds = bounds_of_sorted(np.sort(np.append(rare, np.full(95_000, common))), None, 50)
    assert len(bounds) == 50
    assert np.bincount(np.searchsorted(bounds, rare)).max() < 1.3 * 5000 / 49


def test_sampled_bins_keep_rare_values_and_ignore_storage(monkeypatch):
    monkeypatch.setattr(_binning, "SAMPLE_SIZE", 400)
    X = np.column_stack([np.random.default_rng(0).normal(size=9000), np.zeros(9000)])
    X[17, 1] = 1
    y = X @ [1, 1000]
    model = sr.GBDTRegressor(n_estimators=3, learning_rate=1, max_bins=50, random_state=0)
    assert_equal(snapshot(model.fit(X, y)), snapshot(model.fit(sp.csr_matrix(X), y)))
    assert model.predict(X)[17] == pytest.approx(y[17])


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_quantiles_equal_those_of_repeated_values(quantile):
    rng = np.random.default_rng(0)
    values, weights = rng.integers(30, size=600) / 7, rng.integers(4, size=600)
    groups = rng.integers(20, size=600, dtype=np.int32)
    expected = [
        np.quantile(values.repeat(weights * (groups == group)), quantile, method="inverted_cdf")
        for group in range(20)
    ]
    assert_array_equal(group_quantiles(values, weights / 10, groups, 20, quantile), expected)


@pytest.mark.parametrize("n_values", [255, 256, 257])
@pytest.mark.parametrize("gap", [[], [np.nan]])
def test_every_value_keeps_its_bin_around_the_size_of_a_byte(n_values, gap):
    X = np.append(np.arange(n_values), gap)[:, None]
    y = np.sqrt(np.arange(len(X)))
    model = sr.GBDTRegressor(n_estimators=1, learning_rate=1, max_leaf_nodes=None, max_bins=300)
    assert_allclose(model.fit(X, y).predict(X), y, atol=1e-12)


@pytest.mark.parametrize("max_bins", [7, 255, None])
def test_bytes_are_binned_as_floats_are(max_bins):
    rng = np.random.default_rng(0)
    X, y = rng.integers(-128, 128, (3000, 2), np.int8), rng.normal(size=3000)
    model, weights = sr.GBDTRegressor(n_estimators=2, max_bins=max_bins), rng.integers(3, size=3000)
    assert_equal(snapshot(model.fit(X, y, weights)), snapshot(model.fit(1.0 * X, y, weights)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [10, 3000])
def test_exact_bins_are_the_distinct_values_in_order(dtype, n):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    odd = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.0, limits.max, limits.min, limits.tiny]
    values = np.concatenate([rng.normal(size=n), 1.7e9 + rng.random(n), odd]).astype(dtype)
    for weights in None, np.ones(len(values)):
        rows = _binning._Rows(slice(None), weights)
        bounds = _binning._bounds(rng.permutation(values), rows, None)
        assert_array_equal(bounds, np.unique(values[~np.isnan(values)]))


@pytest.mark.parametrize("n_bins", [1, 2, 16, 17, 100, 255, 256])
def test_values_go_to_the_first_bin_that_holds_them(n_bins, instructions):
    rng = np.random.default_rng(0)
    bounds = np.append(np.sort(rng.normal(size=n_bins - 1)), np.inf)
    values = np.concatenate([rng.normal(size=700), bounds, [-np.inf] + [np.nan] * (n_bins < 256)])
    mask = (rng.random(len(values)) < 0.7) | np.isnan(values)
    bins = np.empty(mask.sum(), np.uint8)
    assert assign_bins(values, mask.view(np.uint8), bounds, bins) == (n_bins < 256)
    assert_array_equal(bins, np.searchsorted(bounds, values[mask]))


def test_sets_of_rare_categories_do_not_fit_the_noise():
    rng = np.random.default_rng(0)
    is_common = rng.random(8000) < 0.5
    ids = np.where(is_common, rng.integers(10, size=8000), rng.integers(10, 1500, 8000))
    means = np.where(is_common, ids % 2 - 0.5, 0)
    y = means + rng.normal(size=8000)
    model = sr.SecondOrderBoostingRegressor(
        n_estimators=40, categorical_features=[0], target_statistics=False
    ).fit(ids[:4000, None], y[:4000])
    assert np.mean((model.predict(ids[4000:, None]) - means[4000:]) ** 2) < 0.01  # of 0.125


def test_a_set_is_chosen_among_the_categories_at_both_ends():
    means = np.random.default_rng(0).permutation(100) - 49.5
    ids, is_high = np.arange(100).repeat(50), means > 34
    options = {"max_depth": 1, "categorical_features": [0], "target_statistics": False}
    for sign in 1, -1:
        g = sign * (means + 1000 * is_high)[ids]
        model = one_tree(ids[:, None], g, np.ones(len(ids)), **options)
        assert_array_equal(model._model.forest.categories, np.flatnonzero(is_high))
