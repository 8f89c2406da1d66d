import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline, make_union

import sklearn_recsys as sr
from sklearn_recsys.inspection import strongest_pairs

from support import seeded

MACHINES = [
    sr.FMRegressor(solver="als"),
    sr.FMRegressor(solver="mcmc"),
    sr.FMRegressor(solver="adagrad", degree=3),
    sr.FMClassifier(),
    sr.FFMClassifier(fields=np.arange(60) % 4),
]


@pytest.mark.parametrize("model", MACHINES, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("k", [1, 25, 5000])
def test_pairs_equal_a_search_of_all(model, k):
    X = 3 * sp.csr_array(sp.random(400, 60, density=0.08, random_state=0))
    y = np.digitize(X[:, :30].sum(axis=1) * X[:, 30:].sum(axis=1), [4, 12])
    model = seeded(model).set_params(max_iter=5).fit(X, y)
    V, label = model.factors_, None
    if hasattr(model, "classes_"):
        V, label = V[1], 1
    if hasattr(model, "fields_"):
        V = V[:, model.fields_]
        weights = np.einsum("ijf,jif->ij", V, V)
    else:
        weights = V @ V.T
    for rows in None, X[:30]:
        meets = np.ones((60, 60)) if rows is None else (rows.T @ rows).toarray()
        pairs = [pair for pair in itertools.combinations(range(60), 2) if meets[pair]]
        pairs = sorted(pairs, key=lambda pair: -abs(weights[pair]))[:k]
        found = strongest_pairs(model, rows, k=k, label=label)
        assert [pair[:2] for pair in found] == [(f"x{i}", f"x{j}") for i, j in pairs]
        assert_allclose([pair[2] for pair in found], [weights[pair] for pair in pairs])


def test_hashed_features_are_named_by_their_values():
    rows = itertools.product(["news", "mail"], [7], [0.3, 2.5], [["a"], ["a", "b"]], [0.5])
    log = pd.DataFrame(list(rows) * 5, columns=["site", "hour", "price", "tags", "size"])
    hasher = sr.FieldHasher(raw_features=["size"], crosses=[("site", "size")])
    model = make_pipeline(hasher, sr.FMRegressor(random_state=0, max_iter=5))
    model.fit(log, np.arange(40) % 3)
    expected = {"site=news", "site=mail", "hour=7", "hour~7", "price~0.3", "price~2.5", "size"}
    expected |= {"tags=a", "tags=b", "site=news x size=0.5", "site=mail x size=0.5"}
    for X in log, log.to_dict("records"), pl.from_pandas(log):
        found = strongest_pairs(model, X, k=1000)
        assert {name for pair in found for name in pair[:2]} == expected
        assert {"site=news", "site=mail"} not in [set(pair[:2]) for pair in found]
    (weight,) = (pair[2] for pair in found if set(pair[:2]) == {"site=mail", "tags=b"})
    first, second = (
        hasher.transform([row]).indices[0] for row in ({"site": "mail"}, {"tags": "b"})
    )
    assert weight == pytest.approx(np.dot(*model[-1].factors_[[first, second]]))


def test_leaves_keep_their_names():
    X, y = pd.DataFrame({"kind": [*"abcd"] * 30}), [0, 1, 1, 0] * 30
    union = make_union(sr.FieldHasher(), sr.LeafEncoder(sr.GBDT(n_estimators=1)))
    model = make_pipeline(union, sr.FMClassifier(max_iter=2)).fit(X, y)
    assert {(a[:5], b[:7]) for a, b, _ in strongest_pairs(model, X)} == {("kind=", "booster")}


def test_many_features_are_searched_unless_none_stands_out():
    X, y = sp.eye(40_000, format="csr"), np.arange(40_000) % 2
    model = sr.FMClassifier(n_factors=1, max_iter=1, random_state=0).fit(X, y)
    longest = np.sort(abs(model.factors_[:, 0]))[-2:]
    assert abs(strongest_pairs(model)[0][2]) == pytest.approx(longest.prod())
    with pytest.raises(ValueError, match="Pass X"):
        strongest_pairs(model.set_params(n_factors=64).fit(X, y))


def test_no_pairs_and_refusals():
    X, y = np.eye(3), [0, 1, 2]
    model = sr.FMClassifier().fit(X, y)
    assert strongest_pairs(model, X, label=0) == strongest_pairs(model, 0 * X, label=0) == []
    assert strongest_pairs(sr.FMRegressor(n_factors=0).fit(X, y)) == []
    with pytest.raises(ValueError, match=r"label must be one of the classes \[0, 1, 2\]"):
        strongest_pairs(model)
    with pytest.raises(TypeError, match="no weights for pairs"):
        strongest_pairs(sr.FTRLRegressor().fit(X, y))
