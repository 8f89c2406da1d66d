"""The factor recommenders, from a user's id to the best items."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sklearn_recsys as sr
from sklearn_recsys.onnx import to_inputs, to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def log(n_rows, seed, n_extra=0):
    rng = np.random.default_rng(seed)
    columns = {
        "user": rng.integers(30 + n_extra, size=n_rows),
        "item": [f"é{number}" for number in rng.geometric(0.15, n_rows) % 25],
        "device": rng.choice(["phone", "desk", None, "tv", "new"][: 4 + bool(n_extra)], n_rows),
        "hour": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(48, size=n_rows) / 2),
    }
    return pd.DataFrame(columns)


X, QUERIES = log(600, 0), log(60, 1, n_extra=6)
LIKED = (X["user"] % 2 == X["item"].str.len() % 2) ^ (X["device"] == "tv") ^ (X["hour"] > 20)


@pytest.fixture
def check(run):
    def check(model, users, **options):
        exported = to_onnx(model, users[:1], **options)
        items, scores = run(exported, to_inputs(exported, users))
        filler = "" if items.dtype == object else -(2**63)
        expected = model.recommend(users, return_scores=True, **options)
        for found, found_scores, own, own_scores in zip(items, scores, *expected, strict=True):
            n_spare = len(found) - len(own)
            assert found.tolist() == [*own, *[filler] * n_spare]
            assert_allclose(
                found_scores, [*own_scores, *[-np.inf] * n_spare], rtol=1e-9, atol=1e-12
            )
        return items

    return check


def als(**parameters):
    return sr.ImplicitALS(
        n_factors=5, confidence=4, l2=1, count_power=0, random_state=0, **parameters
    )


FITS = {
    "als": lambda: als().fit(X),
    "fading als": lambda: als(half_life=99, trend=0.5).fit(X, time=np.arange(len(X))),
    "positives": lambda: sr.Recommender(sr.FMClassifier(n_factors=32, max_iter=3)).fit(X),
    "clicks": lambda: sr.Recommender(sr.FMClassifier(max_iter=5)).fit(X, LIKED),
    "ratings": lambda: sr.Recommender(sr.FMRegressor(max_iter=9)).fit(X, 1.0 + 3 * LIKED),
    "counts": lambda: sr.Recommender(sr.FMRegressor(solver="adagrad", loss="poisson")).fit(
        X, LIKED
    ),
}


@pytest.mark.parametrize("kind", FITS)
def test_lists(kind, check):
    model = FITS[kind]()
    check(model, QUERIES)
    check(model, QUERIES[["hour", "user"]], k=3, exclude_seen=False, min_support=9)
    assert (check(model, [3, 99, None, "4", 5.0], k=99) == "").any()
    check(model, ["3", "4.0", "new"], candidates=["é9", "é1", "é20"])


def test_ids_of_other_types_and_later_users(check):
    pairs = np.column_stack([X["user"], 2**60 + X["item"].str[1:].astype(int)])
    model = als().fit(pairs).partial_fit([[77, 5], [77, 2**60 + 1]])
    assert check(model, np.array([77, 0, 78]), k=30).dtype == np.int64


def test_side_features_and_a_fold_in(check):
    items = pd.DataFrame({"item": ["é1", "é2", "cold"], "genre": ["a", "b", "a"]})
    model = sr.Recommender(sr.FMRegressor(max_iter=5), item_features=items).fit(X, 1.0 * LIKED)
    model.fold_in_users(X[:9].assign(user=77), np.arange(9) % 2)
    assert "cold" in check(model, QUERIES.assign(user=77), k=30)


def test_what_is_refused():
    model = FITS["ratings"]()
    with pytest.raises(ValueError, match=r"no input for the columns \['device', 'hour'\]"):
        to_inputs(to_onnx(model, [1]), QUERIES)
    with pytest.raises(ValueError, match="'device' holds lists"):
        to_onnx(model, [{"user": 1, "device": ["tv"]}])
    with pytest.raises(ValueError, match="one list of candidates"):
        to_onnx(model, [1], candidates=[["é1"]])
    with pytest.raises(ValueError, match="No item is left"):
        to_onnx(model, [1], min_support=1e9)
    with pytest.raises(ValueError, match=r"strings or int64, but one is 0\.5"):
        to_onnx(als().fit([[1, 0.5], [2, 1.5]]), [1])
