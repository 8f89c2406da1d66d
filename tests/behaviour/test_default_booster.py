"""The default booster as real data meets it: with validation rows and target encoding at once.

The other files use few rows of numbers, on which a booster does neither.
"""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.utils import compute_sample_weight

import sklearn_recsys as sr

from support import output, seeded, snapshot

DEFAULTS = [sr.SecondOrderBoosting(), sr.GBDTRegressor()]
N_ROWS = 1500


def clicks(n_rows=N_ROWS, seed=0):
    """Users matter, and so does the cross of site and ad. Sessions are noise, and rarely recur."""
    rng = np.random.default_rng(seed)
    user, site, ad, session = rng.integers([[60], [11], [11], [N_ROWS]], size=(4, n_rows))
    ids = {"user": user, "site": site, "ad": ad, "session": session}
    X = pd.DataFrame({name: [f"{name} {i}" for i in codes] for name, codes in ids.items()})
    X["price"] = np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows))
    scores = np.where(user % 2, 1.5, -1.5) + np.where((site + 2 * ad) % 11 < 5, 2, -2)
    return X, (scores > rng.logistic(size=n_rows)).astype(int)


X, y = clicks()
X_NEW, Y_NEW = clicks(seed=1)


def fit(model, *arguments, **keywords):
    """A fitted copy, which must have taken the path that this file is about."""
    model = clone(model).fit(*arguments, **keywords)
    assert len(model.validation_loss_) > 1
    assert model.statistic_groups_
    return model


def loss(model, X, y):
    """As the booster reports it."""
    found = output(model, X)
    return log_loss(y, found) if is_classifier(model) else mean_squared_error(y, found) / 2


@pytest.fixture(scope="module", params=DEFAULTS, ids=repr)
def fitted(request):
    """Shared, so a test must not change it."""
    return fit(seeded(request.param), X, y)


def test_it_learns_the_ids_and_their_cross(fitted):
    assert ("user",) in fitted.statistic_groups_
    assert ("site", "ad") in fitted.statistic_groups_ or not is_classifier(fitted)
    assert np.mean((fitted.predict(X_NEW) > 0.5) == Y_NEW) > 0.7


def test_no_label_leaks_into_the_validation_loss(fitted):
    """A user has three rows. Were one encoded with its own label, it would be far too easy."""
    rng = np.random.default_rng(0)
    users = rng.integers(1000, size=6000)
    X, y = pd.DataFrame({"user": users.astype(str)}), (users % 2) ^ (rng.random(6000) < 0.2)
    model = fit(fitted, X[:3000], y[:3000])
    assert model.validation_loss_.min() == pytest.approx(loss(model, X[3000:], y[3000:]), rel=0.15)


def test_given_validation_rows_are_scored_as_new_rows_are(fitted):
    model = fit(fitted, X, y, X_val=X_NEW, y_val=Y_NEW)
    reported = model.validation_loss_[model.n_iter_ - 1]
    assert reported == model.validation_loss_.min()
    assert reported == pytest.approx(loss(model, X_NEW, Y_NEW))


def test_the_form_of_the_table_changes_nothing(fitted):
    expected, as_categories = output(fitted, X_NEW), dict.fromkeys(X.columns[:4], "category")
    for form in [
        lambda X: X.astype(as_categories),
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda X: X.to_dict("records"),
    ]:
        assert_array_equal(output(fit(fitted, form(X), y), form(X_NEW)), expected)


def test_one_row_is_answered_as_in_a_batch(fitted):
    rows = [*X_NEW[:20].to_dict("records"), {"user": "unseen", "site": "site 1"}, {"price": 0.5}]
    assert_array_equal([output(fitted, [row])[0] for row in rows], output(fitted, rows))


def test_threads_change_no_bit(fitted):
    for n_jobs in 1, 3:
        model = fit(clone(fitted).set_params(n_jobs=n_jobs), X, y)
        assert_equal(snapshot(model)["model"], snapshot(fitted)["model"])


def test_zero_weight_is_neutral(fitted):
    """Every other row comes from elsewhere, and has the wrong label."""
    order = np.arange(2 * N_ROWS).reshape(2, -1).T.ravel()
    rows, labels = pd.concat([X_NEW, X]).iloc[order], np.concatenate([1 - Y_NEW, y])[order]
    model = fit(fitted, rows, labels, np.tile([0.0, 1.0], N_ROWS))
    assert_allclose(output(model, X_NEW), output(fitted, X_NEW), rtol=1e-9)


def test_class_weight_is_a_sample_weight():
    model, class_weight = seeded(DEFAULTS[0]), {0: 0.5, 1: 3}
    weighted = fit(model, X, y, compute_sample_weight(class_weight, y))
    model = fit(model.set_params(class_weight=class_weight), X, y)
    assert_allclose(output(model, X_NEW), output(weighted, X_NEW))


def test_any_two_labels():
    named = fit(seeded(DEFAULTS[0]), X, np.array(["no", "yes"])[y])
    assert_array_equal(output(named, X_NEW), output(fit(named, X, y), X_NEW))


def test_a_loaded_model_predicts_the_same_and_a_refused_fit_leaves_no_trace(fitted):
    model = pickle.loads(pickle.dumps(fitted))
    with pytest.raises(ValueError, match="inconsistent"):
        model.fit(X, y, X_val=X_NEW, y_val=Y_NEW[1:])
    assert_equal(snapshot(model), snapshot(fitted))
    assert_array_equal(output(model, X_NEW), output(fitted, X_NEW))


def test_the_callers_frame_is_untouched(fitted):
    expected_X, expected_y = clicks()
    pd.testing.assert_frame_equal(X, expected_X)
    assert_array_equal(y, expected_y)
