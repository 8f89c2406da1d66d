"""The search that ends after its first epoch."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss

import sklearn_recsys as sr

N = 6000


@pytest.fixture(autouse=True)
def _small_is_large(monkeypatch):
    monkeypatch.setattr("sklearn_recsys.linear._one_epoch.FEWEST_ROWS", 1000)


def ids(n_noisy):
    """Ids that matter, some that do not, and one for each row."""
    rng = np.random.default_rng(0)
    codes = rng.integers([4, 300] + [500] * n_noisy, size=(3 * N, 2 + n_noisy))
    scores = codes[:, 0] - 2 + rng.normal(0, 0 if n_noisy else 2, 300)[codes[:, 1]]
    y = (rng.random(3 * N) < expit(scores)).astype(int)
    columns = np.column_stack([codes + 500 * np.arange(2 + n_noisy), 2**15 + np.arange(3 * N)])
    starts = np.arange(0, columns.size + 1, columns.shape[1])
    X = sp.csr_matrix((np.ones(columns.size), columns.ravel(), starts), (3 * N, 2**16))
    return X[:N], y[:N], X[N:], y[N:]


@pytest.mark.parametrize("cls", [sr.FTRLClassifier, sr.FOBOSClassifier, sr.RDAClassifier])
@pytest.mark.parametrize("weight", [1, 5])
def test_one_epoch_learns_every_row_and_is_as_good_as_the_search(cls, weight):
    X, y, X_test, y_test = ids(40)
    weights = np.where(y, 1, weight)
    short = cls(random_state=0).fit(X, y, weights)
    assert len(short.validation_loss_) == short.n_iter_ == 1
    assert np.count_nonzero(short.coef_[0, 2**15 :]) == N
    whole = cls(random_state=0, scoring="neg_log_loss").fit(X, y, weights)
    assert len(whole.validation_loss_) > whole.n_iter_ == 1
    losses = [
        log_loss(y_test, model.predict_proba(X_test), sample_weight=np.where(y_test, 1, weight))
        for model in (short, whole)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)
    assert short.validation_loss_[0] == pytest.approx(whole.validation_loss_[0], rel=0.01)
    assert short.train_loss_[0] == short.progressive_loss_
    assert short.progressive_loss_ == pytest.approx(whole.progressive_loss_, rel=0.01)


@pytest.mark.parametrize("cls", [sr.FTRLRegressor, sr.FOBOSClassifier])
def test_a_test_that_fails_leaves_no_trace(cls):
    X, y = ids(0)[:2]
    tested, whole = (
        cls(random_state=0, max_iter=3, early_stopping=stopping).fit(X, y)
        for stopping in ("auto", True)
    )
    assert tested.n_iter_ == 3
    assert_array_equal(tested.validation_loss_, whole.validation_loss_)
    assert_array_equal(tested.coef_, whole.coef_)


@pytest.mark.parametrize("name", ["groups", "time"])
def test_dependent_rows_get_the_whole_search(name):
    X, y = ids(40)[:2]
    model = sr.FTRLClassifier(random_state=0).fit(X, y, **{name: np.arange(N) // 2})
    assert len(model.validation_loss_) > 1
