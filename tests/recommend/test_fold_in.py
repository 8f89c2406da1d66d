"""Users and items that arrive after the fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.linear_model import Ridge

from sklearn_recsys import FMRegressor, Recommender

from support import snapshot


def test_new_users_get_their_taste_and_change_nobody_else(fitted):
    model = fitted.model
    before = model.user_vectors(), model.item_vectors(), model.recommend(range(64))
    X, y = fitted.rows(np.repeat([100, 101, 102], 18), np.tile(range(18), 3))
    lists = np.array(model.fold_in_users(X, y).recommend([100, 101, 102], k=5))
    assert (lists % 3 == [[1], [2], [0]]).all()
    assert lists.min() >= 18
    after = model.user_vectors()[:63], model.item_vectors(), model.recommend(range(64))
    assert_equal(after, before)


def test_new_items_find_their_users_and_change_no_other_score(fitted):
    model = fitted.model
    before = model.user_vectors(), model.item_vectors()
    assert len(model.recommend([None], k=100)[0]) == 45
    assert len(model.similar_items([0], k=100)[0]) == 44
    model.fold_in_items(*fitted.rows(np.tile(range(30), 3), np.repeat([99, 100, 101], 30)))
    best = np.ravel(model.recommend(range(30, 60), k=1, candidates=[99, 100, 101]))
    assert_array_equal(best % 3, np.arange(30) % 3)
    assert 99 not in model.recommend([0], k=100)[0]
    assert 99 in model.similar_items([0], k=100)[0]
    assert_array_equal(model.item_support_[-3:], [10 if fitted.y is None else 30] * 3)
    assert_equal((model.user_vectors(), model.item_vectors()[:45]), before)


def test_features_alone_are_a_cold_start(fitted):
    model = fitted.model
    model.fold_in_users(features=[{"user": "new", "age": 30}])
    model.fold_in_items(features=pd.DataFrame({"film": [77], "tags": [["unseen", "t1", 1]]}))
    assert_allclose(model.user_vectors(["new"]), model.user_vectors([61]))
    assert_allclose(model.item_vectors([77]), model.item_vectors([43]))
    before = model.user_vectors([4])
    assert not np.allclose(model.fold_in_users(features=[{"user": 4}]).user_vectors([4]), before)
    model.fold_in_users(features=[{"user": 4, "age": 30}])
    assert_allclose(model.user_vectors([4]), before, atol=1e-12)


def test_one_at_a_time_and_through_pickles_equals_one_batch(fitted):
    X, y = fitted.rows(np.repeat([100, 7, 101], 12), np.tile(range(12), 3))
    model, stepwise = fitted.model, pickle.loads(pickle.dumps(fitted.model))
    model.fold_in_users(X, y)
    for user in (7, 100, 101, 100):
        rows = (X["user"] == user).to_numpy()
        stepwise.fold_in_users(X[rows], None if y is None else y[rows])
        stepwise = pickle.loads(pickle.dumps(stepwise))
    assert_allclose(stepwise.user_vectors(), model.user_vectors(), atol=1e-9)
    assert_equal(snapshot(stepwise)["model"]["seen"], snapshot(model)["model"]["seen"])


def test_ratings_are_solved_as_a_ridge_regression():
    rng = np.random.default_rng(0)
    pairs = np.argwhere(rng.random((50, 30)) < 0.6)
    ratings = (rng.normal(size=(50, 2)) @ rng.normal(size=(2, 30)))[tuple(pairs.T)]
    model = Recommender(FMRegressor(solver="als", n_factors=2, l2_factors=1)).fit(pairs, ratings)
    y, weights, state = rng.normal(size=9), rng.random(9), snapshot(model)["model"]
    items, users = state["items"]["terms"], state["users"]
    design = np.column_stack([np.ones(30), items[:, 1:]])
    rest = state["intercept"] + items[:, 0] + design @ users["prior_mean"]
    design = design @ users["prior_root"]
    ridge = Ridge(1 / state["precisions"][0], fit_intercept=False)
    ridge.fit(design[:9], y - rest[:9], weights)
    model.fold_in_users([[-1, item] for item in range(9)], y, weights)
    assert_allclose(model.predict([[-1, i] for i in range(30)]), rest + ridge.predict(design))


def test_unknown_partners_are_reported_and_a_refusal_leaves_no_trace(fitted):
    model, before = fitted.model, snapshot(fitted.model)["model"]
    X, y = fitted.rows([99, 99], [3, 333])
    for arguments, options, message in [
        ((X, [1, 1] if y is None else None), {}, "This model was fitted"),
        ((X[:1], y if y is None else y[:1]), {"features": [{"user": 9, "agee": 3}]}, "agee"),
        ((X, y, [1, -1]), {}, "sample_weight"),
        ((), {}, "needs rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fold_in_users(*arguments, **options)
        assert_equal(snapshot(model)["model"], before)
    with pytest.warns(UserWarning, match="1 of 2 rows.*fold_in_items"):
        model.fold_in_users(X, y)
    assert 333 not in model.item_ids_
