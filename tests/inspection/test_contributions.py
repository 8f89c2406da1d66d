import itertools
import math
import pickle
import re
import runpy
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder

import sklearn_recsys as sr
from sklearn_recsys.datasets import make_clicks
from sklearn_recsys.inspection import explain

from support import ALL, NUMERIC, TREES, problem, seeded

LOG, CLICKED = make_clicks(1500, as_frame=True, random_state=0)
SMALL = {"n_estimators": 4, "max_depth": 4, "early_stopping": False, "random_state": 0}


def raw_scores(model, X):
    """With the classes first."""
    if hasattr(model, "decision_function"):
        return model.decision_function(X).T
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(X).T
        return shares[1] if len(shares) == 2 else shares
    return np.log(model.predict(X)) if getattr(model, "loss", "") == "poisson" else model.predict(X)


def dense(amounts):
    if isinstance(amounts, list):
        return np.array([part.toarray() for part in amounts])
    return amounts.toarray() if sp.issparse(amounts) else amounts


def summing(model, X):
    """The contributions, once they are known to add up."""
    explanation = explain(model, X)
    amounts = dense(explanation.contributions)
    assert_allclose(explanation.baseline + amounts.sum(axis=-1), raw_scores(model, X), 1e-9, 1e-9)
    return amounts


def shapley(worth, n):
    """By the definition. `worth` maps a set of players to an array."""
    sets = [frozenset(s) for k in range(n + 1) for s in itertools.combinations(range(n), k)]
    worths = {s: worth(s) for s in sets}

    def value(j):
        others = [s for s in sets if j not in s]
        return sum((worths[s | {j}] - worths[s]) / math.comb(n - 1, len(s)) for s in others) / n

    return np.stack([value(j) for j in range(n)], axis=-1)


def single_tree_worth(model, X):
    """Which rows a split sends where is taken from the tree's arrays, apart from any kernel."""
    (nodes, values, categories), rows = model._model.tree, encoded(model, X)

    def worth(known, node=0):
        split = nodes[node]
        if not split["n_children"]:
            return np.outer(values[node], np.ones(len(rows)))
        x, children = (
            rows[:, split["column"]],
            split["first_child"] + np.arange(split["n_children"]),
        )
        listed = categories[split["first_category"] :][: split["n_categories"]]
        is_gap = np.isnan(x) | ((x < 0) & (split["kind"] > 0))
        taken = [
            x > split["threshold"],
            np.isin(x, listed) ^ split["missing_branch"],
            np.searchsorted(nodes["code"][children], x),
        ][split["kind"]]
        taken = np.where(is_gap, split["missing_branch"], taken)
        spreads = (is_gap & isinstance(model, sr.C45Classifier)) | (split["column"] not in known)
        return sum(
            np.where(spreads, nodes[c]["weight"] / split["weight"], taken == i) * worth(known, c)
            for i, c in enumerate(children)
        )

    return worth


def booster_worth(model, X, players, values=None):
    rows, forest = encoded(model, X), model._model.forest
    values = forest.nodes["value"] if values is None else values

    def below(known, root, node):
        split = forest.nodes[root + node]
        if not split["left"]:
            return values[root + node]
        x, left = rows[:, split["column"]], split["left"]
        if players[split["column"]] not in known:
            goes_left = forest.nodes[root + left]["weight"] / split["weight"]
        elif split["n_categories"]:
            listed = forest.categories[split["first_category"] :][: split["n_categories"]]
            goes_left = np.isin(x, listed) != split["missing_left"]
        else:
            goes_left = np.where(np.isnan(x), split["missing_left"], x <= split["threshold"])
        return goes_left * below(known, root, left) + (1 - goes_left) * below(known, root, left + 1)

    def worth(known):
        totals = np.zeros((len(model._model.baseline), len(rows)))
        for tree, root in enumerate(forest.roots[:-1]):
            totals[tree % len(totals)] += below(known, root, 0)
        return totals

    return worth


def encoded(model, X):
    table = model._check_X(X)
    return table if isinstance(table, np.ndarray) else table.matrix(slice(None))


def table(seed, n_classes, n_rows=300):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n_rows))
    kind, size = rng.choice([*"abc", f"only{seed}"], n_rows), rng.choice([*"SML"], n_rows)
    signal = x * (kind > "a") + z * (size == "S") + (kind == "c") + rng.normal(0, 0.3, n_rows)
    X = pd.DataFrame({"x": x, "kind": kind, "z": z, "size": size})
    y = np.digitize(signal, [0, 1][: n_classes - 1]) if n_classes else np.exp(signal / 2)
    return X.mask(rng.random(X.shape) < 0.1), y


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (sr.CARTRegressor(max_depth=6), 0),
        (sr.CARTTree(), 3),
        (sr.ID3Classifier(), 2),
        (sr.C45Classifier(), 3),
        (sr.C45Classifier(pruning=None), 2),
    ],
    ids=repr,
)
def test_single_trees_equal_brute_force(model, n_classes):
    model, X = clone(model).fit(*table(0, n_classes)), table(1, n_classes, 70)[0]
    expected = shapley(single_tree_worth(model, X), 4)
    assert_allclose(summing(model, X), expected if n_classes > 2 else expected[-1], atol=1e-12)
    assert abs(expected).max(axis=(0, 1)).min() > 0.01


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (sr.SecondOrderBoosting(subsample=0.7, **SMALL), 2),
        (sr.SecondOrderBoosting(gamma=1.0, **SMALL), 3),
        (sr.GBDT(**SMALL), 3),
        *[(sr.GBDTRegressor(loss=loss, **SMALL), 0) for loss in ("huber", "quantile", "poisson")],
        (sr.SecondOrderBoostingRegressor(loss="absolute_error", **SMALL), 0),
        (sr.SecondOrderBoostingRanker(**SMALL), 3),
    ],
    ids=lambda item: getattr(item, "loss", ""),
)
def test_boosters_equal_brute_force(model, n_classes):
    is_ranker = isinstance(model, sr.SecondOrderBoostingRanker)
    queries = {"query_id": np.arange(300) // 10} if is_ranker else {}
    model, X = clone(model).fit(*table(0, n_classes), **queries), table(1, n_classes, 70)[0]
    expected = shapley(booster_worth(model, X, range(4)), 4)
    assert_allclose(summing(model, X), np.squeeze(expected), atol=1e-12)
    assert abs(expected).max() > 0.01


def test_statistics_count_as_their_column_and_crosses_are_shared():
    rng = np.random.default_rng(0)
    ids = rng.integers(40, size=(6000, 2))
    X = pd.DataFrame({"a": ids[:, 0].astype(str), "b": ids[:, 1] % 6, "x": rng.normal(size=6000)})
    y = rng.normal(size=(40, 6))[ids[:, 0], X["b"]] + ids[:, 0] % 3 + X["x"]
    model = sr.SecondOrderBoostingRegressor(max_crosses=1, **SMALL).fit(X, y)
    assert model.statistic_groups_ == [("a",), ("a", "b")]
    expected = shapley(booster_worth(model, X[:50], [0, 1, 2, 0, 0, 3, 3]), 4)[0]
    assert abs(expected[:, 3]).max() > 0.01
    expected = expected[:, :3] + np.outer(expected[:, 3], [0.5, 0.5, 0])
    assert_allclose(summing(model, X[:50]), expected, atol=1e-12)
    assert_array_equal(summing(model, X[:1].to_dict("records")), summing(model, X)[:1])


def test_boosters_equal_xgboost():
    xgboost = pytest.importorskip("xgboost")
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(2000, 12)).astype(float)
    y = (X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1) + rng.normal(0, 3, 2000) > 31).astype(int)
    shared = {"n_estimators": 3, "max_depth": 4, "learning_rate": 0.3, "base_score": 0.5}
    shared |= {"reg_lambda": 1.0, "min_child_weight": 1.0, "colsample_bytree": 1.0}
    ours = sr.SecondOrderBoosting(max_leaf_nodes=None, early_stopping=False, **shared).fit(X, y)
    theirs = xgboost.XGBClassifier(n_jobs=1, **shared).fit(X, y).get_booster()
    expected = theirs.predict(xgboost.DMatrix(X), pred_contribs=True)
    assert_allclose(summing(ours, X), expected[:, :-1], atol=1e-5)


def test_a_tree_of_a_thousand_levels_and_columns():
    """Only the row of zeros has a value, so the game is known: all columns must be absent."""
    n = 1200
    X, y = sp.eye(n + 1, n, format="csr"), np.arange(n + 1) == n
    model = sr.CARTRegressor().fit(X, y, np.append(np.ones(n), 1e-3))
    assert model.get_depth() == n
    weights = n + 1e-3 - np.arange(n + 1)
    z, (t, w) = weights[1:] / weights[:-1], np.polynomial.legendre.leggauss(n // 2)
    h = z[:, None] * (1 - t) / 2 + (1 + t) / 2
    assert_allclose(summing(model, X[[n, 0, 700]])[0], (1 - z) * (h.prod(axis=0) / h @ w / 2), 1e-9)


@pytest.mark.parametrize(
    "model",
    [
        *NUMERIC,
        sr.FMRegressor(solver="adagrad", degree=7),
        sr.FMRegressor(n_factors=0),
        sr.FFMClassifier(fields=[0, 0, 1, 2, 1, 0]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_linear_models_and_machines_equal_brute_force(model):
    X, y = problem(model)
    model, rows = seeded(model).set_params(max_iter=10).fit(2 * X, y), np.vstack([X[:20], X[0] * 0])
    amounts, columns = summing(model, rows), np.arange(6)
    if getattr(model, "solver", "") == "mcmc" and hasattr(model, "classes_"):
        V = model.factors_
        expected = rows * (model.coef_[0] + rows @ (V @ V.T * (1 - np.eye(6))) / 2)
        factors = (amounts * expected).sum(axis=1)[:-1] / (expected**2).sum(axis=1)[:-1]
        assert (factors > 0).all()
        expected[:-1] *= factors[:, None]
    else:
        expected = shapley(lambda known: raw_scores(model, rows * np.isin(columns, [*known])), 6)
    assert_allclose(amounts, expected, atol=1e-10)


@pytest.mark.parametrize("model", ALL, ids=lambda model: type(model).__name__)
def test_storage_changes_nothing_and_classes_come_first(model):
    X, y = problem(model)
    y = y + (X[:, 4] > 0) if y.dtype.kind == "i" else y
    model = seeded(model).fit(X, y)
    expected = summing(model, X)
    assert expected.shape[-2:] == X.shape
    for rows in sp.csc_matrix(X), sp.csr_array(X, dtype=np.float32):
        found = explain(model, rows).contributions
        assert all(map(sp.issparse, found if isinstance(found, list) else [found]))
        assert_allclose(dense(found), expected, atol=1e-14)
    assert_allclose(summing(model, np.asfortranarray(X, np.float32)), expected, atol=1e-14)


@pytest.mark.parametrize("model", [sr.FMClassifier(max_iter=2), sr.GBDT(**SMALL)], ids=repr)
def test_a_wide_matrix_stays_sparse(model):
    X = sr.FieldHasher(n_features=2**22).transform(LOG)
    model = seeded(model).fit(X, CLICKED)
    found = explain(model, X)
    assert found.contributions.shape == X.shape
    assert_allclose(found.baseline + found.contributions.sum(axis=1), raw_scores(model, X))


def test_threads_change_no_bit():
    model = sr.GBDT(**SMALL).fit(LOG, CLICKED)
    first, *others = (summing(model.set_params(n_jobs=n), LOG) for n in (1, 2, 3))
    assert_array_equal(others, [first, first])


@pytest.mark.parametrize("model", TREES, ids=lambda model: type(model).__name__)
def test_a_tree_without_splits_credits_nothing(model):
    assert not summing(seeded(model).fit(np.ones((4, 2)), [0, 1, 0, 0]), np.eye(2)).any()


@pytest.mark.parametrize("model", [sr.FTRLClassifier(), sr.FMClassifier(), sr.FFMClassifier()])
def test_hashed_pipelines_equal_brute_force_by_raw_column(model):
    """A column is absent when its value is missing."""
    names, crosses = ["site", "ad", "past_views", "device"], [("site", "device")]
    hasher = sr.FieldHasher(crosses=crosses if isinstance(model, sr.FTRLClassifier) else None)
    model = make_pipeline(hasher, seeded(model).set_params(max_iter=2)).fit(LOG[names], CLICKED)
    rows = LOG[names][:30]

    def worth(known):
        return raw_scores(model, rows.assign(**{names[j]: None for j in {0, 1, 2, 3} - known}))

    expected = shapley(worth, 4)
    for X in rows, pl.from_pandas(rows), rows.to_dict("records"):
        assert_allclose(summing(model, X), expected, atol=1e-10)
        assert explain(model, X).feature_names == names


def test_weights_on_leaves_equal_brute_force_by_raw_column():
    X, y = table(0, 2)
    booster = sr.GBDT(**SMALL).fit(X, y)
    model = make_pipeline(sr.LeafEncoder(FrozenEstimator(booster)), sr.FTRLClassifier()).fit(X, y)
    values = np.zeros(len(booster._model.forest.nodes))
    values[booster._model.forest.nodes["left"] == 0] = model[-1].coef_[0]
    expected = shapley(booster_worth(booster, X, range(4), values), 4)[0]
    assert_allclose(summing(model, X), expected, atol=1e-12)


@pytest.mark.parametrize("model", [sr.FTRLClassifier(max_iter=2), sr.FMClassifier(max_iter=2)])
def test_unions_of_encoders_are_explained_by_raw_column(model):
    leaves = sr.LeafEncoder(sr.GBDT(**SMALL), n_folds=3)
    members = [("ids", sr.FieldHasher(n_features=2**18)), ("none", "drop"), ("leaves", leaves)]
    union = FeatureUnion(members, transformer_weights={"leaves": 0.5})
    model = make_pipeline(union, "passthrough", seeded(model)).fit(LOG, CLICKED + LOG["hour"] // 20)
    expected = summing(model, LOG[:60])
    extra = ["(leaves)"] * isinstance(model[-1], sr.FMClassifier)
    assert explain(model, LOG[:1]).feature_names == [*LOG, *extra]
    assert_allclose(summing(model, LOG[:60].iloc[:, ::-1].to_dict("records")), expected, atol=1e-12)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_leaves_of_a_matrix(store):
    X, y = problem(sr.GBDT())
    leaves = sr.LeafEncoder(sr.GBDT(**SMALL))
    model = make_pipeline(leaves, sr.FTRLClassifier()).fit(store(X), y)
    assert summing(model, store(X)).shape == X.shape
    assert sp.issparse(explain(model, store(X)).contributions) == (store is sp.csr_array)
    assert explain(model, store(X)).top()[0][0].startswith("x")
    model = make_pipeline(leaves, sr.FMClassifier(max_iter=2)).fit(store(X), y)
    assert explain(model, store(X)).top()[0][0].startswith("booster")


@pytest.mark.parametrize("model", [sr.FTRLClassifier(), sr.FMClassifier(), sr.FFMClassifier()])
@pytest.mark.parametrize("row", [{}, {"site": None}, {"site": "new", "other": ["a", "b"]}])
def test_a_row_with_nothing_known_is_all_baseline(model, row):
    model = make_pipeline(sr.FieldHasher(), seeded(model)).fit([{"site": s} for s in "ab"], [0, 1])
    assert not summing(model, [row]).any()
    assert explain(model, [row]).top() == []


def test_other_pipelines_are_explained_by_the_columns_of_the_model():
    X = LOG[["device"]]
    model = make_pipeline(OneHotEncoder(), sr.FTRLClassifier()).fit(X, CLICKED)
    assert explain(model, X).top(3)[0][0] == f"device_{X['device'][3]}"
    model = make_pipeline(make_union(sr.FieldHasher(n_features=64)), sr.CARTTree()).fit(X, CLICKED)
    assert summing(model, X).shape == (1500, 64)


def test_top_lists_the_largest_for_the_predicted_class():
    X, y = table(0, 3)
    model = sr.GBDT(**SMALL).fit(X, np.array([*"pqr"])[y])
    found = pickle.loads(pickle.dumps(explain(model, X[:9], feature_names=[*"abcd"])))
    for row, label in enumerate(model.predict(X[:9])):
        amounts = zip("abcd", found.contributions["pqr".index(label), row], strict=True)
        expected = sorted(amounts, key=lambda item: -abs(item[1]))[:2]
        assert found.top(row, 2) == found.top(row - 9, 2, label=label) == expected
    for name, value in ("row", 9), ("k", 0), ("label", "s"):
        with pytest.raises(ValueError, match=f"{name} must be"):
            found.top(**{name: value})


def test_refusals_name_their_cause():
    with pytest.raises(NotFittedError):
        explain(sr.GBDT(), [[1]])
    with pytest.raises(TypeError, match="best_estimator_"):
        explain(Ridge().fit([[1]], [1]), [[1]])
    model = sr.FTRLRegressor().fit([[1], [2]], [1, 2])
    with pytest.raises(ValueError, match="X has 2 features"):
        explain(model, [[1, 2]])
    with pytest.raises(ValueError, match="feature_names must be"):
        explain(model, [[1]], feature_names=["a", "b"])
    model = make_pipeline(sr.FieldHasher(), sr.FTRLRegressor()).fit(np.eye(300), np.arange(300))
    with pytest.raises(ValueError, match="256 columns"):
        explain(model, np.eye(300))


def test_the_click_model_example(capsys):
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "click_model.py"))
    printed = capsys.readouterr().out
    base_rate = np.full(len(names["new"]), names["past_clicked"].mean())
    loss = float(re.search(r"log loss (\S+)", printed)[1])
    assert loss < 0.97 * log_loss(names["new_clicked"], base_rate)
    assert len(re.findall(r"^[+-]\d\.\d\d  \w+ = ", printed, re.MULTILINE)) == 5
    assert summing(names["model"], names["new"][:50]).shape == (50, 8)


def test_an_explanation_follows_a_warm_start_and_keeps_no_model_alive():
    X = np.random.default_rng(0).normal(size=(100, 3))
    model, gone = sr.GBDTRegressor(warm_start=True), []
    for n_estimators in 2, 4:
        explanation = explain(model.set_params(n_estimators=n_estimators).fit(X, X[:, 0]), X)
        assert_allclose(explanation.baseline + explanation.contributions.sum(1), model.predict(X))
        gone.append(weakref.ref(model._model))
    assert gone[0]() is None
