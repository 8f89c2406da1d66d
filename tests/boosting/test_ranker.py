import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_recsys import SecondOrderBoostingRanker as Ranker
from sklearn_recsys._data.dataset import Dataset
from sklearn_recsys.boosting._queries import RankingLoss

from support import SKLEARN


def searches(n_queries=80, seed=0):
    """Ragged queries in no order. Column 2 raises whole queries, and so is useless for ranking."""
    rng = np.random.default_rng(seed)
    query = rng.permutation(np.repeat(np.arange(n_queries), rng.integers(2, 16, n_queries)))
    X = np.column_stack([rng.random((len(query), 2)), rng.random(n_queries)[query]])
    return X, np.rint(3 * X[:, 0] * X[:, 1] + 2 * X[:, 2]), query


def mean_ndcg(y, scores, query):
    groups = [rows for rows in query == np.unique(query)[:, None] if y[rows].any()]
    return np.mean(
        [ndcg_score([2 ** y[r] - 1], [scores[r]], k=10) if r.sum() > 1 else 1 for r in groups]
    )


def test_derivatives_equal_a_slow_twin():
    _, y, query = searches(12)
    scores, depth = np.random.default_rng(1).normal(size=len(y)), 5
    pairs, expected = np.empty((len(y), 2)), np.zeros((len(y), 2))
    targets = RankingLoss(Dataset(None, y, None, query), 10, depth, 1)
    targets.derivatives(scores[None], 0, True, pairs)
    for rows in query == np.unique(query)[:, None]:
        s, gain = scores[rows], 2 ** y[rows] - 1
        place, lead = (-s).argsort().argsort(), s[:, None] - s
        discount = 1 / np.log2(place + 2)
        ideal = sum(g / np.log2(i + 2) for i, g in enumerate(sorted(gain)[::-1][:depth]))
        swap = (gain[:, None] - gain).clip(0) * abs(discount[:, None] - discount) / (ideal or 1)
        pull = swap * (np.minimum.outer(place, place) < depth) * expit(-lead) / (0.01 + abs(lead))
        pull *= np.log2(1 + 2 * pull.sum()) / (2 * pull.sum() or 1)
        curve = pull * expit(lead)
        expected[rows] = np.c_[pull.sum(0) - pull.sum(1), curve.sum(0) + curve.sum(1)]
    assert_allclose(pairs, expected, atol=1e-12)


def test_it_ranks_and_scores_as_scikit_learn_does_even_with_ties():
    (X, y, query), (X_test, y_test, query_test) = searches(), searches(seed=1)
    for model in Ranker(n_estimators=1, max_depth=1), Ranker():
        score = model.fit(X, y, query_id=query).score(X_test, y_test, query_id=query_test)
        assert score == pytest.approx(mean_ndcg(y_test, model.predict(X_test), query_test))
    assert score > 0.96
    assert model.feature_importances_.argmin() == 2


def test_query_ids_go_by_value_and_threads_change_nothing():
    X, y, query = searches(400)
    expected = Ranker(n_estimators=4, n_jobs=1).fit(X, y, query_id=query).predict(X)
    names = pd.Series(query).map("q{}".format)
    for ids in names, names.astype("category"), names.tolist(), query + 2**60, query / 2:
        assert_array_equal(
            Ranker(n_estimators=4, n_jobs=3).fit(X, y, query_id=ids).predict(X), expected
        )


def test_a_query_weight_is_repetition():
    X, y, query = searches(30)
    twice, model = query < 10, Ranker(n_estimators=1, truncation_level=1)
    model.fit(X, y, query_id=query)
    rows = np.append(np.arange(len(y)), np.flatnonzero(twice))
    copied = model.score(X[rows], y[rows], query_id=np.append(query, query[twice] + 99))
    assert model.score(X, y, query_id=query, sample_weight=1.0 + twice) == pytest.approx(copied)
    flipped = np.where(twice, 5 - y, y)
    model = Ranker(n_estimators=20).fit(X, flipped, query_id=query, query_weight=1 + 999 * twice)
    assert model.score(X[twice], flipped[twice], query_id=query[twice]) > 0.97


def test_whole_queries_are_held_out_and_fold_together():
    X, y, query = searches(700)
    X = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "search": query.astype(str)})
    model = Ranker(learning_rate=0.3).fit(X, y, query_id=query)
    assert 0 < model.validation_loss_.min() < 0.04
    assert model.feature_importances_[2] < 0.01
    model.fit(X, y, query_id=query, X_val=X, y_val=y, query_id_val=query)
    assert model.validation_loss_.min() == pytest.approx(1 - model.score(X, y, query_id=query))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_query_ids_are_routed(in_pipeline):
    if in_pipeline and SKLEARN < (1, 8):
        pytest.skip("before 1.8, a search passes no metadata to a Pipeline's score")
    X, y, query = searches()
    model, name = Ranker(max_depth=2), "n_estimators"
    if in_pipeline:
        model, name = make_pipeline(StandardScaler(), model), f"secondorderboostingranker__{name}"
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, {name: [1, 30]}, cv=GroupKFold(2), error_score="raise")
        search.fit(X, y, query_id=query, groups=query)
    assert search.best_index_ == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [0, 40, 1]}, "from 0 to 31"),
        ({"y": [0, -1, 1]}, "from 0 to 31"),
        ({"y": [0, 0, 0]}, "No row has a grade"),
        ({"query_id": [3]}, "one id per row"),
        ({"query_id": ["a", None, "a"]}, "missing"),
        ({"query_id": [1, np.nan, 1]}, "missing"),
        ({"query_weight": [1, 2, 1]}, "within a query"),
    ],
)
def test_bad_queries_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Ranker().fit(np.eye(3), **{"y": [0, 1, 2], "query_id": [1, 1, 2]} | change)


def test_no_query_id_warns():
    with pytest.warns(UserWarning, match="one query"):
        Ranker(n_estimators=1).fit(np.eye(3), [0, 1, 2])


def test_level_with_lightgbm(real_data):
    lightgbm = pytest.importorskip("lightgbm")

    def load(part):
        X, y = load_svmlight_file(real_data / f"ranking/rank.{part}.gz", n_features=301)
        sizes = np.loadtxt(real_data / f"ranking/rank.{part}.query.gz", int)
        return X, y, np.repeat(np.arange(len(sizes)), sizes), sizes

    (X, y, query, sizes), (X_test, y_test, query_test, _) = load("train"), load("test")
    matched = {"n_estimators": 100, "learning_rate": 0.1, "reg_lambda": 1, "min_child_weight": 1}
    ours = Ranker(max_leaf_nodes=31, **matched).fit(X, y, query_id=query)
    peer = lightgbm.LGBMRanker(min_child_samples=1, verbose=-1, **matched).fit(X, y, group=sizes)
    expected = mean_ndcg(y_test, peer.predict(X_test), query_test)
    assert ours.score(X_test, y_test, query_id=query_test) > expected - 0.015  # on 50 queries


def test_what_a_query_shares_keeps_its_sets_and_noisy_item_ids_do_not():
    rng = np.random.default_rng(0)
    query = np.arange(6000) // 10
    segment, item = rng.integers(30, size=600)[query], rng.integers(100, size=6000)
    x = rng.normal(size=6000)
    y = np.where(segment % 2, x, -x) + 0.3 * rng.normal(size=6000) > 1
    X = np.column_stack([segment, item, x])
    model = Ranker(n_estimators=20, categorical_features=[0, 1])
    model.fit(X[:5000], y[:5000], query_id=query[:5000])
    assert model.feature_importances_[1] == 0
    assert model.score(X[5000:], y[5000:], query_id=query[5000:]) > 0.9


def test_position_bias_is_learned_and_left_out_as_well_as_lightgbm_does():
    lightgbm = pytest.importorskip("lightgbm")
    rng = np.random.default_rng(0)
    X, query = rng.normal(size=(12_000, 3)), np.arange(12_000) // 8
    relevance = expit(X[:, 0] - 0.5)
    old_order = (X[:, 2] + rng.normal(0, 0.5, 12_000)).reshape(-1, 8)
    position = (-old_order).argsort().argsort().ravel()
    y = (rng.random(12_000) < relevance / (1 + position)).astype(int)
    X_new = rng.normal(size=(4000, 3))

    def ndcg(model):
        lists = expit(X_new[:, 0] - 0.5), model.predict(X_new)
        return ndcg_score(*(values.reshape(-1, 8) for values in lists), k=3)

    model = Ranker(n_estimators=30, max_leaf_nodes=8, early_stopping=False)
    naive = ndcg(model.fit(X, y, query_id=query))
    options = {"objective": "lambdarank", "num_leaves": 8, "verbose": -1}
    peer = lightgbm.train(options, lightgbm.Dataset(X, y, group=[8] * 1500, position=position), 30)
    assert ndcg(model.fit(X, y, query_id=query, position=position)) > max(naive + 0.05, ndcg(peer))
    assert model.position_bias_[0] > model.position_bias_[2] > model.position_bias_[7]


def test_the_default_trees_are_sized_by_the_relevant_rows():
    rng = np.random.default_rng(0)
    X, query = rng.normal(size=(24_000, 3)), np.arange(24_000) // 40
    y = np.zeros((600, 40))
    y[range(600), (X[:, 0] + rng.gumbel(size=len(X))).reshape(600, 40).argmax(axis=1)] = 1
    model = Ranker(learning_rate=0.5).fit(X, y.ravel(), query_id=query)
    assert (model.auto_params_["max_leaf_nodes"], model.auto_params_["reg_lambda"]) == (6, 3)
