from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, ndcg_score, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_score

from sklearn_recsys import metrics

AT_K = [metrics.recall_at_k, metrics.ndcg_at_k, metrics.map_at_k]


def of_one_order(relevance, k):
    hits, discounts = relevance[:k] > 0, 1 / np.log2(np.arange(len(relevance))[:k] + 2)
    n_relevant = np.count_nonzero(relevance)
    precisions = hits.cumsum() / np.arange(1, len(hits) + 1)
    return [
        hits.sum() / n_relevant,
        relevance[:k] @ discounts / (np.sort(relevance)[::-1][:k] @ discounts),
        precisions[hits].sum() / min(k, n_relevant),
    ]


@pytest.mark.parametrize("k", [1, 3, 10])
def test_ties_count_as_the_mean_over_every_order(k):
    rng = np.random.default_rng(k)
    groups = rng.permutation(np.repeat(np.arange(30), rng.integers(1, 7, 30)))
    y, scores = rng.choice([0, 0, 1, 3], len(groups)), rng.integers(3, size=len(groups))
    expected = []
    for group in np.unique(groups[y > 0]):
        orders = np.array(list(permutations(np.flatnonzero(groups == group))))
        orders = orders[(np.diff(scores[orders]) <= 0).all(axis=1)]
        expected.append(np.mean([of_one_order(y[order], k) for order in orders], axis=0))
    found = [metric(y, scores, groups, k=k) for metric in AT_K]
    assert found == pytest.approx(np.mean(expected, axis=0))


@pytest.mark.parametrize("gain", ["linear", "exponential"])
def test_ndcg_of_equal_groups_is_scikit_learns(gain):
    rng = np.random.default_rng(0)
    y, scores = rng.integers(4, size=(2, 20, 12))
    expected = ndcg_score(y if gain == "linear" else 2**y - 1, scores, k=5)
    found = metrics.ndcg_at_k(y.ravel(), scores.ravel(), np.arange(240) // 12, k=5, gain=gain)
    assert found == pytest.approx(expected)


def test_a_row_that_was_not_retrieved_is_missed():
    found = [metric([1, 1], [0, -np.inf], [7, 7]) for metric in AT_K]
    assert found == pytest.approx([0.5, 1 / (1 + 1 / np.log2(3)), 0.5])


def test_groups_are_matched_by_value():
    assert metrics.recall_at_k([1, 0, 0], [0, 1, 2], [3, 3.0, "3"], k=2) == 0


@pytest.mark.parametrize(
    "groups",
    [
        [1.7e9 + 0.5] * 2 + [1.7e9 + 1.5] * 2,
        pd.Series([2**60 + 1] * 2 + [2**60 + 2] * 2, dtype="Int64"),
        pd.Series([2**60 + 1] * 2 + [2**60 + 2] * 2, dtype="int64[pyarrow]"),
    ],
)
def test_close_groups_stay_apart(groups):
    assert metrics.group_auc([1, 0, 1, 0], [4, 3, 2, 1], groups) == 1


@pytest.mark.parametrize("average", ["weighted", "macro"])
def test_group_auc_averages_scikit_learns(average):
    rng = np.random.default_rng(0)
    groups, y, scores = rng.integers(40, size=200), rng.random(200) < 0.3, rng.integers(5, size=200)
    weights = rng.random(200) * np.where(groups == 0, 1e20, 1)
    rows = [groups == g for g in range(40) if len(set(y[groups == g])) == 2]
    areas = [roc_auc_score(y[r], scores[r], sample_weight=weights[r]) for r in rows]
    counts = [weights[r].sum() if average == "weighted" else 1 for r in rows]
    found = metrics.group_auc(y, scores, groups, average=average, sample_weight=weights)
    assert found == pytest.approx(np.average(areas, weights=counts))


def test_click_metrics_follow_their_definitions():
    chances, weights, draws = np.random.default_rng(0).random((3, 100))
    y = draws < chances / 2
    rate, options = np.average(y, weights=weights), {"sample_weight": weights}
    expected = log_loss(y, chances, **options) / log_loss(y, np.full(100, rate), **options)
    assert metrics.normalized_entropy(y, chances, **options) == pytest.approx(expected)
    assert metrics.normalized_entropy(y, chances, base_rate=0.5) == pytest.approx(
        log_loss(y, chances) / np.log(2)
    )
    ratio = metrics.calibration_ratio(np.where(y, "a", "b"), chances, pos_label="a", **options)
    assert ratio == pytest.approx(np.average(chances, weights=weights) / rate)


@pytest.mark.parametrize(
    ("metric", "arguments", "message"),
    [
        (metrics.normalized_entropy, ([0, 0], [0.1, 0.2]), "one label"),
        (metrics.normalized_entropy, ([0, 1], [-1.0, 2.0]), "probabilities"),
        (metrics.normalized_entropy, ([0, 1], np.eye(2)), "two columns"),
        (metrics.calibration_ratio, (["a", "a"], [0.1, 0.2]), "pos_label"),
        (metrics.calibration_ratio, ([0, 0], [0.1, 0.2]), "no positive"),
        (metrics.calibration_ratio, ([1, np.nan], [0.1, 0.2]), "gaps"),
        (metrics.calibration_ratio, (["a", np.nan], [0.1, 0.2]), "gaps"),
        (metrics.calibration_ratio, (["a", 1], [0.1, 0.2]), "one type"),
        (metrics.group_auc, ([0, 1], [1, 2], [1, 2]), "No group has both"),
        (metrics.group_auc, ([0, 1], [1, 2], [1]), "inconsistent"),
        (metrics.ndcg_at_k, ([0, 1], [1, np.nan], [1, 1]), "NaN"),
        (metrics.ndcg_at_k, ([-1, 1], [1, 2], [1, 1]), "from 0"),
        (metrics.map_at_k, ([0, 0], [1, 2], [1, 1]), "No row"),
        (metrics.recall_at_k, ([0, 1], [1, 2], ["a", None]), "missing ids"),
    ],
)
def test_bad_input_is_named(metric, arguments, message):
    with pytest.raises(ValueError, match=message):
        metric(*arguments)


@pytest.fixture
def clicks():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=300), "user": rng.integers(12, size=300)})
    return X, (X["x"] + rng.normal(size=300) > 0.5).to_numpy().astype(int)


@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes"), (2, 7)])
def test_scorers_judge_the_positive_class(clicks, labels):
    X, y = clicks
    named = np.take(labels, y)
    model = LogisticRegression().fit(X[:99], named[:99])
    chances = model.predict_proba(X)[:, 1]
    for name, group, expected in [
        ("neg_normalized_entropy", None, -metrics.normalized_entropy(y, chances)),
        ("neg_calibration_error", None, -abs(metrics.calibration_ratio(y, chances) - 1)),
        ("group_auc", "user", metrics.group_auc(y, chances, X["user"])),
    ]:
        assert metrics.get_scorer(name, group=group)(model, X, named) == pytest.approx(expected)
    of_first = metrics.get_scorer("neg_calibration_error", pos_label=labels[0])(model, X, named)
    assert of_first == pytest.approx(-abs(metrics.calibration_ratio(1 - y, 1 - chances) - 1))


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge()])
def test_groups_come_from_a_column_or_by_routing(clicks, model):
    X, y = clicks
    folds = list(GroupKFold(3).split(X, y, X["user"]))
    expected = [metrics.ndcg_at_k(y[r], X["x"][r], X["user"][r], k=3) for _, r in folds]
    for table, group in ((X, "user"), (pl.from_pandas(X), "user"), (X.to_numpy(), 1)):
        scorer = metrics.get_scorer("ndcg_at_k", group=group, k=3)
        assert cross_val_score(model, table, y, scoring=scorer, cv=folds) == pytest.approx(expected)
    with sklearn.config_context(enable_metadata_routing=True):
        scorer, params = metrics.get_scorer("ndcg_at_k", k=3), {"groups": X["user"]}
        found = cross_val_score(model, X, y, scoring=scorer, cv=GroupKFold(3), params=params)
    assert found == pytest.approx(expected)


def test_a_scorer_is_checked_when_it_is_made():
    with pytest.raises(ValueError, match="needs groups"):
        metrics.get_scorer("group_auc")
    with pytest.raises(TypeError, match="top"):
        metrics.get_scorer("map_at_k", group=0, top=3)
