"""The ranker on a cluster, with queries that span partitions."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_recsys import SecondOrderBoostingRanker

pytest.importorskip("distributed")
from sklearn_recsys.dask import _blocks, fit

pytestmark = pytest.mark.usefixtures("client")

BOUNDS = [0, 0, 1, 1203, 2500, 3333, 4100, 6000]


def searches(n_rows=6000, seed=0):
    """A query's rows lie anywhere."""
    rng = np.random.default_rng(seed)
    X, item = rng.normal(size=(n_rows, 3)), rng.integers(150, size=n_rows)
    merit = X[:, 0] + X[:, 1] * X[:, 2] + 1.5 * np.sin(item) + rng.normal(size=n_rows)
    return X, item, np.digitize(merit, [1, 2.5]), rng.integers(n_rows // 8, size=n_rows)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_one_block_gives_the_local_trees_and_bias(cut, storage):
    (X, _, y, query), (X_val, _, y_val, query_val) = searches(), searches(seed=1)
    X, weights = storage(X), 1.0 + query % 3
    given = {"query_id": query, "position": np.arange(6000) % 5}
    given |= {"X_val": storage(X_val), "y_val": y_val, "query_id_val": query_val}
    parts = dict(zip(given, cut(BOUNDS, *given.values()), strict=True))
    model = SecondOrderBoostingRanker(n_estimators=4)
    remote = fit(clone(model), *cut(BOUNDS, X, y, weights), **parts)
    model.fit(X, y, query_weight=weights, **given)
    assert_allclose(remote.predict(X), model.predict(X), atol=1e-9)
    assert_allclose(remote.position_bias_, model.position_bias_)
    assert_allclose(remote.validation_loss_, model.validation_loss_)
    assert np.ptp(model.position_bias_) > 0


def test_queries_come_together_through_several_stages(cut, monkeypatch):
    monkeypatch.setattr(_blocks, "FEWEST_ROWS", 500)
    monkeypatch.setattr(_blocks, "MOST_EXCHANGED", 3)
    X, _, y, query = searches()
    *rows, ids = cut(BOUNDS, X, y, query)
    remote = fit(SecondOrderBoostingRanker(n_estimators=3), *rows, query_id=ids)
    assert remote.train_loss_[-1] == pytest.approx(1 - remote.score(X, y, query_id=query))


def test_the_default_ranker_on_ids(cut, monkeypatch):
    monkeypatch.setattr(_blocks, "FEWEST_ROWS", 3000)
    (X, y, query), (X_test, y_test, query_test) = (
        (pd.DataFrame(X).assign(item=item.astype(str)).rename(columns=str), y, query)
        for X, item, y, query in (searches(), searches(20_000, 1))
    )
    model = SecondOrderBoostingRanker(learning_rate=0.3, n_iter_no_change=5, max_leaf_nodes=6)
    *rows, ids = cut(BOUNDS, X, y, query)
    remote, local = fit(clone(model), *rows, query_id=ids), model.fit(X, y, query_id=query)
    assert ("item",) in remote.statistic_groups_
    assert len(remote.validation_loss_)
    ours, theirs = (m.score(X_test, y_test, query_id=query_test) for m in (remote, local))
    assert ours > theirs - 0.01


def test_bad_queries_are_refused(cut):
    X, y, query = np.eye(4), np.array([0, 1, 0, 1]), np.array([0, 1, 1, 0])
    for given, message in [
        ({"y": y}, "needs query_id"),
        ({"y": 0 * y, "query_id": query}, "No row has a grade above 0"),
        ({"y": 40 * y, "query_id": query}, "grades of relevance"),
        ({"y": y, "query_id": np.array([0, 0, 1, np.nan])}, "query_id has a missing"),
        ({"y": y, "query_id": query, "sample_weight": 1.0 + y}, "Weights differ within a query"),
        ({"y": y, "query_id": query, "groups": y}, "groups differ within a query"),
    ]:
        parts = dict(zip(given, cut([0, 2, 4], *given.values()), strict=True))
        with pytest.raises(ValueError, match=message):
            fit(SecondOrderBoostingRanker(), *cut([0, 2, 4], X), **parts)
