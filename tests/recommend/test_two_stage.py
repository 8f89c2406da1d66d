"""What the ranker of `TwoStageRecommender` learns from, and what its sources add."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator

import sklearn_recsys as sr

from support import TWO_STAGES, seeded

RNG = np.random.default_rng(0)
USERS = np.repeat(np.arange(300), 8)
X = pd.DataFrame({"user": USERS, "item": USERS % 5 + 5 * RNG.integers(12, size=len(USERS))})


def two_stages(**parameters):
    return seeded(TWO_STAGES).set_params(**parameters)


class Spy(BaseEstimator):
    """A ranker with LightGBM's signature, which prefers the lowest fused rank."""

    def fit(self, X, y, group):
        self.X_, self.y_, self.group_ = X, y, group
        return self

    def predict(self, X):
        return -X[:, 0]


@pytest.mark.parametrize("time", [None, RNG.permutation(len(X))], ids=["random", "latest"])
def test_no_feature_knows_the_hidden_interactions(time):
    noise = X.assign(item=RNG.integers(60, size=len(X)))
    model = two_stages(ranker=Spy()).fit(noise, time=time)
    spy = model.ranker_
    assert spy.group_.sum() == len(spy.y_)
    assert len(model.ranker_features_) == spy.X_.shape[1]
    gaps = spy.X_[spy.y_ == 1].mean(axis=0) - spy.X_.mean(axis=0)
    assert (gaps <= 0.3 * spy.X_.std(axis=0) + 1e-3).all()


def test_ones_own_ranker_decides():
    assert (two_stages(ranker=Spy()).fit(X).recommend([0], 3)[0] % 5 != 0).all()


def test_new_items_are_ranked_by_their_tags_and_new_users_by_their_features():
    items = pd.DataFrame({"item": range(70), "tags": [[f"t{i % 5}", "all"] for i in range(70)]})
    users = pd.DataFrame({"user": range(305), "club": [f"c{u % 5}" for u in range(305)]})
    model = two_stages(item_features=items.assign(price=items["item"] % 3), user_features=users)
    model = pickle.loads(pickle.dumps(model.fit(X)))
    assert set(model.recommend([3], 2, candidates=range(60, 70))[0]) == {63, 68}
    assert_array_equal(model.recommend([302], 3)[0] % 5, 2)


def test_the_context_counts():
    shelf = RNG.integers(3, size=len(X))
    rows = X.assign(item=shelf + 3 * RNG.integers(20, size=len(X)), shelf=shelf.astype(str))
    asked = [{"user": user, "shelf": shelf} for user in (0, "stranger") for shelf in "012"]
    lists = two_stages().fit(rows).recommend(asked, 3)
    assert_array_equal(np.array(lists) % 3, np.tile([[0], [1], [2]], (2, 3)))


def test_it_learns_that_users_come_back():
    favourite = RNG.integers(60, size=300)
    rows = pd.concat([X, *[pd.DataFrame({"user": range(300), "item": favourite})] * 5])
    model = two_stages(repeats=True, ranker__n_estimators=40).fit(rows, time=np.arange(len(rows)))
    assert np.mean(np.ravel(model.recommend(range(300), 1, exclude_seen=False)) == favourite) > 0.9


def test_a_recommender_can_retrieve():
    fm = sr.Recommender(sr.FMClassifier(n_factors=6, max_iter=10), user="user", item="item")
    model = pickle.loads(pickle.dumps(two_stages(retrievers=[fm]).fit(X)))
    assert_array_equal(np.array(model.recommend([1, 2], 2)) % 5, [[1, 1], [2, 2]])
