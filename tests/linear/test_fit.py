"""`fit`, its defaults and its guards."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import sklearn_recsys as sr


@pytest.fixture(scope="module")
def clicks():
    log, y = sr.datasets.make_clicks(6000, random_state=0)
    X = sr.FieldHasher(n_features=2**16).transform(log)
    return X[:3000], y[:3000], X[3000:], y[3000:]


def test_early_stopping_prevents_overfitting_and_keeps_all_rows(clicks):
    X, y, X_test, y_test = clicks
    model = sr.FTRLClassifier(random_state=0).fit(X, y)
    assert model.n_iter_ == model.validation_loss_.argmin() + 1
    unstopped = sr.FTRLClassifier(early_stopping=False, random_state=0).fit(X, y)
    assert log_loss(y_test, model.predict_proba(X_test)) < log_loss(
        y_test, unstopped.predict_proba(X_test)
    )
    assert_array_equal(model.coef_ != 0, unstopped.coef_ != 0)


@pytest.mark.parametrize(
    "model", [sr.FOBOSClassifier(l1=1e-4), sr.RDAClassifier(), sr.FTRLClassifier(shuffle=False)]
)
def test_what_does_not_settle_equals_that_many_passes(clicks, model):
    X, y = clicks[:2]
    found = model.set_params(random_state=0).fit(X, y).coef_
    model.set_params(early_stopping=False, max_iter=model.n_iter_)
    assert_array_equal(model.fit(X, y).coef_, found)


@pytest.mark.parametrize("kind", [sr.FTRLClassifier, sr.FMClassifier])
def test_settling_makes_the_mean_prediction_depend_less_on_the_seed(clicks, kind):
    (X, y), means = clicks[:2], []
    for seed in range(8):
        settled = kind(random_state=seed).fit(X, y)
        plain = kind(random_state=seed, early_stopping=False, max_iter=settled.n_iter_).fit(X, y)
        assert_array_equal(settled.train_loss_, plain.train_loss_)
        means.append([m.predict_proba(X)[:, 1].mean() for m in (settled, plain)])
    with_it, without = np.std(means, axis=0)
    assert with_it < 0.8 * without


def test_given_validation_rows_choose_the_model(clicks):
    X, y, X_val, y_val = clicks
    model = sr.FTRLClassifier(random_state=0).fit(X, y, X_val=X_val, y_val=y_val)
    assert log_loss(y_val, model.predict_proba(X_val)) == pytest.approx(min(model.validation_loss_))
    with pytest.raises(ValueError, match="both X_val and y_val"):
        model.fit(X, y, X_val=X_val)
    with pytest.raises(ValueError, match="early_stopping=True"):
        model.set_params(early_stopping=False).fit(X, y, X_val=X_val, y_val=y_val)


def test_aggregated_counts_give_their_rates():
    X, y = np.repeat(np.eye(3), 2, axis=0), [1, 0] * 3
    counts = np.array([1, 9, 5, 5, 7, 3]) * 1e7
    model = sr.FTRLClassifier(random_state=0).fit(X, y, sample_weight=counts)
    assert_allclose(model.predict_proba(np.eye(3))[:, 1], [0.1, 0.5, 0.7], atol=0.01)


@pytest.mark.parametrize("cls", [sr.FTRLRegressor, sr.FOBOSRegressor, sr.RDARegressor])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_regressors_need_no_scaled_target(cls, unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 5))
    y = unit * (X @ rng.normal(size=5) + 50 + rng.normal(size=2000))
    best = LinearRegression().fit(X, y).score(X, y)
    assert cls(random_state=0).fit(X, y).score(X, y) > best - 0.01


def test_huber_ignores_outliers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = X @ [2, -1] + 1e5 * (rng.random(2000) < 0.02)
    model = sr.FTRLRegressor(loss="huber", tol=0, early_stopping=False, random_state=0).fit(X, y)
    assert_allclose(model.coef_, [2, -1], atol=0.05)


def test_poisson_finds_the_maximum_likelihood():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = rng.poisson(np.exp(X @ [0.5, -0.3] + 3))
    model = sr.FTRLRegressor(loss="poisson", random_state=0).fit(X, y)
    assert_allclose(model.coef_, PoissonRegressor(alpha=0).fit(X, y).coef_, atol=0.02)
    with pytest.raises(ValueError, match="y >= 0"):
        model.fit(X, y - 1e3)


def test_divergence_names_the_cure():
    X, y = np.tile([[1, 0, 32.0], [0, 1, 300], [1, 0, 200]], (50, 1)), np.tile([0, 1, 1], 50)
    with pytest.raises(ValueError, match=r"diverged.*Scale the features.*learning_rate"):
        sr.FOBOSRegressor(schedule="constant").fit(X, y)


def test_a_finite_but_useless_model_warns():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 3)), rng.integers(2, size=2000)
    with pytest.warns(ConvergenceWarning, match="Scale the features"):
        sr.FTRLClassifier().fit(X * 1e6, y)
    with pytest.warns(ConvergenceWarning, match="large target"):
        sr.FTRLRegressor().partial_fit(X, y + 1e5)


def test_partial_fit_guards_its_classes():
    model = sr.FTRLClassifier()
    with pytest.raises(ValueError, match="needs classes"):
        model.partial_fit([[1.0]], [1])
    model.partial_fit([[1.0]], ["b"], classes=["c", "a", "b"])
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit([[1.0]], ["b"], classes=["a", "b"])
    for label in ("d", 1, None):
        with pytest.raises(ValueError, match="not among the classes"):
            model.partial_fit([[1.0]], [label])
    with pytest.raises(ValueError, match="needs all rows"):
        model.set_params(class_weight="balanced").partial_fit([[1.0]], ["b"])


def test_a_model_too_large_for_memory_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"16,000\.0 GiB"):
        sr.FTRLClassifier().partial_fit(sp.csr_matrix((1, 2**30)), [0], classes=np.arange(1000))


def test_the_stored_size_follows_the_features_seen():
    X = sp.csr_matrix(([1.0], [5], [0, 1]), shape=(1, 2**22))
    assert len(pickle.dumps(sr.FTRLClassifier().partial_fit(X, [1], classes=[0, 1]))) < 2000


@pytest.mark.parametrize("store", [np.asfortranarray, sp.csr_matrix])
def test_float32_input_is_not_copied(store):
    X = store(np.random.default_rng(0).random((2000, 500), np.float32) / 10)
    tracemalloc.start()
    sr.FTRLClassifier(max_iter=2).fit(X, np.arange(2000) % 2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 500  # a quarter of the values alone


def test_a_raw_criteo_log_gives_calibrated_probabilities(real_data):
    log = pd.read_csv(real_data / "criteo/first_10k.tsv.gz", sep="\t", header=None)
    y = log.pop(0)
    model = make_pipeline(sr.FieldHasher(), sr.FTRLClassifier(random_state=0))
    p = model.fit(log[:8000], y[:8000]).predict_proba(log[8000:])[:, 1]
    assert log_loss(y[8000:], p) < 0.92 * log_loss(y[8000:], np.full(len(p), y[:8000].mean()))
    assert p.mean() == pytest.approx(y[8000:].mean(), rel=0.15)
