"""Target statistics, crosses and the "auto" parameters."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss

import sklearn_recsys as sr
from sklearn_recsys._data.dataset import Dataset
from sklearn_recsys._data.encoded import ColumnTable
from sklearn_recsys._data.split import Split
from sklearn_recsys.boosting import _design, _encoding
from sklearn_recsys.boosting._encoding.combinations import cross
from sklearn_recsys.boosting._encoding.out_of_fold import N_FOLDS, OutOfFoldEncoder
from sklearn_recsys.boosting._encoding.pilot import Pilot
from sklearn_recsys.boosting._encoding.tables import EncodingTable, TargetEncoding

from support import output, problem, snapshot

both = pytest.mark.parametrize("cls", [sr.GBDT, sr.SecondOrderBoosting])


def clicks(n_rows=6000, seed=0):
    """Users have an effect, and so has the pair of site and hour, though neither alone."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    user, site, hour = rng.integers([[600], [20], [12]], size=(3, n_rows))
    price = rng.normal(size=n_rows)
    logit = world.normal(size=600)[user] + world.choice([-1.5, 1.5], (20, 12))[site, hour] + price
    X = pd.DataFrame({"user": user.astype(str), "site": site.astype(str), "hour": hour})
    return X.assign(price=price), rng.random(n_rows) < expit(logit), logit


def held_out_loss(model, change=lambda X: X):
    (X, y, _), (X_test, y_test, _) = clicks(), clicks(seed=1)
    return log_loss(y_test, model.fit(change(X), y).predict_proba(change(X_test)))


@both
def test_statistics_and_crosses_each_pay(cls):
    model = cls()
    loss = held_out_loss(model)
    assert {("user",), ("site", "hour")} <= set(model.statistic_groups_)
    without_crosses = held_out_loss(model.set_params(max_crosses=0))
    assert all(len(group) == 1 for group in model.statistic_groups_)
    assert loss < 0.95 * without_crosses
    assert loss < 0.95 * held_out_loss(model.set_params(target_statistics=False))
    assert model.statistic_groups_ == []


@pytest.mark.parametrize(("hour", "stays"), [(int, False), (str, True)])
def test_only_a_cross_with_numbers_has_to_help_the_pilot(monkeypatch, hour, stays):
    monkeypatch.setattr(Pilot, "beats", lambda self, other: False)
    X, y, _ = clicks()
    model = sr.SecondOrderBoosting(random_state=0).fit(X.astype({"hour": hour}), y)
    assert (("site", "hour") in model.statistic_groups_) == stays


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, n: rng.integers(2**60, size=n).astype(str),
        lambda rng, n: rng.integers(2**40, size=n),
        lambda rng, n: rng.integers(n // 4, size=n).astype(str),
        lambda rng, n: rng.normal(size=n),
    ],
    ids=["unique ids", "unique numbers", "repeated ids", "numbers"],
)
def test_noise_neither_hurts_nor_ranks(noise):
    model, rng = sr.SecondOrderBoosting(), np.random.default_rng(5)
    clean = held_out_loss(model)
    assert held_out_loss(model, lambda X: X.assign(noise=noise(rng, len(X)))) < 1.015 * clean
    *real, of_noise = model.feature_importances_
    assert of_noise < min(real) / 2
    assert sum(real) + of_noise == pytest.approx(1)


def small_fitter(outcomes, seed=0):
    rng = np.random.default_rng(seed)
    columns = [rng.integers(-1, 9, 400, np.int32), rng.choice([np.nan, -0.0, 0.0, 7.0], 400)]
    weights, folds = rng.random(400) + 0.5, rng.integers(N_FOLDS + 1, size=400)
    X = ColumnTable(columns, [0, 1], (400, 2))
    return (
        OutOfFoldEncoder(X, outcomes[None], weights, folds),
        X,
        weights / np.median(weights),
        folds,
    )


def test_statistics_equal_a_slow_twin():
    outcomes = np.random.default_rng(1).normal(size=400)
    fitter, X, weights, folds = small_fitter(outcomes)
    table, (counts, means) = fitter.fit((0, 1))
    cell = np.nan_to_num(X.matrix(slice(None)), nan=-9)
    same = (cell[:, None] == cell).all(axis=2)
    visible = same & (folds[:, None] != folds) & (folds != N_FOLDS)

    def mean_over(rows, prior=None):
        return rows @ (weights * outcomes) / (rows @ weights + (prior or best_prior))

    def error(prior):
        return (weights * (mean_over(visible, prior) - outcomes) ** 2)[folds != N_FOLDS].sum()

    best_prior = min([3, 6, 12, 24, 48, 96, 192], key=error)
    step = np.sqrt(np.mean(mean_over(visible) ** 2)) / 6
    assert_array_equal(means, np.rint(mean_over(visible) / step))
    assert_array_equal(counts, np.rint(4 * np.log2(same.sum(axis=1))) * visible.any(axis=1))
    expected = np.rint([4 * np.log2(1 + same.sum(axis=1)), mean_over(same) / step])
    statistics = TargetEncoding([table])
    assert_array_equal(statistics.extend(X).columns[2:], expected)
    assert_array_equal(statistics.extend(X.matrix(slice(None)))[:, 2:], expected.T)
    assert_array_equal(statistics.extend(np.array([[-2, 7], [3, 8]]))[:, 2:], 0)


@pytest.mark.parametrize("known", [[-1, 0, 5], [0, 1e6], [-3, 1], [0.5, 1], [np.nan, 1], [np.inf]])
def test_a_table_of_one_column_finds_only_its_own_values(known):
    quantized = np.arange(1, 2 * len(known) + 1, dtype=np.int8).reshape(-1, 2)
    table = EncodingTable((0,), np.array(known, float)[:, None], quantized, np.ones(1))
    asked = np.array([-np.inf, -3, -2, -1, -0.0, 1e-30, 0.5, 1, 5, 6, 1e6, np.inf, np.nan] * 9)
    is_same = np.isclose(asked[:, None], known, 0, 0, equal_nan=True)
    found = TargetEncoding([table, table]).extend(asked[:, None])[:, 1:]
    assert_array_equal(found, np.tile(is_same @ quantized, 2))


@pytest.mark.parametrize(("columns", "step", "drops"), [(2, 1.2e-3, 0), (2, 1e-3, 1), (1, 1e-3, 0)])
def test_a_large_cross_drops_the_entries_that_explain_next_to_nothing(columns, step, drops):
    counts = np.repeat([1, 1000], [20_000, 1])
    means, steps = [np.repeat([6, 10], [20_000, 1])], [step]
    # A lone row's entry explains (6 * step)**2 / 2 of the variance, in one row of 21,000.
    too_rare = _encoding.out_of_fold.too_rare_count((0, 1)[:columns], counts, means, steps)
    assert np.count_nonzero(counts <= too_rare) == 20_000 * drops


def test_the_rarest_cells_are_left_out_past_the_limit(monkeypatch):
    monkeypatch.setattr(_encoding.out_of_fold, "MAX_ENTRIES", 10)
    fitter, X, *_ = small_fitter(np.random.default_rng(1).normal(size=400))
    table, (counts, _) = fitter.fit((0, 1))
    assert 0 < len(table.values) <= 10
    assert not counts[TargetEncoding([table]).extend(X).columns[2] == 0].any()


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "absolute_error", "log_loss"])
def test_every_task_uses_the_cross(loss):
    (X, _, logit), (X_test, _, logit_test) = clicks(4000), clicks(2000, seed=1)
    y, y_test = (np.digitize(values, [-1, 1]) for values in (logit, logit_test))
    model = sr.SecondOrderBoosting(loss=loss, n_estimators=40).fit(X, y)
    assert ("site", "hour") in model.statistic_groups_
    assert model.score(X_test, y_test) > 0.6


def test_threads_zero_weights_and_storage_change_nothing():
    X, y, _ = clicks(12_000)
    model = sr.SecondOrderBoosting(learning_rate=0.4)
    expected = snapshot(clone(model).set_params(n_jobs=1).fit(X, y))["model"]
    assert_equal(snapshot(model.set_params(n_jobs=3).fit(X, y))["model"], expected)
    predictions = output(model, X)
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), predictions)
    junk = X[:500].assign(user="junk", price=1e9)
    model.fit(pd.concat([X, junk]), np.append(y, ~y[:500]), np.repeat([1, 0], [len(X), 500]))
    assert_allclose(output(model, X), predictions, rtol=1e-9)


def test_an_unseen_id_is_not_a_missing_one():
    X, y, _ = clicks()
    X.loc[::5, "user"], y[::5] = None, True
    model = sr.SecondOrderBoosting().fit(X, y)
    unseen, missing = (output(model, X[:300].assign(user=u))[:, 1].mean() for u in ("new", None))
    assert unseen < 0.7 < 0.9 < missing


def test_a_new_id_is_average_although_every_known_one_is_common():
    rng = np.random.default_rng(0)
    user = rng.permutation(np.repeat(np.arange(300), np.arange(300) // 10 + 5))
    effects = np.where(np.arange(300) < 20, -3, rng.normal(size=300))  # the rarest are unusual
    X, y = pd.DataFrame({"user": user.astype(str)}), effects[user] + rng.normal(size=len(user))
    model = sr.SecondOrderBoostingRegressor().fit(X, y)
    assert model.predict([{"user": "new"}])[0] == pytest.approx(y.mean(), abs=0.7)


@pytest.mark.parametrize("n_classes", [20, 40])
def test_a_column_tells_any_number_of_classes_apart(n_classes):
    y = np.arange(1200) % n_classes
    X = pd.DataFrame({"c": y.astype(str)})
    assert sr.GBDT(n_estimators=3).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("n_categories", [17, 120])
def test_categories_that_matter_only_in_an_interaction_are_split_into_sets(n_categories):
    rng = np.random.default_rng(0)
    c, x = rng.integers(n_categories, size=5000), rng.normal(size=5000)
    X, y = pd.DataFrame({"c": c.astype(str), "x": x}), np.where(c % 2, x, -x)
    model = sr.SecondOrderBoostingRegressor(learning_rate=0.3).fit(X[:4000], y[:4000])
    assert model.score(X[4000:], y[4000:]) > 0.8


def test_oversampled_rows_count_as_weights():
    (X, y, _), X_test = clicks(3000), clicks(300, seed=1)[0]
    rows = np.append(np.arange(3000), np.tile(np.flatnonzero(y), 4))
    expected = output(sr.SecondOrderBoosting().fit(X, y, 1 + 4 * y), X_test)
    assert_allclose(output(sr.SecondOrderBoosting().fit(X.iloc[rows], y[rows]), X_test), expected)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_copies_of_numeric_rows_do_not_mislead_the_holdout(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y, twice = rng.random(3000) < expit(X[:, 0]), np.tile(np.arange(1500), 2)
    model = sr.SecondOrderBoosting(learning_rate=0.3).fit(form(X[twice]), y[twice])
    assert log_loss(y[1500:], output(model, X[1500:])) < 0.65
    weighted = clone(model).fit(X[:1500], y[:1500], np.full(1500, 2))
    assert_array_equal(output(model, X), output(weighted, X))


@pytest.mark.parametrize("form", ["numbers", "categories"])
def test_rows_that_meet_by_chance_are_not_taken_for_copies(form):
    X = np.random.default_rng(0).integers(4, size=(1500, 5))
    y = np.sin(X @ np.arange(1, 6) / 5) + (X[:, 0] == X[:, 1])
    X = X if form == "numbers" else pd.DataFrame(X).astype("category")
    model = sr.GBDTRegressor(learning_rate=0.5).fit(X, y)
    assert len(model.validation_loss_)  # merged, the rows would be too few to hold any out


def test_integers_that_float64_joins_are_joined_in_training_too():
    X, y, _ = clicks(3000)
    ids, model = X["user"].astype("int64") * 3 + 10**18, sr.SecondOrderBoosting(n_estimators=10)
    expected = snapshot(clone(model).fit(X.assign(user=ids.astype(float)), y))["model"]
    assert_equal(snapshot(model.fit(X.assign(user=ids), y))["model"], expected)


def test_the_dtype_of_whole_numbers_changes_no_statistic():
    rng = np.random.default_rng(0)
    values = rng.integers(16, size=(3000, 6))
    y = rng.normal(size=(6, 16))[np.arange(6), values].sum(axis=1)
    model, X = sr.GBDTRegressor(n_estimators=1), pd.DataFrame(5 * values).rename(columns=str)
    narrow, wide = (model.fit(X.astype(t).assign(c="a"), y).statistic_groups_ for t in ("i4", "i8"))
    assert narrow == wide


@pytest.mark.parametrize("sizes", [(3, 5), (40, 900), (900, 40), (900, 900)])
def test_crossed_cells_are_numbered_as_they_appear(sizes):
    first, second = np.random.default_rng(0).integers(sizes, size=(1000, 2), dtype="i4").T.copy()
    expected, pairs = pd.factorize(first * 1000 + second)
    assert_equal(cross(first, second, *sizes), (expected, len(pairs)))


def test_held_out_rows_rejoin_in_their_places():
    weights = np.array([0, 1, 2, 0, 0, 3, 4, 0, 5, 6.0])
    split = Split(Dataset(None, np.arange(10.0), weights), np.array([1, 5, 6, 9]), None)
    assert_array_equal(split.training.y, [2, 8])
    split.rejoin()
    assert_array_equal(split.rows(), weights > 0)
    assert_array_equal(
        [split.training.y, split.training.weights], [np.flatnonzero(weights), np.arange(1, 7)]
    )


def test_an_aggregated_log_is_learned():
    X, y, _ = clicks(40_000)
    counts = X.assign(y=y).groupby(["user", "y"]).size().reset_index(name="n")
    model = sr.SecondOrderBoosting().fit(counts[["user"]], counts["y"], counts["n"])
    X_test, y_test, _ = clicks(seed=1)
    raw = sr.SecondOrderBoosting().fit(X[["user"]], y)
    ours, theirs = (log_loss(y_test, output(m, X_test[["user"]])) for m in (model, raw))
    assert ours < min(1.01 * theirs, 0.97 * np.log(2))


def test_one_wild_weight_or_target_hides_no_column():
    X, _, logit = clicks(3000)
    model, first = sr.SecondOrderBoostingRegressor(n_estimators=1), np.arange(3000) == 0
    for y, weights in (logit, 1 + 1e6 * first), (logit + 1e5 * first, None):
        assert ("user",) in model.fit(X, y, weights).statistic_groups_


def test_a_warm_start_on_a_small_batch_leaves_the_old_trees_their_statistics():
    (X, y, _), (X_new, y_new, _) = clicks(), clicks(seed=1)
    model = sr.SecondOrderBoosting(n_estimators=30, warm_start=True).fit(X, y)
    before = log_loss(y_new[200:], output(model, X_new[200:]))
    model.set_params(n_estimators=31, learning_rate=1e-9).fit(X_new[:200], y_new[:200])
    assert log_loss(y_new[200:], output(model, X_new[200:])) < 1.005 * before


@both
def test_programs_can_compute_with_an_automatic_default(cls):
    model = cls(warm_start=True)
    model.fit(*problem(model))
    model.n_estimators += 10
    assert model.fit(*problem(model)).n_iter_ == 110
    assert (model.learning_rate / 2, 1 - model.colsample_bytree) == (0.05, 0)
    assert len(range(cls().n_estimators)) == 100
    assert 9.5 < model.n_iter_no_change < 11
    assert clone(model).learning_rate == "auto"
    assert b"_auto" not in pickle.dumps(model.get_params())


def test_a_constrained_column_enters_no_statistic():
    X, y, _ = clicks()
    model = sr.SecondOrderBoosting(monotonic_cst={"hour": 1}).fit(X, y)
    by_hour = [output(model, X[:200].assign(hour=hour))[:, 1] for hour in range(12)]
    assert np.diff(by_hour, axis=0).min() >= 0


def test_a_warm_start_keeps_the_statistics():
    X, y, _ = clicks()
    model = sr.SecondOrderBoosting(n_estimators=20, learning_rate=0.3, warm_start=True)
    expected = snapshot(clone(model).fit(X, y))
    model.set_params(n_estimators=8).fit(X, y).set_params(n_estimators=20).fit(X, y)
    assert_equal(snapshot(model)["model"], expected["model"])
    other, y_other, _ = clicks(seed=1)
    other["user"] += " elsewhere"
    model.set_params(n_estimators=22).fit(other, y_other)
    forgotten = log_loss(y, output(model, X.assign(user="new")))
    assert log_loss(y, output(model, X)) < 0.9 * forgotten


@both
@pytest.mark.parametrize(("limit", "n_first"), [(2000, 2700), (3000, 3000)], ids=["large", "small"])
def test_the_rounds_are_found_and_then_finished_on_all_rows(cls, limit, n_first, monkeypatch):
    monkeypatch.setattr("sklearn_recsys.boosting._resolved.CHEAP", limit)
    model = cls(loss="squared_error", learning_rate=0.3)
    X, y = problem(model, 3000)
    model.fit(X, y)
    assert model.n_iter_ == np.ceil(1.2 * (model.validation_loss_.argmin() + 1))
    assert model.auto_params_["n_estimators"] == model.n_iter_ == len(model.train_loss_)
    assert "learning_rate" not in model.auto_params_
    weights = [tree.nodes["weight"][0] for tree in model._model.trees()]
    assert (weights[0], weights[-1]) == (pytest.approx(n_first, abs=10), 3000)
    assert model.set_params(warm_start=True, n_estimators=5).fit(X, y).n_iter_ == 5


def test_a_given_number_of_rounds_brings_the_classic_values():
    model = sr.SecondOrderBoosting(n_estimators=7)
    model.fit(*problem(model, 3000))
    assert model.n_iter_ == 7
    assert model.auto_params_ == {
        "learning_rate": 0.1,
        "max_leaf_nodes": 31,
        "colsample_bytree": 1,
        "n_iter_no_change": 10,
        "reg_lambda": 1,
        "min_child_weight": 1e-3,
    }


def test_unseeded_fits_differ_only_by_sampling_that_was_asked_for():
    X, y, _ = clicks(1500)
    for parameters, differs in [({}, False), ({"subsample": 0.5}, True)]:
        first, second = (output(sr.GBDT(**parameters).fit(X, y), X) for _ in range(2))
        assert (first != second).any() == differs


@pytest.mark.parametrize("key", ["columns", "cells", "levels", "steps"])
def test_damaged_statistics_are_refused(key):
    state = snapshot(sr.GBDT(n_estimators=2).fit(*clicks(2000)[:2]))
    table = state["model"]["statistics"]["tables"][0]
    table[key] = [99] if key == "columns" else table[key][1:]
    with pytest.raises(ValueError, match="damaged"):
        sr.GBDT().__setstate__(state)


def test_a_model_of_format_1_keeps_its_way_with_categories():
    state = snapshot(sr.GBDT(n_estimators=2, target_statistics=False).fit(*clicks(2000)[:2]))
    del state["attributes"]["target_statistics"], state["model"]["statistics"]
    model = sr.GBDT()
    model.__setstate__(state | {"format_version": 1})
    assert model.fit(*clicks(2000)[:2]).statistic_groups_ == []


def test_arithmetic_on_auto_warns_once_the_fit_has_chosen_another_value():
    X, y, _ = clicks(1200)
    model = sr.SecondOrderBoosting(max_crosses=0).fit(X, y)
    with pytest.warns(UserWarning, match=r"chose 0.04. Read that from auto_params_"):
        assert model.learning_rate * 1 == 0.1
    with warnings.catch_warnings(action="error"):
        assert clone(model).learning_rate * 1 == 0.1


def test_a_table_of_ids_starts_from_a_linear_model_and_rivals_ftrl():
    rng = np.random.default_rng(0)
    codes = rng.integers(60, size=(8000, 12))
    scores = rng.normal(0, 0.5, (12, 60))[np.arange(12), codes].sum(axis=1)
    X, y = pd.DataFrame(codes).astype("category"), rng.random(8000) < expit(scores)
    model = sr.SecondOrderBoosting().fit(X[:4000], y[:4000])
    splits = [tree.nodes["column"][tree.nodes["left"] > 0] for tree in model._model.trees()[:12]]
    assert [len(set(columns)) for columns in splits] == [1] * 12
    hashed = sr.FieldHasher().transform(X)
    linear = sr.FTRLClassifier(random_state=0).fit(hashed[:4000], y[:4000])
    expected = log_loss(y[4000:], linear.predict_proba(hashed[4000:]))
    assert log_loss(y[4000:], model.predict_proba(X[4000:])) < 1.04 * expected


def test_a_large_table_drops_only_the_entries_that_say_nothing():
    rng = np.random.default_rng(0)
    ids = np.append(rng.integers(50, size=40_000), 50 + np.arange(20_000) // 2)
    y = np.where(ids < 50, ids % 2, 0.5) + rng.normal(0, 2, len(ids))
    model = sr.GBDTRegressor(n_estimators=1).fit(pd.DataFrame({"id": ids.astype(str)}), y)
    assert len(model._model.encoding.tables[0].values) == 50


def test_the_future_is_told_by_what_recurs_and_not_by_the_last_day():
    rng = np.random.default_rng(0)
    day = np.arange(3000) // 10
    warmth = np.cos(day / 45) + rng.normal(0, 0.2, 3000)
    y = 10 * np.cos(day / 45) + rng.normal(size=3000) + 8 * (day == 199)
    X, past = (
        pd.DataFrame({"day": day, "month": (day // 30).astype(str), "warmth": warmth}),
        day < 200,
    )
    model = sr.SecondOrderBoostingRegressor().fit(X[past], y[past], time=day[past])
    assert model.feature_importances_[1] == 0
    classic = clone(model).set_params(n_estimators=100).fit(X[past], y[past])
    ours, theirs = (np.abs(m.predict(X[~past]) - y[~past]).mean() for m in (model, classic))
    assert ours < 0.7 * theirs


@pytest.mark.parametrize("shape", [(1, 1), (5, 4099), (70, 9001)])
def test_products_with_a_design_equal_numpys(shape):
    rng = np.random.default_rng(0)
    design, slopes = rng.integers(-127, 128, shape, np.int8), rng.normal(size=shape[0])
    gradients, hessians = rng.random((2, shape[1]))
    assert_allclose(_design.scores_of(design, slopes, 2), slopes @ design, atol=1e-9)
    pairs = np.column_stack([gradients, hessians])
    gradient, hessian = _design.newton_sums(design, pairs, 2)
    assert_allclose(gradient, design @ gradients)
    assert_allclose(hessian, (design * hessians) @ design.T, atol=1e-6)
    assert_array_equal(hessian, _design.newton_sums(design, pairs, 1)[1])


def test_a_pilot_gives_up_only_when_it_is_clearly_behind():
    rng = np.random.default_rng(0)
    ids, noise = rng.integers([[30], [1500]], size=(2, 6000), dtype=np.int32)
    outcomes = (rng.normal(size=30)[ids] + rng.normal(size=6000))[None]

    def pilot(column, rival=None):
        X = ColumnTable([column], [0], (6000, 1))
        return Pilot.fit(X, {0: 1500}, [], outcomes, False, np.arange(6000) < 1000, 1, rival)

    good, bad = pilot(ids), pilot(noise)
    assert pilot(noise, good) is good
    assert_array_equal(pilot(ids, bad).scores, good.scores)
    assert good.beats(bad)


@pytest.mark.parametrize("has_slopes", [False, True])
def test_sets_stay_only_if_they_help_on_new_rows(has_slopes):
    """Beside its out-of-fold mean, a user's id gives away the targets of each session."""
    rng, session = np.random.default_rng(0), np.arange(12_000) % 600
    (effects, slopes), user, x = rng.normal(size=(2, 100)), session % 100, rng.normal(size=12_000)
    y = effects[user] + rng.normal(size=600)[session] + 3 * has_slopes * slopes[user] * x > 0
    X = pd.DataFrame({"user": pd.Categorical(user), "x": x})
    model = sr.SecondOrderBoosting(n_estimators=1, random_state=0).fit(X, y, groups=session)
    assert model.statistic_groups_ == [("user",)]
    assert model._model.encoding.hidden == ([] if has_slopes else [0])


def test_a_prediction_may_skip_the_tables_that_no_tree_uses():
    X, y, _ = clicks(4000)
    model = sr.SecondOrderBoosting(n_estimators=1, max_leaf_nodes=2, random_state=0).fit(X, y)
    assert len(model._model.tables_in_use(X.shape[1])) == 1 < len(model.statistic_groups_)
    (expected,) = model.staged_predict_proba(X)
    assert_array_equal(model.predict_proba(X), expected)
    assert_array_equal(model.predict_proba(X.to_dict("records")), expected)
