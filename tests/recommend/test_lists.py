"""What a Recommender predicts and lists."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_recsys import FMClassifier, FMRegressor, Recommender
from sklearn_recsys.datasets import fetch_movielens
from sklearn_recsys.metrics import get_top_k_scorer
from sklearn_recsys.recommend import _search


def test_predictions_are_those_of_the_machine_on_one_hot_columns(case):
    if case.y is None:
        assert np.diff(case.model.fit(case.X).train_loss_[[0, 4, -1]]).max() < 0
        return
    case.model.set_params(item_features=pd.DataFrame({"film": range(42), "odd": [0, 1] * 21}))
    case.model.set_params(user_features=None).fit(case.X, case.y)
    columns = case.X[["user", "hour", "film"]].assign(odd=case.X["film"] % 2)
    fm = clone(case.model.estimator).set_params(random_state=0)
    twin = make_pipeline(OneHotEncoder(), fm).fit(columns, case.y)
    assert_allclose(case.values(case.X), case.values(columns, twin), rtol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 100, "min_support": 9},
        {"k": 3, "exclude_seen": False, "candidates": ["44", 7.0, 3, 3, 20, 31]},
        {"candidates": []},
    ],
)
def test_lists_equal_scoring_every_pair(fitted, options, monkeypatch):
    monkeypatch.setattr(_search, "QUERIES_PER_TILE", 3)
    monkeypatch.setattr(_search, "SCORES_PER_TILE", 21)
    model, X = fitted.model, fitted.X
    queries = pd.DataFrame({"user": [5, 61, 0, 5, 999], "hour": [0, 1, 2, np.nan, 1]})
    lists, scores = model.recommend(queries, return_scores=True, **options)
    for (user, hour), items, found in zip(queries.to_numpy(), lists, scores, strict=True):
        pairs = pd.DataFrame({"film": range(45), "hour": hour, "user": user})
        values = pd.Series(fitted.values(pairs))
        eligible = np.bincount(X["film"], minlength=45) >= options.get("min_support", 0)
        eligible &= np.isin(range(45), np.array(options.get("candidates", range(45)), float))
        if options.get("exclude_seen", True):
            eligible[X["film"][X["user"] == user]] = False
        assert_allclose(found, values[eligible].nlargest(options.get("k", 10)))
        assert_allclose(found, values[items])
        assert eligible[items].all()
        assert len(set(items)) == len(items)


@pytest.mark.parametrize("seed", range(6))
def test_the_search_tells_apart_what_float32_cannot(seed):
    rng = np.random.default_rng(seed)
    width, sizes = 1 + 13 * seed, 10.0 ** rng.integers(-60, 60, 1 + 13 * seed)
    vectors = sizes * (rng.normal(size=width) + 1e-7 * rng.normal(size=(500, width)))
    queries = rng.normal(size=(9, width)) / sizes * 10.0 ** rng.integers(-60, 60, (9, 1))
    best = _search.Index(vectors).search(
        9, lambda rows: (queries[rows], sp.csr_array((9, 500))), np.arange(500), 5
    )
    assert_array_equal(best.items, np.argsort(-queries @ vectors.T)[:, :5])


def test_scores_do_not_depend_on_the_batch(fitted):
    together = fitted.model.recommend(range(20), return_scores=True)[1]
    assert_array_equal(fitted.model.recommend([7], return_scores=True)[1][0], together[7])


def test_ties_go_to_the_earlier_item():
    model = Recommender(FMClassifier(max_iter=1)).fit([[1, i] for i in range(30)])
    assert_array_equal(model.recommend(["stranger"], k=7)[0], range(7))


def test_vectors_give_the_scores(fitted):
    model = fitted.model
    raw = model.user_vectors([3, 62, "stranger"]) @ model.item_vectors().T
    pairs = [{"user": user, "film": film} for user in (3, 62, None) for film in model.item_ids_]
    link = {"clicks": expit, "poisson": np.exp}.get(fitted.kind, np.asarray)
    assert_allclose(link(raw).ravel(), fitted.values(pairs))
    assert len(model.user_vectors()) == len(model.user_ids_) == 63


def test_tastes_are_found_and_carry_over_to_ids_without_rows(fitted):
    model, users = fitted.model, np.arange(63)
    assert (np.array(model.recommend(users, k=2)) % 3 == users[:, None] % 3).mean() > 0.95
    cold = np.ravel(model.recommend(users, 1, candidates=[42, 43, 44]))
    assert (cold % 3 == users % 3).mean() > 0.95
    similar, cosines = map(np.array, model.similar_items(range(45), k=3, return_scores=True))
    assert (similar % 3 == users[:45, None] % 3).all()
    assert (similar != users[:45, None]).all()
    assert (np.diff(cosines) <= 0).all()
    assert cosines.max() <= 1 + 1e-12


@pytest.mark.parametrize("n_negatives", [1, 13, 100])
def test_tastes_are_found_however_many_positives_share_their_negatives(n_negatives):
    pairs = np.argwhere(np.random.default_rng(0).random((60, 42)) < 0.5)
    pairs = pairs[pairs[:, 0] % 3 == pairs[:, 1] % 3]
    model = Recommender(n_negatives=n_negatives, random_state=0).fit(pairs)
    assert (np.ravel(model.recommend(range(60), k=1)) % 3 == np.arange(60) % 3).mean() > 0.95


def test_strangers_get_the_popular_items():
    pairs = [[user, item] for item in range(6) for user in range(3 * item + 1)]
    assert_array_equal(Recommender().fit(pairs).recommend(["new"])[0], [5, 4, 3, 2, 1, 0])
    ratings = [-item for _, item in pairs]
    model = Recommender(FMRegressor(max_iter=50), random_state=0).fit(pairs, ratings)
    assert_array_equal(model.recommend([None], min_support=2)[0], [1, 2, 3, 4, 5])


def test_the_scorer_judges_whole_lists(fitted):
    model = fitted.model
    X, y = fitted.rows(*np.nonzero(np.random.default_rng(1).random((66, 48)) < 0.3))
    recalls = []
    for user, rows in X[X["user"] % 3 == X["film"] % 3].groupby("user"):
        if relevant := set(rows["film"]) - set(fitted.X["film"][fitted.X["user"] == user]):
            listed = model.recommend([{"user": user, "hour": 1}], k=4)[0]
            recalls.append(len(relevant & set(listed)) / len(relevant))
    threshold = None if fitted.kind in ("clicks", "positives") else 4
    scorer = get_top_k_scorer("recall_at_k", k=4, threshold=threshold)
    assert scorer(model, X, y) == scorer(make_pipeline(model), X, y)
    assert scorer(model, X, y) == pytest.approx(np.mean(recalls))


def test_grid_search_prefers_factors(case):
    search = GridSearchCV(
        case.model,
        {"estimator__n_factors": [0, 4]},
        cv=KFold(2, shuffle=True, random_state=0),
        error_score="raise",
    )
    assert search.fit(case.X, case.y).best_params_ == {"estimator__n_factors": 4}


def test_positives_beat_popularity_on_movielens(real_data):
    pairs = fetch_movielens(folder=real_data / "ml100k").ratings.query("rating >= 4").iloc[:, :2]
    training, test = pairs[:44_000], pairs[44_000:]
    popular = Recommender(FMClassifier(n_factors=0, max_iter=3), random_state=0).fit(training)
    assert Recommender(random_state=0).fit(training).score(test) > 1.6 * popular.score(test)


def test_the_example_runs_on_a_folder(tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    users, films = np.nonzero(rng.random((40, 60)) < 0.7)
    ratings = np.column_stack([users + 170, films, 1 + 4 * (users % 2 == films % 2), users])
    np.savetxt(tmp_path / "u.data", ratings, "%d", "\t")
    (tmp_path / "u.user").write_text("196|30|F|pilot|01234")
    lines = [f"{i}|{'odd' if i % 2 else 'even'} {i} (1999)|||{'|0' * 19}" for i in range(60)]
    (tmp_path / "u.item").write_text("\n".join(lines))
    monkeypatch.setattr(sys, "argv", ["recommend_films.py", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "recommend_films.py"))
    printed = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in printed[1:6] + printed[7:12]] == ["even"] * 10
    assert [line.split()[0] for line in printed[12:]] == ["For"] + ["odd"] * 5
