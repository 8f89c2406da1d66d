import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.special import expit, softmax
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_recsys as sr

from support import output, problem, snapshot

both = pytest.mark.parametrize("cls", [sr.GBDT, sr.SecondOrderBoosting])
REGRESSION = ["squared_error", "poisson", "huber", "absolute_error", "quantile"]


@both
def test_the_task_follows_the_loss(cls):
    assert is_classifier(cls())
    assert is_regressor(cls(loss="huber"))
    assert not hasattr(cls(loss="huber"), "predict_proba")
    assert cross_val_score(cls(n_estimators=10), *load_iris(return_X_y=True)).mean() > 0.9
    X = np.arange(60.0)[:, None]
    with pytest.raises(ValueError, match='loss="squared_error"'):
        cls().fit(X, X[:, 0] / 7)
    with pytest.warns(UserWarning, match='60 classes.*loss="squared_error"'):
        cls(n_estimators=1).fit(X, X[:, 0])


@both
@pytest.mark.parametrize("loss", ["log_loss", "huber"])
@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("max_bins", [20, None])
def test_warm_start_equals_an_unbroken_run(cls, loss, early_stopping, max_bins):
    log, y = sr.datasets.make_clicks(800, as_frame=True, random_state=0)
    y = y + (log["hour"] > 12)
    model = cls(loss=loss, subsample=0.6, colsample_bytree=0.5, max_bins=max_bins, random_state=0)
    model.set_params(early_stopping=early_stopping, warm_start=True)
    expected = snapshot(clone(model).set_params(n_estimators=6).fit(log, y))
    model = pickle.loads(pickle.dumps(model.set_params(n_estimators=3).fit(log, y)))
    assert_equal(snapshot(model.set_params(n_estimators=6).fit(log, y)), expected)
    with pytest.raises(ValueError, match=f"{model.n_iter_} rounds already"):
        model.set_params(n_estimators=2).fit(log, y)


@both
def test_early_stopping_in_a_pipeline_keeps_the_best_round(cls, capsys):
    model = cls(n_estimators=500, early_stopping=True, random_state=0, verbose=5)
    make_pipeline(StandardScaler(), model).fit(*problem(model, 1500))
    assert model.n_iter_ == model.validation_loss_.argmin() + 1 == len(model.validation_loss_) - 10
    assert model.apply(np.zeros((1, 6))).shape == (1, model.n_iter_)
    assert "round 5: training loss" in capsys.readouterr().out


@both
@pytest.mark.parametrize("loss", ["log_loss", *REGRESSION])
def test_monotonic_constraints_hold(cls, loss):
    rng = np.random.default_rng(0)
    X = rng.random((1500, 3))
    y = rng.poisson(np.exp(1 + X[:, 0] - X[:, 1] + np.sin(20 * X).sum(axis=1) / 2))
    X[::9, 0] = np.nan
    model = cls(loss=loss, n_estimators=25, learning_rate=0.4, monotonic_cst={0: 1, 1: -1})
    model.fit(X, y > 2 if loss == "log_loss" else y)
    for column, direction in [(0, 1), (1, -1)]:
        grid = np.repeat(rng.random((30, 3)), 100, axis=0)
        grid[:, column] = np.tile(np.linspace(0, 1, 100), 30)
        steps = direction * np.diff(output(model, grid).reshape(30, 100, -1)[..., -1])
        assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotonic_cst": [1]}, "each column"),
        ({"monotonic_cst": {0: 2}}, "only 1"),
        ({"monotonic_cst": {0: 1}}, "two classes"),
        ({"monotonic_cst": {0: 1}, "loss": "huber", "categorical_features": [0]}, "no order"),
        ({"class_weight": "balanced", "loss": "huber"}, "for classification"),
        ({"base_score": -1, "loss": "poisson"}, "base_score must be"),
        ({"loss": lambda y, s: (s, s[1:])}, "each of shape"),
        ({"loss": lambda y, s: (s, -s)}, "negative Hessian"),
    ],
)
def test_options_that_cannot_hold_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        sr.SecondOrderBoosting(**parameters).fit(*load_iris(return_X_y=True))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_custom_loss_equals_the_built_in_one(n_classes):
    def loss(y, scores):
        if not n_classes:
            return scores - y, np.ones_like(y)
        if n_classes == 2:
            return expit(scores) - y, expit(scores) * expit(-scores)
        p = softmax(scores, axis=1)
        return p - np.eye(3)[y.astype(int)], 2 * p * (1 - p)

    X, y = load_iris(return_X_y=True)
    y, weights = y % (n_classes or 3), np.linspace(1, 2, 150)
    cls = sr.SecondOrderBoostingClassifier if n_classes else sr.SecondOrderBoostingRegressor
    expected = output(cls(n_estimators=5).fit(X, y, weights), X)
    assert_allclose(output(cls(n_estimators=5, loss=loss).fit(X, y, weights), X), expected)


@both
def test_limits_on_growth(cls):
    def leaves(**limits):
        model = cls(loss="squared_error", n_estimators=1, **limits)
        X = np.linspace(0, 1, 250)[:, None]
        return len(np.unique(model.fit(X, X[:, 0]).apply(X)))

    free = {} if cls is sr.GBDT else {"reg_lambda": 0}
    assert leaves(**free) == 31
    assert leaves(max_depth=6, **free) == 64
    assert leaves(max_depth=6, max_leaf_nodes=40, **free) == 40
    assert leaves(max_leaf_nodes=None, **free) == 250


@both
@pytest.mark.parametrize("unit", [1e-30, 1e30])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_the_unit_of_the_target_changes_nothing(cls, unit, loss):
    model = cls(loss=loss, n_estimators=5)
    X, y = problem(model)
    assert_allclose(model.fit(X, y * unit).predict(X) / unit, model.fit(X, y).predict(X))


@both
def test_a_quantile_covers_its_share(cls):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 1))
    y = 100 * X[:, 0] * rng.exponential(size=4000)
    model = cls(loss="quantile", quantile=0.9, max_depth=2).fit(X[:3000], y[:3000])
    assert np.mean(y[3000:] <= model.predict(X[3000:])) == pytest.approx(0.9, abs=0.03)


@both
def test_poisson_finds_rates_far_apart(cls):
    X, y = (
        np.repeat([[0.0], [1], [2]], [990, 990, 20], axis=0),
        np.repeat([0, 2, 1e5], [990, 990, 20]),
    )
    rates = cls(loss="poisson", n_estimators=300).fit(X, y).predict([[0], [1], [2]])
    assert_allclose(rates, [0, 2, 1e5], rtol=0.01, atol=0.01)


def test_a_penalty_that_outweighs_the_data_warns():
    X = np.repeat([[0.0], [1.0]], 300, axis=0)
    with pytest.warns(UserWarning, match="Lower reg_lambda"):
        sr.SecondOrderBoosting(loss="poisson", n_estimators=2).fit(X, 1e-5 * X[:, 0])


@both
@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "huber"])
@pytest.mark.parametrize("amount", [50, -50])
def test_a_mostly_zero_target_is_learned(cls, loss, amount):
    X = np.repeat([[0.0], [1.0]], [750, 250], axis=0)
    model = cls(loss=loss, quantile=0.7).fit(X, amount * X[:, 0])
    assert_allclose(model.predict([[0], [1]]), [0, amount], atol=0.1)


@both
def test_a_warm_start_on_new_data_is_judged_on_it(cls):
    model = cls(loss="squared_error", n_estimators=20, warm_start=True)
    X, y = problem(model)
    model.fit(X, y, X_val=X, y_val=y).set_params(n_estimators=80)
    assert model.fit(X, y + 50, X_val=X, y_val=y + 50).score(X, y + 50) > 0.9


def test_a_series_of_constraints_goes_by_name():
    X = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    model = sr.GBDTRegressor(n_estimators=5, monotonic_cst={"a": 1})
    expected = model.fit(X, -X["a"]).predict(X)
    model.set_params(monotonic_cst=pd.Series({"b": 0, "a": 1}))
    assert_array_equal(model.fit(X, -X["a"]).predict(X), expected)


def test_the_last_stage_is_the_prediction():
    X, y = load_iris(return_X_y=True)
    model = sr.GBDT(n_estimators=4).fit(X, np.array(["a", "b", "c"])[y])
    for name in ("predict", "predict_proba", "decision_function"):
        stages = list(getattr(model, f"staged_{name}")(X))
        assert len(stages) == 4
        assert_array_equal(stages[-1], getattr(model, name)(X))


def test_a_cycle_in_a_stored_tree_is_refused():
    model = sr.GBDT(n_estimators=1)
    state = snapshot(model.fit(*problem(model)))
    left = state["model"]["left"]
    left[np.flatnonzero(left)[-1]] = 1
    with pytest.raises(ValueError, match="damaged: a child is out of range"):
        sr.GBDT().__setstate__(state)


@pytest.mark.parametrize("kind", [sr.GBDT, sr.SecondOrderBoosting])
def test_a_thread_for_each_class_changes_no_bit(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 9))
    y = (X[:, :7] + rng.normal(size=(2000, 7))).argmax(axis=1)
    model = kind(n_estimators=4, subsample=0.8, colsample_bytree=0.5, early_stopping=True)
    alone, *shared = (
        snapshot(model.set_params(n_jobs=n, random_state=0).fit(X, y))["model"] for n in (1, 3, 4)
    )
    assert_equal(shared, [alone, alone])
