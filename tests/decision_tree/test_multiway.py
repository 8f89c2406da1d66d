"""ID3 and C4.5 against published values, Weka's J48 and a slow twin."""

import io
import itertools
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import sklearn_recsys as sr
from sklearn_recsys.decision_tree._pessimistic import PessimisticPruner

from reference.single_tree import C45, entropy


def read_arff(path):
    header, data = re.split("(?im)^@data", path.read_text())
    kinds = dict(re.findall(r"(?im)^@attribute\s+'?([^'\s]+)'?\s+(.*)", header))
    options = {"comment": "%", "quotechar": "'", "skipinitialspace": True, "na_values": "?"}
    X = pd.read_csv(io.StringIO(data), names=list(kinds), dtype=str, **options)
    for name, kind in kinds.items():
        values = re.findall(r"[^{},'\s]+", kind)
        X[name] = X[name].astype(pd.CategoricalDtype(values) if "{" in kind else float)
    return X.iloc[:, :-1], X.iloc[:, -1].astype(str)


def summary(model, X, y):
    right = int((model.fit(X, y).predict(X) == y).sum())
    return model.get_n_leaves(), model.decision_path(X).shape[1], right


def test_the_gains_of_play_tennis(real_data):
    X, y = read_arff(real_data / "arff" / "weather.nominal.arff")
    gains, ratios = [], []
    for name in X:
        path = sr.ID3Classifier().cost_complexity_pruning_path(X[[name]], y)
        assert path.impurities[-1] == pytest.approx(0.940286, abs=1e-6)
        gains.append(path.impurities[-1] - path.impurities[0])
        ratios.append(gains[-1] / entropy(X[name].value_counts().to_numpy()))
    assert_allclose(gains, [0.246750, 0.029223, 0.151836, 0.048127], atol=1e-6)
    assert_allclose(ratios, [0.156428, 0.018773, 0.151836, 0.048849], atol=1e-6)
    assert summary(sr.ID3Classifier(), X, y) == (5, 8, 14)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("weather.nominal", (5, 8, 14)),
        ("weather.numeric", (5, 8, 14)),
        ("breast-cancer", (4, 6, 217)),
        ("labor", (3, 5, 50)),
        ("diabetes", (20, 39, 646)),
        ("soybean", (61, 93, 658)),
    ],
)
def test_c45_equals_j48(real_data, name, expected):
    assert summary(sr.C45Classifier(), *read_arff(real_data / "arff" / f"{name}.arff")) == expected


def test_c45_equals_j48_on_iris():
    model = sr.C45Classifier()
    assert summary(model, *load_iris(return_X_y=True)) == (5, 9, 147)
    nodes = model._model.tree.nodes
    assert nodes["threshold"][nodes["n_children"] > 0].tolist() == [0.6, 1.7, 4.9, 1.5]


def test_estimated_errors():
    estimate = PessimisticPruner(None, 0.25, True, False).estimated_errors
    found = itertools.starmap(estimate, [(1, 0), (6, 0), (16, 1), (14, 5), (10, 0.5)])
    assert_allclose(list(found), [0.75, 1.2378, 2.4757, 6.7611, 1.8535], atol=1e-4)


def mixed_table(seed, n_rows=150):
    """Columns 0 to 2 hold codes. Every other table has gaps."""
    rng = np.random.default_rng(seed)
    X = rng.integers([2, 3, 5, 9, 12], size=(n_rows, 5))
    effects = rng.normal(size=(5, 12, 2 + seed % 3))
    y = (effects[np.arange(5), X].sum(axis=1) + rng.gumbel(size=effects.shape[2])).argmax(axis=1)
    return np.where(rng.random(X.shape) < 0.1 * (seed % 2), np.nan, X), y


@pytest.mark.parametrize("seed", range(12))
def test_c45_equals_its_slow_twin(seed):
    X, y = mixed_table(seed)
    twin = C45(X, y, {0: 2, 1: 3, 2: 5})
    model = sr.C45Classifier(categorical_features=[0, 1, 2]).fit(X, y)
    leaves = np.array(twin.leaves(twin.root, np.ones(len(y))))
    assert model.get_n_leaves() == len(leaves)
    expected = sum(np.outer(w, twin.counts(w) / w.sum()) for w in leaves if w.any())
    assert_allclose(model.predict_proba(X), expected[:, model.classes_], atol=1e-9)


def test_raising_changes_some_of_those_trees():
    def size(seed, raises):
        model = sr.C45Classifier(categorical_features=[0, 1, 2], subtree_raising=raises)
        return model.fit(*mixed_table(seed)).get_n_leaves()

    changed = {seed % 2 for seed in range(12) if size(seed, True) != size(seed, False)}
    assert changed == {0, 1}  # with gaps and without


def test_an_unknown_value_goes_down_every_branch():
    X = pd.DataFrame({"c": ["a"] * 6 + ["b"] * 3 + [None] * 3})
    model = sr.C45Classifier().fit(X, [0] * 6 + [1] * 3 + [0, 0, 1])
    rows = [{"c": "a"}, {"c": "b"}, {}]
    assert_allclose(model.predict_proba(rows)[:, 1], [(2 / 3) / 8, (3 + 1 / 3) / 4, 1 / 3])
    assert_allclose(model.decision_path(rows).toarray(), [[1, 1, 0], [1, 0, 1], [1, 2 / 3, 1 / 3]])
    assert model.apply(rows).tolist() == [1, 2, 1]


@pytest.mark.parametrize("cls", [sr.ID3Classifier, sr.C45Classifier])
@pytest.mark.parametrize(("n_unused", "n_leaves"), [(1, 3), (64, 66), (65, 3)])
def test_an_empty_branch_predicts_as_its_parent(cls, n_unused, n_leaves):
    listed, cells = ["a", "b", *(f"u{i}" for i in range(n_unused))], ["a"] * 6 + ["b"] * 3
    for X in [
        pd.DataFrame({"c": pd.Categorical(cells, listed)}),
        pl.DataFrame({"c": pl.Series(cells, dtype=pl.Enum(listed))}),
    ]:
        model = cls().fit(X, [0] * 6 + [1] * 3)
        assert model.get_n_leaves() == n_leaves
        assert_allclose(model.predict_proba([{"c": "u0"}]), [[2 / 3, 1 / 3]])
        assert model.apply([{"c": "u0"}]) == 3


@pytest.mark.parametrize("cls", [sr.ID3Classifier, sr.C45Classifier])
def test_a_value_that_only_weightless_rows_hold_is_unseen(cls):
    X, y = pd.DataFrame({"c": list("aaaabbbz")}), [0, 0, 0, 0, 1, 1, 1, 1]
    model, without = cls().fit(X, y, [1] * 7 + [0]), cls().fit(X[:7], y[:7])
    assert model.get_n_leaves() == 2
    assert_array_equal(model.predict_proba(X), without.predict_proba(X))


def test_gain_falls_for_an_id_and_gain_ratio_does_not():
    y = np.arange(200) // 100
    X = pd.DataFrame({"id": (np.arange(200) // 2).astype(str), "hint": np.roll(y, 4).astype(str)})
    assert sr.ID3Classifier().fit(X, y).feature_importances_.tolist() == [1, 0]
    assert sr.C45Classifier().fit(X, y).feature_importances_.tolist() == [0, 1]


def test_id3_gives_missing_categories_a_branch():
    model = sr.ID3Classifier().fit(pd.DataFrame({"c": ["a", "a", "b", None]}), [0, 0, 1, 2])
    assert model.predict([{"c": "a"}, {"c": "b"}, {}, {"c": "new"}]).tolist() == [0, 1, 2, 2]


@pytest.mark.parametrize("seed", range(4))
def test_c45_on_a_sparse_matrix_with_gaps(seed):
    X, y = mixed_table(seed, 600)
    X -= 1  # zero lies among the values
    dense, sparse = (sr.C45Classifier().fit(store(X), y) for store in (np.array, sp.csr_array))
    assert_array_equal(sparse.predict_proba(sp.csr_array(X)), dense.predict_proba(X))
