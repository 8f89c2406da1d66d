"""Targets that are rare, tied, mostly zero or of an extreme scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.special import expit
from sklearn import metrics
from sklearn.base import clone

import sklearn_recsys as sr

from support import snapshot

regressors = pytest.mark.parametrize("cls", [sr.GBDTRegressor, sr.SecondOrderBoostingRegressor])


def normal(n_rows):
    rng = np.random.default_rng(0)
    return rng, rng.normal(size=(n_rows, 3))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "model", [sr.GBDT(), sr.SecondOrderBoosting(reg_lambda=0)], ids=["gbdt", "second_order"]
)
def test_a_rare_class_causes_no_runaway_step(model, n_classes):
    rng, X = normal(8000)
    scores = np.pad(1.6 * X[:, : n_classes - 1] - 8, [(0, 0), (1, 0)])
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    model.set_params(n_estimators=10, learning_rate=0.3).fit(X, y)
    assert model.train_loss_.max() < metrics.log_loss(y, np.tile(np.bincount(y) / 8000, (8000, 1)))
    assert np.abs(model.decision_function(X)).max() < 30


@regressors
@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_rare_events_add_up(cls, loss):
    rng, X = normal(3000)
    exposure = rng.uniform(0.1, 5, 3000)
    events = rng.poisson(0.01 * np.exp(X[:, 0]) * exposure)
    model = cls(loss=loss, n_estimators=20, subsample=0.8).fit(X, events / exposure, exposure)
    assert model.predict(X) @ exposure == pytest.approx(events.sum(), rel=1e-5)


def test_rare_events_add_up_on_new_rows_too():
    rng, X = normal(20_000)
    y = rng.poisson(0.005 * np.exp(X[:10_000, 0]))
    predicted = sr.GBDT(loss="poisson").fit(X[:10_000], y).predict(X[10_000:])
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.06)


@regressors
@pytest.mark.parametrize("power", [1.1, 1.9])
def test_the_tweedie_loss_is_half_of_scikit_learns_deviance(cls, power):
    rng, X = normal(2000)
    truth = 100 * np.exp(0.7 * X[:, 0])
    y = rng.gamma(2 * rng.poisson(truth / 100), 50)
    model = cls(loss="tweedie", tweedie_power=power, n_estimators=50, max_depth=2).fit(X, y)
    deviance = metrics.mean_tweedie_deviance(y, model.predict(X), power=power)
    assert 2 * model.train_loss_[-1] == pytest.approx(deviance)
    assert deviance < metrics.mean_tweedie_deviance(y, truth, power=power)


@regressors
def test_click_rates_train_as_the_clicks_do(cls):
    rng, X = normal(300)
    shown = rng.integers(1, 20, 300)
    X_rows = X.repeat(shown, axis=0)
    clicked = rng.random(len(X_rows)) < expit(X_rows[:, 0] - 1)
    rates = np.add.reduceat(clicked.astype(float), shown.cumsum() - shown) / shown
    options = {"loss": "log_loss", "n_estimators": 5, "max_depth": 2}
    expected = cls.__bases__[1](**options).fit(X_rows, clicked).predict_proba(X)[:, 1]
    assert_allclose(cls(**options).fit(X, rates, shown).predict(X), expected)
    with pytest.raises(ValueError, match="0 <= y <= 1"):
        cls(**options).fit(X, rates * shown)


@regressors
@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "huber"])
def test_tied_targets_do_not_stall(cls, loss):
    _, X = normal(2000)
    stars = np.clip(np.round(4.8 + 1.2 * X[:, 0]), 1, 5)
    model = cls(loss=loss, quantile=0.7, n_estimators=60, learning_rate=0.2).fit(X, stars)
    assert model.predict([[-2.3, 0, 0]]) == pytest.approx(2, abs=0.1)


@regressors
@pytest.mark.parametrize("delta", ["auto", 1.0])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_huber_learns_at_any_scale(cls, delta, scale):
    rng, X = normal(1000)
    y = scale * (X[:, 0] + 0.1 * rng.standard_t(3, 1000))
    model = cls(loss="huber", huber_delta=delta, n_estimators=40, max_depth=3).fit(X, y)
    assert metrics.r2_score(X[:, 0], model.predict(X) / scale) > 0.95


def poisson(y, scores):
    return np.exp(scores) - y, np.exp(scores)


@pytest.mark.parametrize("scale", [1e-3, 1, 300, 1e9])
def test_a_custom_loss_starts_from_its_best_constant(scale):
    y = scale * np.arange(5.0)
    model = sr.SecondOrderBoosting(loss=poisson, n_estimators=1).fit(np.zeros((5, 1)), y)
    assert np.exp(model.predict([[0]])) == pytest.approx(y.mean())


def test_a_custom_loss_reports_and_stops_on_its_own_change():
    rng, X = normal(900)
    y = rng.poisson(np.exp(X[:, 0]))
    rows = {"X": X[:600], "y": y[:600], "X_val": X[600:], "y_val": y[600:]}
    model = sr.SecondOrderBoosting(loss=poisson, n_estimators=99, warm_start=True)
    resumed = clone(model).set_params(n_estimators=5).fit(**rows).set_params(n_estimators=99)
    assert_equal(snapshot(resumed.fit(**rows)), snapshot(model.fit(**rows)))
    stages = [np.full(300, np.log(y[:600].mean())), *model.staged_predict(X[600:])]
    losses = np.array([np.mean(np.exp(scores) - y[600:] * scores) for scores in stages])
    assert 5 < model.n_iter_ == model.validation_loss_.argmin() + 1 < 99
    assert_allclose(model.validation_loss_[: model.n_iter_], losses[1:] - losses[0], rtol=0.05)


def test_a_custom_loss_that_knows_only_the_training_rows_still_works():
    _, X = normal(300)
    model = sr.SecondOrderBoosting(loss=lambda y, s: (s - y, np.ones(200)), n_estimators=3)
    with pytest.warns(UserWarning, match="failed on the validation rows"):
        model.fit(X[:200], X[:200, 0], X_val=X[200:], y_val=X[200:, 0])
    errors = model.predict(X[200:]) - X[200:, 0]
    assert model.validation_loss_[-1] == pytest.approx(np.mean(errors**2) / 2)
