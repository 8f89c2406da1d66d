"""ALS and MCMC."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.preprocessing import OneHotEncoder

import sklearn_recsys as sr

from reference import fm as twin

TO_THE_END = {"solver": "als", "tol": 0, "early_stopping": False, "random_state": 0}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = rng.normal(1, 2, (150, 6)) * (rng.random((150, 6)) < 0.6)
    return X, X[:, 0] - X[:, 1] * X[:, 2] + rng.normal(3, 2, 150), rng.uniform(0.5, 2, 150)


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(0)
    pairs = np.column_stack([rng.integers(200, size=12_000), rng.integers(100, size=12_000)])
    tastes = rng.normal(0, 0.8, (2, 200, 3))
    means = (tastes[0, pairs[:, 0]] * tastes[1, pairs[:, 1]]).sum(axis=1)
    return OneHotEncoder().fit_transform(pairs), means, rng.normal(size=12_000)


@pytest.mark.parametrize(("l2", "peer"), [(7.0, Ridge(alpha=7.0)), (0.0, LinearRegression())])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_als_without_factors_is_ridge(table, l2, peer, fit_intercept):
    model = sr.FMRegressor(n_factors=0, l2=l2, fit_intercept=fit_intercept, **TO_THE_END).fit(
        *table
    )
    peer.set_params(fit_intercept=fit_intercept).fit(*table)
    assert_allclose(model.coef_, peer.coef_, rtol=1e-9)
    assert_allclose(model.intercept_, peer.intercept_, rtol=1e-9)


@pytest.mark.parametrize("edges", [[3], [1, 5]])
def test_als_without_factors_is_logistic_regression(table, edges):
    X, y, weights = table[0], np.digitize(table[1], edges), table[2]
    model = sr.FMClassifier(n_factors=0, l2=2.0, max_iter=800, **TO_THE_END).fit(X, y, weights)
    peer = LogisticRegression(C=0.5, tol=1e-12, max_iter=1000).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("edges", [None, [3], [1, 5]])
def test_the_als_objective_never_rises(table, edges):
    X, y, weights = table
    cls, y = (sr.FMClassifier, np.digitize(y, edges)) if edges else (sr.FMRegressor, y)
    model = cls(n_factors=3, l2=0.5, l2_factors=0.7, max_iter=40, **TO_THE_END).fit(X, y, weights)
    assert np.diff(model.train_loss_).max() <= 1e-12
    if edges:
        loss = log_loss(y, model.predict_proba(X), sample_weight=weights)
    else:
        scores = [twin.score(x, model.intercept_[0], model.coef_, model.factors_) for x in X]
        assert_allclose(model.predict(X), scores)
        loss = np.average((scores - y) ** 2, weights=weights) / 2
    penalty = 0.5 * (model.coef_**2).sum() + 0.7 * (model.factors_**2).sum()
    assert model.train_loss_[-1] == pytest.approx(loss + penalty / 2 / weights.sum())


def test_mcmc_intervals_cover_their_share(ratings):
    X, means, noise = ratings
    y = means + 0.5 * noise
    model = sr.FMRegressor(max_iter=160, random_state=0).fit(X[:5000], y[:5000])
    predicted, deviations = model.predict(X[5000:], return_std=True)
    assert root_mean_squared_error(y[5000:], predicted) < 0.62
    assert np.mean(np.abs(predicted - y[5000:]) < 1.645 * deviations) == pytest.approx(
        0.9, abs=0.025
    )
    assert_array_equal(model.feature_groups_, np.arange(300) >= 200)
    assert len(pickle.dumps(model)) < 300 * 1300


def test_mcmc_finds_probit_probabilities(ratings):
    X, means, noise = ratings
    y = means + noise > 0
    model = sr.FMClassifier(solver="mcmc", random_state=0).fit(X[:10_000], y[:10_000])
    p = model.predict_proba(X[10_000:])[:, 1]
    assert log_loss(y[10_000:], p) < log_loss(y[10_000:], ndtr(means[10_000:])) + 0.06 < 0.65
    assert np.polyfit(p, y[10_000:], 1)[0] == pytest.approx(1, abs=0.12)


def test_mcmc_takes_aggregated_counts():
    X, counts = np.repeat(np.eye(3), 2, axis=0), np.array([1, 9, 5, 5, 7, 3]) * 1e4
    model = sr.FMClassifier(solver="mcmc", random_state=0).fit(X, [1, 0] * 3, counts)
    assert_allclose(model.predict_proba(np.eye(3))[:, 1], [0.1, 0.5, 0.7], atol=0.01)


@pytest.mark.parametrize("solver", ["als", "mcmc"])
def test_threads_and_resuming_change_nothing(ratings, solver):
    X, y, _ = ratings
    model = sr.FMRegressor(**TO_THE_END | {"solver": solver, "max_iter": 24, "n_jobs": 1})
    expected = clone(model).fit(X, y).predict(X)
    assert_array_equal(model.set_params(n_jobs=3).fit(X, y).predict(X), expected)
    model = pickle.loads(pickle.dumps(model.set_params(max_iter=11).fit(X, y)))
    model.set_params(max_iter=13, warm_start=True).fit(X, y)
    assert_allclose(model.predict(X), expected, atol=1e-6)


@pytest.mark.parametrize("solver", ["als", "mcmc"])
def test_a_warm_start_takes_in_new_features_and_targets(ratings, solver):
    X, y, _ = ratings
    early = np.asarray(X[:, :100].sum(axis=1)).ravel() == 0
    model = sr.FMRegressor(solver=solver, warm_start=True, random_state=0)
    model.set_params(max_iter=100).fit(X[early], y[early] + 3).fit(X, y)
    assert model.score(X[~early], y[~early]) > 0.8


def test_groups_cannot_change_under_a_chain(table):
    X, y, _ = table
    model = sr.FMRegressor(feature_groups=list("aaabbb"), max_iter=2, warm_start=True).fit(X, y)
    for groups in list("ababab"), None:
        with pytest.raises(ValueError, match="feature_groups changed"):
            model.set_params(feature_groups=groups).fit(X, y)
    model.set_params(feature_groups=[0, 0, 0, 1, 1, 1]).fit(X, y)


def test_what_a_solver_cannot_do_is_named(table):
    assert not hasattr(sr.FMRegressor(), "partial_fit")
    with pytest.raises(AttributeError, match='solver="adagrad"'):
        sr.FMRegressor().partial_fit(*table)
    for parameters in ({"degree": 3}, {"loss": "huber"}, {"l1": 1.0}, {"feature_groups": [0, 1]}):
        with pytest.raises(ValueError, match=r"solver=|one per column"):
            sr.FMRegressor(**parameters).fit(*table)
    with pytest.raises(ValueError, match="mcmc"):
        sr.FMRegressor(solver="als").fit(*table).predict(table[0], return_std=True)


def test_movielens_with_side_features_reaches_the_published_error(real_data):
    def read(name, separator):
        path = real_data / f"ml100k/{name}.gz"
        return pd.read_csv(path, sep=separator, header=None, encoding="latin-1")

    train, test = read("u3.base", "\t"), read("u3.test", "\t")
    both = pd.concat([train, test])
    users = read("u.user", "|").set_index(0).loc[both[0]]
    films = read("u.item", "|").set_index(0).loc[both[1]]
    years = films[2].str[-4:].fillna("")
    columns = [both[0], both[1], users[1] // 5, users[2], users[3], users[4].str[0], years]
    blocks = [OneHotEncoder().fit_transform(np.array(column)[:, None]) for column in columns]
    blocks.append(sp.csr_matrix(films.loc[:, 5:].to_numpy(float)))
    X = sp.hstack(blocks, "csr")
    groups = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    model = sr.FMRegressor(n_factors=10, feature_groups=groups, random_state=0)
    model.fit(X[: len(train)], train[2])
    error = root_mean_squared_error(test[2], model.predict(X[len(train) :]))
    assert error <= 0.8855
