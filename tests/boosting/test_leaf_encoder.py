import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder

import sklearn_recsys as sr

from support import problem


def test_a_frozen_booster_gives_its_one_hot_leaves():
    booster = sr.GBDT(n_estimators=5)
    X, y = problem(booster)
    encoder = sr.LeafEncoder(FrozenEstimator(booster.fit(X, y))).fit(X)
    expected = OneHotEncoder().fit_transform(booster.apply(X)).toarray()
    booster.fit(X, 1 - y[::-1])
    assert_array_equal(encoder.transform(X).toarray(), expected)
    assert len(set(encoder.get_feature_names_out())) == expected.shape[1]


def test_noise_is_not_learned_through_the_leaves():
    rng = np.random.default_rng(0)
    X, y = rng.random((4000, 5)), rng.integers(2, size=4000)

    def loss(encoder):
        model = make_pipeline(encoder, sr.FTRLClassifier(random_state=0)).fit(X[:2000], y[:2000])
        return log_loss(y[2000:], model.predict_proba(X[2000:]))

    booster = sr.SecondOrderBoosting(n_estimators=50, learning_rate=0.2)

    def frozen(X):
        return sr.LeafEncoder(FrozenEstimator(booster.fit(X, y[:2000])))

    on_separate_rows = loss(frozen(rng.random((2000, 5))))
    assert loss(sr.LeafEncoder(booster)) < 1.03 * on_separate_rows < 0.9 * loss(frozen(X[:2000]))


def test_a_row_is_encoded_the_same_in_any_storage_and_company():
    encoder = sr.LeafEncoder(sr.GBDTRegressor(n_estimators=4), n_folds=3)
    X, y = problem(encoder, 300)
    X[::9, 0] = np.nan
    expected = encoder.fit_transform(X, y).toarray()
    assert_array_equal(expected.sum(axis=1), 4)
    for store in np.float32, sp.csr_matrix:
        assert_array_equal(encoder.transform(store(X)).toarray(), expected)
    assert_array_equal(
        sp.vstack([encoder.transform([row]) for row in X[:9]]).toarray(), expected[:9]
    )


def test_few_kinds_of_row_are_all_told_apart():
    X = np.repeat(np.arange(6.0), 30)[:, None]
    leaves = sr.LeafEncoder().fit_transform(X, X[:, 0] % 2).toarray()
    assert len(np.unique(leaves, axis=0)) == 6


def test_grid_search_on_a_raw_frame():
    log, y = sr.datasets.make_clicks(2500, as_frame=True, random_state=0)
    model = make_pipeline(sr.LeafEncoder(sr.GBDT(n_estimators=10)), sr.FMClassifier(max_iter=3))
    grid = {"leafencoder__estimator__max_depth": [1, 3]}
    search = GridSearchCV(model, grid, cv=2, scoring="roc_auc", error_score="raise").fit(log, y)
    assert search.best_score_ > 0.55
    assert_array_equal(
        search.predict_proba(log[:1].to_dict("records")), search.predict_proba(log)[:1]
    )


@pytest.mark.parametrize("estimator", [sr.FTRLClassifier(), sr.SecondOrderBoostingRanker()])
def test_other_estimators_are_refused(estimator):
    with pytest.raises(ValueError, match="must be None or a booster"):
        sr.LeafEncoder(estimator).fit(np.eye(2), [0, 1])


def test_leaves_improve_ftrl_on_flights(real_data):
    table = pd.read_csv(real_data / "flights/flights.csv.gz").dropna(subset="arr_delay")[::4]
    known = ["month", "day", "sched_dep_time", "carrier", "tailnum", "origin", "dest", "distance"]
    X, X_test, y, y_test = train_test_split(table[known], table.arr_delay > 15, random_state=0)
    alone, with_leaves = (
        log_loss(
            y_test,
            make_pipeline(step, sr.FTRLClassifier(random_state=0)).fit(X, y).predict_proba(X_test),
        )
        for step in (sr.FieldHasher(), make_union(sr.FieldHasher(), sr.LeafEncoder()))
    )
    assert with_leaves < 0.95 * alone
