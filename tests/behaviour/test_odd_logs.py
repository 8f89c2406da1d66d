"""Logs at the edges: few groups or times, strong columns, and scorers that know no weights."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import sklearn_recsys as sr
from sklearn_recsys.boosting._clocks import find_clocks

N_ROWS = 1500
ROWS = np.arange(N_ROWS)
two_families = pytest.mark.parametrize(
    "model", [sr.SecondOrderBoosting(learning_rate=0.3), sr.FTRLClassifier(random_state=0)]
)


@pytest.fixture
def ids():
    rng = np.random.default_rng(0)
    codes = rng.integers(60, size=N_ROWS)
    X = pd.DataFrame({"id": codes.astype(str), "noise": rng.normal(size=N_ROWS)})
    return X, rng.normal(size=60)[codes] + rng.normal(size=N_ROWS)


@pytest.fixture
def numbers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 2))
    return X, X[:, 0] + rng.normal(size=N_ROWS) > 0


@pytest.mark.parametrize("given", [{"groups": ROWS % 3}, {"groups": ROWS % 8}, {"time": ROWS % 2}])
def test_ids_are_learned_from_few_groups_or_times(ids, given):
    model = sr.SecondOrderBoosting(loss="squared_error").fit(*ids, **given)
    assert ("id",) in model.statistic_groups_
    blind = sr.SecondOrderBoosting(loss="squared_error", n_estimators=1, early_stopping=True)
    blind.set_params(learning_rate=1e-6).fit(*ids, **given)
    assert model.validation_loss_.min() < 0.75 * blind.validation_loss_[0]


def test_a_strong_quantity_is_no_session_id():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(200, size=N_ROWS), rng.normal(size=N_ROWS)])
    model = sr.SecondOrderBoosting(loss="squared_error", learning_rate=0.5)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.fit(X, X[:, 0] / 20 + X[:, 1])
    with pytest.warns(UserWarning, match="session id"):
        model.fit(X, rng.permutation(200)[X[:, 0].astype(int)] / 20 + X[:, 1])


def test_a_clock_may_have_missing_values():
    X = np.column_stack([np.where(ROWS % 50, ROWS, np.nan), ROWS % 7, np.full(N_ROWS, np.nan)])
    assert find_clocks(X, ROWS, ()) == [0]


@two_families
def test_a_scorer_without_weights_survives_copies(model, numbers):
    X, y = (np.concatenate([values, values[:700]]) for values in numbers)
    model = clone(model).set_params(scoring=lambda fitted, X, y: fitted.score(X, y))
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        assert 0.65 < model.fit(X, y).validation_score_.max() < 0.9


@two_families
def test_a_scorer_cannot_predict_other_rows(model, numbers):
    model = clone(model).set_params(scoring=lambda fitted, X, y: fitted.score(X[::-1], y[::-1]))
    with pytest.raises(ValueError, match="only predict the X"):
        model.fit(*numbers)


def test_leaves_cannot_be_out_of_fold_for_one_group(numbers):
    with pytest.raises(ValueError, match="more groups"):
        sr.LeafEncoder().fit(*numbers, groups=np.zeros(N_ROWS))
