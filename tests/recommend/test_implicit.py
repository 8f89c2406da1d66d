"""The behaviour that all models of implicit feedback share."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import sklearn_recsys as sr
from sklearn_recsys.inspection import explain
from sklearn_recsys.model_selection import LeaveLastOut

from support import IMPLICIT, RETRIEVERS, seeded, snapshot

FM = sr.Recommender(sr.FMClassifier(n_factors=6, max_iter=15))


def tastes(n_users=300, seed=0):
    """User u chooses among the items i with i % 5 == u % 5, and the low ones more often."""
    rng = np.random.default_rng(seed)
    users = np.repeat(np.arange(n_users), 8)
    steps = (12 * rng.random(len(users)) ** 1.5).astype(int)
    return pd.DataFrame({"user": users, "item": users % 5 + 5 * steps})


X = tastes()


def among(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


@pytest.fixture(scope="module", params=[*IMPLICIT, FM], ids=lambda model: type(model).__name__)
def fitted(request):
    return seeded(request.param).fit(X)


def test_lists_are_the_best_unseen_items_by_predict(fitted):
    users = [0, 7, 299, "stranger"]
    for user, items, scores in zip(
        users, *fitted.recommend(users, 3, return_scores=True), strict=True
    ):
        new = np.setdiff1d(fitted.item_ids_, X["item"][X["user"] == user])
        predicted = pd.Series(fitted.predict(pd.DataFrame({"user": user, "item": new})), new)
        assert_allclose(scores, predicted.nlargest(3), 1e-9)
        assert_allclose(scores, predicted[items], 1e-9)
        assert (items % 5 == user % 5).all() if user != "stranger" else items.max() < 5


def test_each_user_has_candidates_and_exclusions_of_their_own(fitted):
    everything = [items.tolist() for items in fitted.recommend([0, 1, 2], k=60)]
    own = [[55, 3, 50], [], [57, 2, 9]]
    found = fitted.recommend([0, 1, 2], candidates=pd.Series(own, index=[7, 8, 9]))
    for items, allowed, ranking in zip(found, own, everything, strict=True):
        assert set(items) == set(allowed) & set(ranking)
    found = fitted.recommend([0, 1, 2], 1, exclude=[everything[0][:1], ["unknown"], []])
    assert_equal(found, [everything[0][1:2], everything[1][:1], everything[2][:1]])
    assert fitted.recommend([0], 1, exclude=everything[0][:1])[0] == everything[0][1]
    seen = set(X["item"][X["user"] == 0])
    assert len(everything[0]) == 60 - len(seen)
    assert seen < set(fitted.recommend([0], 60, exclude_seen=False)[0])
    with pytest.raises(ValueError, match="Give one for each of 3"):
        fitted.recommend([0, 1, 2], exclude=[[1], [2]])


def test_a_frame_is_no_list_of_items(fitted):
    with pytest.raises(ValueError, match="exclude must be a list of ids"):
        fitted.recommend([0], exclude=X[["item"]][:1])
    with pytest.raises(ValueError, match="among its lists"):
        fitted.recommend_for_sessions([[3], X[["item"]][:1]])


@among([sr.EASE(l2=5), FM])
def test_ids_of_another_form_draw_a_warning_that_names_the_column_of_X(model):
    model = seeded(model).fit(X[:80].set_axis(["who", "what"], axis=1))
    words = pd.DataFrame({"who": ["ann"], "what": ["tea"]})
    for name, call in (
        ("who", lambda: model.recommend(["ann"])),
        ("what", lambda: model.recommend([0], exclude=["tea"])),
        ("what", lambda: model.predict(words.assign(who=0))),
    ):
        with pytest.warns(UserWarning, match=f"Column '{name}' held numbers"):
            call()
    with warnings.catch_warnings(action="error"):  # these are learned, and so are not unseen
        model.partial_fit(words)


def test_inspection_says_that_it_cannot_look_into_a_recommender(fitted):
    with pytest.raises(TypeError, match="has no features to inspect"):
        explain(fitted, X[:2])


def test_sessions_and_similar_items_change_nothing(fitted):
    before = snapshot(fitted)
    first, second, empty = fitted.recommend_for_sessions([[3, 8, 13], [1, 6, "unknown"], []], k=4)
    assert_array_equal([first % 5, second % 5], [[3] * 4, [1] * 4])
    assert not {3, 8, 13} & set(first)
    assert_array_equal(empty, fitted.recommend(["stranger"], k=4)[0])
    assert_array_equal(fitted.similar_items([2], k=4)[0] % 5, 2)
    assert_equal(snapshot(fitted), before)
    with pytest.raises(ValueError, match="a list of items for each visitor"):
        fitted.recommend_for_sessions([3, 8])
    with pytest.raises(ValueError, match="'38' among its lists"):
        fitted.recommend_for_sessions([[3], "38"])


def test_partial_fit_adds_users_items_and_interactions(fitted):
    model, best = pickle.loads(pickle.dumps(fitted)), fitted.recommend([0], 1)[0][0]
    new = [(0, best), ("new", 4), ("new", 9), *((user, 99) for user in range(1, 200, 5))]
    with pytest.raises(ValueError, match="weight"):
        model.partial_fit(pd.DataFrame(new, columns=X.columns), sample_weight=-np.ones(len(new)))
    assert_equal(snapshot(model), snapshot(fitted))
    model.partial_fit(pd.DataFrame(new, columns=X.columns))
    assert best not in model.recommend([0], 60)[0]
    assert_array_equal(model.recommend(["new"], 3)[0] % 5, 4)
    assert 99 in model.recommend([201], 8)[0]
    model.partial_fit(pd.DataFrame({"user": ["alone"], "item": [100]}))
    assert 100 not in model.recommend(["alone"], 99)[0]


def test_partial_fit_of_an_fm_keeps_the_weight_of_the_earlier_rows():
    rows = X.drop_duplicates()
    model = seeded(FM).fit(rows, sample_weight=np.full(len(rows), 20))
    new_item, known_item = (pd.DataFrame({"user": [0], "item": [item]}) for item in (99, 1))
    twin = pickle.loads(pickle.dumps(model.partial_fit(new_item, sample_weight=[20])))
    model.partial_fit(known_item, sample_weight=[20])
    history = pd.concat([rows[rows["user"] == 0], new_item, known_item])
    twin.fold_in_users(history, sample_weight=np.full(len(history), 20))
    assert_allclose(model.user_vectors([0]), twin.user_vectors([0]), atol=1e-9)


@among(IMPLICIT)
def test_threads_order_and_copies_change_no_bit(model):
    rows = tastes(1100).value_counts().reset_index()
    weighted = seeded(model).set_params(n_jobs=1).fit(rows[X.columns], sample_weight=rows["count"])
    copied = seeded(model).set_params(n_jobs=3).fit(tastes(1100))
    lists = [each.recommend(range(1100), return_scores=True) for each in (weighted, copied)]
    assert_array_equal(*lists)
    assert_array_equal(copied.recommend([700], return_scores=True)[1][0], lists[0][1][700])


@among([*RETRIEVERS, FM])
def test_recent_interactions_count_more(model):
    turned = pd.DataFrame({"user": -1, "item": [0, 5, 10, 15, 1, 6]})
    days = np.append(np.zeros(len(X) + 4), [100, 100]).astype("timedelta64[D]")
    timeless = {"trend": 0} if model is not FM else {}
    for half_life, taste in (None, 0), (10, 1):
        model = seeded(model).set_params(half_life=half_life, **timeless)
        model.fit(pd.concat([X, turned]), time=np.datetime64("2020-01-01") + days)
        assert model.recommend([-1], k=1)[0] % 5 == taste


@pytest.mark.parametrize("form", ["arrow", "text", "dates", "zoned dates"])
def test_half_life_has_one_unit_whatever_holds_the_times(form):
    days = np.arange(len(X)) % 8
    dates = pd.to_datetime(days, unit="D", utc=form == "zoned dates").tolist()
    time = {"arrow": pytest.importorskip("pyarrow").array(days), "text": days.astype(str)}
    model = sr.ItemNeighbors(
        half_life=2, trend=0, similarity="cosine", n_neighbors=9, user_damping=0, item_damping=0.5
    )
    expected = model.fit(X, time=days).predict(X)
    assert_array_equal(model.fit(X, time=time.get(form, dates)).predict(X), expected)
    with pytest.raises(ValueError, match=r"time held (numbers|dates) in fit"):
        model.partial_fit(X, time=dates if form in time else days)


def test_a_row_without_weight_does_not_age_the_others():
    model, days = sr.Recommender(half_life=1, random_state=0), np.append(99, np.zeros(39))
    expected = model.fit(X[1:40], time=days[1:]).predict(X)
    assert_array_equal(
        model.fit(X.iloc[[1, *range(1, 40)]], None, days == 0, time=days).predict(X), expected
    )


def test_the_score_of_ratings_takes_their_offset():
    y = offset = np.arange(40.0)
    model = sr.Recommender(random_state=0).fit(X[:40], y, offset=offset)
    assert model.score(X[:40], y, offset=offset) > 0.99
    assert model.score(X[:40], y) < 0


@among(RETRIEVERS)
def test_the_chosen_parameters_give_the_same_model(model):
    model = seeded(model).fit(X, time=np.arange(len(X)) % 8)
    assert model.auto_params_.keys() == {k for k, v in model.get_params().items() if v == "auto"}
    again = clone(model).set_params(**model.auto_params_).fit(X, time=np.arange(len(X)) % 8)
    assert again.auto_params_ == {}
    assert_array_equal(again.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="fitted with time"):
        model.partial_fit(X)
    with pytest.raises(ValueError, match="trend was"):
        model.set_params(trend=2).partial_fit(X, time=np.arange(len(X)))


def test_a_search_over_a_splitter():
    search = GridSearchCV(
        sr.ItemNeighbors(), {"n_neighbors": [1, 20]}, cv=LeaveLastOut(), error_score="raise"
    )
    assert search.fit(X).best_params_ == {"n_neighbors": 20}


def test_an_fm_of_ones_own_is_not_silently_small():
    with warnings.catch_warnings(action="error"):
        sr.Recommender(random_state=0).fit(X[:80])
    with pytest.warns(UserWarning, match="has 8 factors"):
        assert sr.Recommender(sr.FMClassifier(max_iter=2)).fit(X).item_vectors().shape[1] == 10


@among([sr.ImplicitALS(n_factors=16, l2=5, confidence=4), FM])
def test_a_graph_index_finds_the_best_items(model):
    hnswlib, rng = pytest.importorskip("hnswlib"), np.random.default_rng(0)
    users = rng.integers(600, size=20_000)
    model = seeded(model).fit(
        np.column_stack([users, users % 30 + 30 * rng.zipf(1.3, len(users)).clip(0, 60)])
    )
    queries, vectors = model.user_vectors(), model.item_vectors()
    index = hnswlib.Index("ip", vectors.shape[1])
    index.init_index(len(vectors))
    index.add_items(vectors, model.item_ids_, num_threads=1)
    index.set_ef(30)
    exact = model.recommend(model.user_ids_, exclude_seen=False)
    found = zip(index.knn_query(queries, 10)[0], exact, strict=True)
    assert np.mean([np.isin(best, near) for near, best in found]) > 0.95


def test_a_matrix_becomes_rows():
    matrix = sp.coo_array(([1, 2, 0, 5], ([0, 0, 1, 2], [1, 1, 0, 0])))
    rows, counts = sr.interactions_from_matrix(matrix, ["a", "b", "c"])
    assert (rows.to_numpy().tolist(), counts.tolist()) == ([["a", 1], ["c", 0]], [3, 5])
    with pytest.raises(ValueError, match="item_ids has 1 ids"):
        sr.interactions_from_matrix(matrix, item_ids=[1])
