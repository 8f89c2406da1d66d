"""Each recipe of doc/switching.md, run as it is printed, agrees with its peer as the page says."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

from sklearn_recsys import FMRegressor, iter_vw

PAGE = (Path(__file__).parent.parent / "doc/switching.md").read_text("utf-8")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(peer):
    """Run the recipe's code, and return the names that it defines."""
    section, names = PAGE.split(f"\n## From {peer}\n")[1].split("\n## ")[0], {}
    for block in re.findall(r"^```python\n(.*?)^```", section, re.M | re.S):
        exec(block, names)
    return names


def test_from_lightgbm():
    pytest.importorskip("lightgbm")
    made = follow("LightGBM")

    def loss(model, X, y):
        return log_loss(y, made[model].predict_proba(X))

    test = made["X_test"], made["y_test"]
    assert loss("ours", *test) == pytest.approx(loss("theirs", *test), rel=0.02)
    log, typed, clicked = (made[name][4000:] for name in ("log", "typed", "clicked"))
    assert loss("ours_untuned", log, clicked) < loss("theirs_untuned", typed, clicked)


def test_from_xgboost():
    pytest.importorskip("xgboost")
    made = follow("XGBoost")
    ours, theirs = (made[model].predict_proba(made["X"]) for model in ("ours", "theirs"))
    assert_allclose(ours, theirs, atol=5e-6, rtol=0)


def test_from_vowpal_wabbit():
    pytest.importorskip("vowpalwabbit")
    made = follow("Vowpal Wabbit")
    [(X, _)] = iter_vw("clicks.vw", n_features=2**18)
    expected = [made["theirs"].predict(line) for line in made["lines"]]
    assert_allclose(made["ours"].predict_proba(X)[:, 1], expected, atol=5e-6, rtol=0)
    their_loss = made["theirs_crossed"].get_sum_loss() / len(expected)
    assert made["ours_crossed"][-1].progressive_loss_ == pytest.approx(their_loss, rel=0.002)


def test_from_libfm_as_myfm_does_it():
    myfm = pytest.importorskip("myfm")
    rng = np.random.default_rng(0)
    users, items = rng.integers(60, size=4000), 60 + rng.integers(40, size=4000)
    biases, factors = rng.normal(0, 0.4, 100), rng.normal(0, 0.7, (100, 3))
    y = 3 + biases[users] + biases[items] + (factors[users] * factors[items]).sum(axis=1)
    y += rng.normal(0, 0.5, 4000)
    X = np.eye(100)[users] + np.eye(100)[items]
    dump_svmlight_file(X[:3000], y[:3000], "train.libfm")
    dump_svmlight_file(X[3000:], y[3000:], "test.libfm")

    ours = root_mean_squared_error(y[3000:], follow("libFM")["predictions"])
    peer = myfm.MyFMRegressor(rank=4, init_stdev=0.1, random_seed=0)
    peer.fit(sp.csr_matrix(X[:3000]), y[:3000], n_iter=100, group_shapes=[60, 40])
    theirs = root_mean_squared_error(y[3000:], peer.predict(sp.csr_matrix(X[3000:])))
    assert ours == pytest.approx(theirs, rel=0.03)
    assert ours < 0.6  # the noise is 0.5, and without the factors the error is about 1


def test_from_libfm_to_the_published_error(real_data):
    train, test = (
        pd.read_csv(real_data / f"ml100k/u3.{part}.gz", sep="\t", header=None).to_numpy()
        for part in ("base", "test")
    )
    encoder = OneHotEncoder(handle_unknown="ignore").fit(train[:, :2])
    model = FMRegressor(n_factors=10, max_iter=200, init_scale=0.1, random_state=0)
    model.fit(encoder.transform(train[:, :2]), train[:, 2])
    error = root_mean_squared_error(test[:, 2], model.predict(encoder.transform(test[:, :2])))
    assert error == pytest.approx(0.8944, rel=0.002)  # myFM's, with these factors and sweeps


def test_from_implicit():
    pytest.importorskip("implicit")
    with threadpool_limits(1, "blas"):  # or implicit warns
        made = follow("implicit")
    ours, theirs, users = made["ours"], made["theirs"], made["users"]
    counts = made["matrix"].toarray()[np.ix_(users, ours.item_ids_)]

    def loss(of_users, of_items):
        errors = np.where(counts, 5 * counts, 1) * ((counts > 0) - of_users @ of_items.T) ** 2
        return errors.sum() + 10 * ((of_users**2).sum() + (of_items**2).sum())

    their_loss = loss(theirs.user_factors[users], theirs.item_factors[ours.item_ids_])
    our_loss = loss(ours.user_vectors(users), ours.item_vectors())
    assert our_loss == pytest.approx(their_loss, rel=0.005)
    lists = zip(made["our_lists"], made["their_lists"], strict=True)
    assert np.mean([np.isin(mine, other).mean() for mine, other in lists]) > 0.7
