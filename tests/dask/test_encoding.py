"""Target encoding from sums, and the default booster that is built on it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss

from sklearn_recsys import SecondOrderBoosting
from sklearn_recsys._data.dataset import Dataset
from sklearn_recsys._data.encoded import ColumnTable
from sklearn_recsys._loss.objective import Objective
from sklearn_recsys.boosting._encoding import out_of_fold, sharded
from sklearn_recsys.boosting._encoding.out_of_fold import OutOfFoldEncoder, outcomes_of
from sklearn_recsys.boosting._encoding.sharded import (
    FoldSums,
    FoldTable,
    Outcomes,
    SampleEncoder,
    Tally,
)

pytest.importorskip("distributed")
from sklearn_recsys.dask import _blocks, fit

N_ROWS = 6000
BOUNDS = [0, 0, 1, 2500, 4000, N_ROWS]
QUICK = SecondOrderBoosting(learning_rate=0.4, max_leaf_nodes=4, max_crosses=1, n_iter_no_change=3)


def table_of_blocks(X, folds, weighted, columns, in_time=False, has_groups=False):
    blocks = np.array_split(np.arange(len(folds)), 3)
    candidates = Tally.merged([Tally.of(X.take(rows), columns) for rows in blocks]).candidates()
    parts = [FoldSums.of(X.take(r), folds[r], weighted[:, r], columns, candidates) for r in blocks]
    total = FoldSums.added([FoldSums.added(parts[:2], candidates), parts[2]], candidates)
    return FoldTable.of(columns, candidates, total, np.bincount(folds), in_time, has_groups)


def assert_same_but_for_rounding(ours, theirs):
    differences = np.abs(np.array(ours, int) - theirs)
    assert differences.max() <= 1
    assert differences.mean() < 0.002
    assert np.ptp(ours) > 10


@pytest.mark.parametrize("in_time", [False, True])
@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("columns", [(0,), (0, 1)])
def test_sums_by_block_give_the_local_encoding(columns, n_classes, in_time):
    rng = np.random.default_rng(0)
    ids, numbers = rng.zipf(1.2, 30_000) % 15_000 - 1, rng.choice([0, 2.5, np.nan], 30_000)
    X = ColumnTable([ids.astype(np.int32), numbers], [], (30_000, 2))
    y = np.sin(ids) + rng.standard_t(2, 30_000)
    y = np.digitize(y, [0, 2]).astype(float) if n_classes else y.round(2)
    objective = Objective("log_loss", 3) if n_classes else Objective("squared_error")
    weights, folds = rng.uniform(1, 9, 30_000), rng.integers(9, size=30_000).astype(np.uint8)
    outcomes, data = outcomes_of(objective, y, weights, ranks=False), Dataset(X, y, weights)
    expected, of_rows = OutOfFoldEncoder(X, outcomes, weights, folds, None, in_time).fit(columns)
    weighted = Outcomes.through(objective, data, outcomes).weighted(data)
    found = table_of_blocks(X, folds, weighted, columns, in_time)
    assert_same_but_for_rounding(found.columns_for(X, folds, {}), of_rows)
    ours, theirs = (np.lexsort(table.values.T) for table in (found.table, expected))
    assert_array_equal(found.table.values[ours], expected.values[theirs])
    assert_same_but_for_rounding(found.table.quantized[ours], expected.quantized[theirs])
    assert_allclose(found.table.steps, expected.steps, rtol=1e-4)


def test_a_full_table_keeps_the_commonest_ids_with_all_their_rows(monkeypatch):
    monkeypatch.setattr(out_of_fold, "MAX_ENTRIES", 50)
    monkeypatch.setattr(sharded, "MOST_TALLIED", 100)
    ids = np.random.default_rng(0).permutation(np.append(np.arange(40).repeat(15), range(40, 2000)))
    X, folds = ColumnTable([ids], [], (len(ids), 1)), np.arange(len(ids)) % 9
    assert len(Tally.merged([Tally.of(X, (0,))]).keys) == 100
    table = table_of_blocks(X, folds, np.array([np.ones(len(ids)), np.sin(ids)]), (0,)).table
    assert sorted(table.values[:, 0]) == list(range(40))
    assert set(table.quantized[:, 0]) == {16}  # four for each doubling of 1 + 15


def test_a_sample_leaves_no_recurring_id_without_its_encoding():
    """Each id has one row in the sample. Those of the first column have ten in all."""
    ids = np.arange(2000, dtype=np.int32)
    data = Dataset(ColumnTable([ids, ids], [], (2000, 2)), ids % 2.0)
    encoder = SampleEncoder(
        data, None, Objective("log_loss", 2), {0: 9999, 1: 99_990}, 0, 1, 99_990
    )
    assert encoder.learn(0, set(), set())[0].sources == [(0,), (0,)]


def clicks(n_rows=N_ROWS, seed=0):
    """Users and ads have effects, and so have the pairs of an ad and a site."""
    effects, rng = np.random.default_rng(9).normal(size=(3, 400)), np.random.default_rng(seed)
    user, ad, site = (rng.integers(n, size=n_rows) for n in (400, 20, 20))
    chances = expit(effects[0, user] + effects[1, ad] + 1.5 * effects[2, 20 * ad + site] - 1)
    log = pd.DataFrame({"user": user, "ad": ad, "site": site}).map("id{}".format)
    return log, pd.Series(rng.random(n_rows) < chances)


@pytest.mark.parametrize("told", ["nothing", "a sample", "X_val", "time", "groups+time", "weights"])
def test_the_default_booster_is_as_good_as_a_local_one(client, cut, monkeypatch, told):
    monkeypatch.setattr(_blocks, "FEWEST_ROWS", 2000)
    if told == "a sample":
        monkeypatch.setattr(_blocks, "LARGEST_SAMPLE", 3000)
    (X, y), (X_test, y_test), order = clicks(), clicks(20_000, 1), np.arange(N_ROWS)
    given = {
        "time": {"time": order // 10},
        "groups+time": {"time": order // 10, "groups": order // 7},
        "weights": {"sample_weight": np.where(y, 1.0, 20.0)},
        "X_val": dict(zip(("X_val", "y_val"), clicks(seed=2), strict=True)),
    }.get(told, {})
    parts = dict(zip(given, cut(BOUNDS, *given.values()), strict=True))
    remote, local = fit(clone(QUICK), *cut(BOUNDS, X, y), **parts), clone(QUICK).fit(X, y, **given)
    assert remote.statistic_groups_ == local.statistic_groups_
    assert ("ad", "site") in remote.statistic_groups_
    weights = np.where(y_test, 1, 20) if told == "weights" else None
    ours, theirs = (
        log_loss(y_test, model.predict_proba(X_test), sample_weight=weights)
        for model in (remote, local)
    )
    assert ours < 1.015 * theirs  # local fits with other seeds differ by as much
    first = remote._model.trees()[0].nodes  # of the linear start
    assert len(set(first["column"][first["left"] > 0])) == 1
    assert remote.train_loss_[2] == pytest.approx(local.train_loss_[2], rel=0.02)


def test_a_group_learns_nothing_from_itself(client, cut, monkeypatch):
    monkeypatch.setattr(_blocks, "FEWEST_ROWS", 2000)
    rng = np.random.default_rng(0)
    session = rng.integers(2000, size=N_ROWS)  # each lies in all partitions
    user = session // 2
    y = (rng.normal(size=1000)[user] + rng.normal(size=2000)[session]) > 0
    X = pd.DataFrame({"user": user.astype(str), "noise": rng.normal(size=N_ROWS)})
    model = clone(QUICK).set_params(n_estimators=10, early_stopping=False, n_iter_no_change="auto")
    X_parts, y_parts, groups = cut(BOUNDS, X, y, session)
    remote = fit(clone(model), X_parts, y_parts, groups=groups)
    honest, leaky = (clone(model).fit(X, y, groups=g).train_loss_[-1] for g in (session, None))
    assert remote.statistic_groups_ == [("user",)]
    assert abs(remote.train_loss_[-1] - honest) < (honest - leaky) / 5


@pytest.mark.parametrize("has_time", [True, False])
def test_clocks_are_treated_as_in_a_local_fit(client, cut, has_time):
    rng, day = np.random.default_rng(0), np.arange(N_ROWS) // 20
    X = np.column_stack([day, rng.normal(size=N_ROWS)])
    y = X[:, 1] + np.sin(day / 40) + rng.normal(size=N_ROWS) > 0
    X = pd.DataFrame(X, columns=["day", "x"])
    X_parts, y_parts, time = cut(BOUNDS, X, y, day)
    if has_time:
        remote = fit(clone(QUICK), X_parts, y_parts, time=time)
        assert_allclose(remote.predict_proba(X), clone(QUICK).fit(X, y, time=day).predict_proba(X))
    else:
        with pytest.warns(UserWarning, match="Column 'day' counts up like a clock"):
            remote = fit(clone(QUICK), X_parts, y_parts)
    nodes = [tree.nodes[tree.nodes["left"] > 0] for tree in remote._model.trees()]
    assert all(0 not in own["column"] for own in nodes[:7])
    thresholds = np.concatenate([own["threshold"][own["column"] == 0] for own in nodes])
    assert 300 / 17 < thresholds.min() < thresholds.max() < 300 - 300 / 17


def test_a_categorical_clock_is_hidden_even_if_nothing_is_encoded(client, cut):
    rng, day = np.random.default_rng(0), np.arange(600) // 60
    X = pd.DataFrame({"day": day.astype(str), "x": rng.normal(size=600)})
    y, model = X["x"] + np.sin(day) > 0, SecondOrderBoosting(learning_rate=0.5, max_leaf_nodes=3)
    X_parts, y_parts, time = cut([0, 250, 600], X, y, day)
    remote = fit(model.set_params(early_stopping=True), X_parts, y_parts, time=time)
    assert remote.feature_importances_[0] == 0
    assert_allclose(remote.predict_proba(X), clone(model).fit(X, y, time=day).predict_proba(X))
