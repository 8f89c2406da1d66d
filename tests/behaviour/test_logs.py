"""Logs as they come: in sessions, in time, repeated, aggregated, sampled and with offsets."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

import sklearn_recsys as sr
from sklearn_recsys._data.dataset import Dataset
from sklearn_recsys._data.metadata import check_time
from sklearn_recsys._data.split import validation_rows

from support import SKLEARN

HASHER = sr.FieldHasher(n_features=2**14)
FAMILIES = [
    sr.SecondOrderBoosting(learning_rate=0.2),
    sr.GBDT(learning_rate=0.2),
    sr.FTRLClassifier(random_state=0),
    sr.FMClassifier(random_state=0, n_iter_no_change=3),
]
BOOSTER, _, FTRL, _ = FAMILIES
every_family = pytest.mark.parametrize("model", FAMILIES, ids=lambda model: type(model).__name__)
two_families = pytest.mark.parametrize("model", [BOOSTER, FTRL], ids=["booster", "ftrl"])


def make_log(rng, n_rows, intercept=-1.0, sizes=(80, 40, 25, 10)):
    """A frame of ids, and the true log-odds."""
    codes = rng.integers(sizes, size=(n_rows, len(sizes)))
    scores = intercept + sum(rng.normal(0, 0.7, n)[c] for n, c in zip(sizes, codes.T, strict=True))
    return pd.DataFrame(codes).add_prefix("c").astype("category"), scores


def clicks(rng, scores):
    return (rng.random(len(scores)) < expit(scores)).astype(int)


def read(model, X):
    return X if hasattr(model, "staged_predict") else HASHER.transform(X)


def fitted(model, X, *arguments, **metadata):
    return clone(model).fit(read(model, X), *arguments, **metadata)


def loss_of(model, X, y, **options):
    return log_loss(y, model.predict_proba(read(model, X), **options))


@pytest.mark.parametrize("seed", range(8))
def test_splits_keep_groups_whole_take_the_latest_and_share_out_rare_classes(seed):
    rng = np.random.default_rng(seed)
    y, weights = (np.arange(2000) < 10).astype(float), (np.arange(2000) < 1900).astype(float)
    groups, time = rng.integers(300, size=2000), rng.integers(50, size=2000)
    for told in {}, {"groups": groups}, {"time": time}, {"groups": groups, "time": groups + time}:
        held = np.zeros(2000, bool)
        held[validation_rows(Dataset(None, y, weights, **told), 0.2, seed, True)] = True
        kept = ~held & (weights > 0)
        assert held.sum() == pytest.approx(380, rel=0.2)
        assert not held[1900:].any()
        if "groups" in told:
            assert not set(groups[held]) & set(groups[kept])
        if "time" in told:
            ends = pd.Series(told["time"][held]).groupby(told.get("groups", time)[held]).max()
            assert ends.min() > told["time"][kept].max()
        else:
            assert y[held].sum() == 2 if not told else y[held].any()


def test_every_form_of_time_has_the_same_order():
    days = pd.Series(pd.to_datetime(["2024-03-01", "1999-12-31", "2024-02-29"]))
    zoned = days.dt.tz_localize("Asia/Tokyo")
    for time in days, zoned, list(zoned), days.dt.date, days.astype(str), ["3", "1", "2"]:
        assert check_time(time, 3).argsort().tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("told", "message"),
    [
        ({"time": [1, np.nan, 2, 3]}, "time has a missing value"),
        ({"time": ["noon"] * 4}, "ISO 8601"),
        ({"groups": ["a", None, "a", "b"]}, "groups has a missing value"),
        ({"groups": [1, 2]}, "one per row"),
        ({"offset": [0, -np.inf, 0, 0]}, "without exposure"),
        ({"offset": np.zeros((4, 2))}, "one raw score per row"),
        ({"offset": np.zeros(4), "X_val": np.eye(4), "y_val": [0, 1, 0, 1]}, "offset_val"),
    ],
)
@two_families
def test_bad_metadata_is_refused(model, told, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(np.eye(4), [0, 1, 0, 1], **told)


@pytest.mark.parametrize("sizes", [(80, 40, 25, 10), (30, 8)], ids=["wide", "dense"])
@two_families
def test_a_log_trains_alike_raw_aggregated_or_repeated(model, sizes):
    rng = np.random.default_rng(0)
    X, scores = make_log(rng, 6000, sizes=sizes)
    y = clicks(rng, scores)
    (X, X_test), (y, y_test) = (X[:3000], X[3000:]), np.split(y, 2)
    counts = X.assign(y=y).value_counts().reset_index()
    copies = rng.permutation(np.arange(3000).repeat(4))
    with warnings.catch_warnings(action="error"):
        raw = loss_of(fitted(model, X, y), X_test, y_test)
        for log in (counts[X.columns], counts["y"], counts["count"]), (X.iloc[copies], y[copies]):
            assert loss_of(fitted(model, *log), X_test, y_test) == pytest.approx(raw, rel=0.025)


def generated_log(seed):
    """Some mix of sessions, copies, sampled negatives and drift, and the next period's rows."""
    rng = np.random.default_rng(seed)
    has_sessions, is_repeated, is_sampled, drifts = (seed >> np.arange(4)) % 2
    X, scores = make_log(rng, 12_000, -2.5 if is_sampled else -0.5)
    y, session = clicks(rng, scores), np.arange(12_000)
    if has_sessions:
        session = session // 8 * 8
        X, y = X.iloc[session].assign(step=np.arange(12_000) % 8), y[session]
    if drifts:
        X = X.assign(day=np.arange(12_000) // 50)
        y = np.where(rng.random(12_000) < rng.random(240)[X["day"]] / 2, 0, y)
    rows, weights = np.arange(3000), np.ones(12_000)
    if is_sampled:
        rows, weights = rows[(y[rows] == 1) | (rng.random(3000) < 0.5)], 2.0 - y
    rows = rows.repeat(3 if is_repeated else 1)
    told = {"groups": session[rows]} | ({"time": rows // 50} if drifts else {})
    return (X.iloc[rows], y[rows], weights[rows]), told, (X[3000:], y[3000:])


@pytest.mark.parametrize("seed", [1, 6, 8, 11, 15])
@every_family
def test_a_fit_is_never_much_worse_than_a_constant_without_a_warning(model, seed):
    training, told, (X_test, y_test) = generated_log(seed)
    constant = log_loss(y_test, np.full(len(y_test), np.average(training[1], weights=training[2])))
    for metadata in told, {}:
        with warnings.catch_warnings(record=True, action="always") as caught:
            loss = loss_of(fitted(model, *training, **metadata), X_test, y_test)
        causes = [re.search("groups=|than a constant", str(w.message)) for w in caught]
        assert loss < 1.03 * constant or any(causes)


@two_families
def test_warnings_name_a_session_id_or_a_clock_and_say_when_nothing_was_learned(model):
    rng = np.random.default_rng(0)
    X, scores = make_log(rng, 1500)
    visit = rng.permutation(1500) // 5
    with pytest.warns(UserWarning, match="'visit' behaves like a session id.*groups="):
        fitted(model, X.assign(visit=visit.astype(str)), clicks(rng, scores)[visit])
    with pytest.warns(UserWarning, match="time="):
        fitted(model, X.assign(day=np.arange(1500)), clicks(rng, 3 * np.sin(np.arange(1500) / 20)))
    with pytest.warns(UserWarning, match="no better than a constant"):
        fitted(model, X.assign(c0=np.arange(1500).astype(str))[["c0"]], clicks(rng, 0 * scores))


def test_with_time_the_latest_rows_validate_and_are_still_learned():
    rng = np.random.default_rng(0)
    day, ad = rng.integers(20, size=4000), rng.integers(40, size=4000)
    # Each ad has a new rate each day, and one device has changed its ways in the last two.
    scores = rng.normal(0, 1.5, (20, 40))[day, ad] + 4 * (day > 17) * (ad % 2) + 2 * (ad < 20)
    X, y = pd.DataFrame({"day": day, "ad": ad.astype(str), "odd": ad % 2}), clicks(rng, scores - 2)
    told, untold = fitted(BOOSTER, X, y, time=day), fitted(BOOSTER, X, y)
    assert ("day", "ad") in untold.statistic_groups_
    assert ("day", "ad") not in told.statistic_groups_
    assert told.validation_loss_.min() > 1.3 * untold.validation_loss_.min()
    earlier = fitted(BOOSTER, X[day < 18], y[day < 18], time=day[day < 18])
    ours, theirs = (loss_of(model, X[day > 17], y[day > 17]) for model in (told, earlier))
    assert ours < 0.95 * theirs


@every_family
def test_sampled_negatives_with_weights_stay_calibrated(model):
    rng = np.random.default_rng(0)
    X, scores = make_log(rng, 40_000, -4.5, sizes=(3000, 300, 10))
    y = clicks(rng, scores)
    kept = (y == 1) | (rng.random(len(y)) < 0.05)
    weights = np.where(y[kept] == 1, 1, 20)
    model = fitted(model, X[kept], y[kept], weights)
    mean = model.predict_proba(read(model, X[~kept][:5000]))[:, 1].mean()
    assert mean == pytest.approx(np.average(y[kept], weights=weights), rel=0.15)


@pytest.mark.parametrize(
    "model",
    [
        sr.GBDTRegressor(n_estimators=5, loss="huber"),
        sr.SecondOrderBoostingRegressor(n_estimators=5),
        sr.RDARegressor(random_state=0, max_iter=3),
        sr.FMRegressor(random_state=0, max_iter=5),
        sr.FMRegressor(random_state=0, max_iter=3, solver="adagrad"),
    ],
    ids=repr,
)
def test_an_offset_under_the_identity_link_is_a_shift_of_y(model):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(150, 3)), rng.integers(-9, 9, 150)
    y = X[:, 0] * 3 + rng.normal(size=150)
    model = clone(model).set_params(**{"shuffle": False} if hasattr(model, "shuffle") else {})
    expected = clone(model).fit(X, y).predict(X) + offset
    model.fit(X, y + offset, offset=offset)
    assert_allclose(model.predict(X, offset=offset), expected, atol=1e-4)
    assert model.score(X, expected, offset=offset) == pytest.approx(1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosters_start_from_the_best_constant_beside_the_offset(n_classes):
    rng = np.random.default_rng(0)
    y = rng.choice(n_classes, 500, p=np.arange(1, n_classes + 1) / sum(range(n_classes + 1)))
    offset = rng.normal(-3, 1, 500 if n_classes == 2 else (500, 3))
    model = sr.GBDT(n_estimators=1, learning_rate=1e-9).fit(np.ones((500, 1)), y, offset=offset)
    means = model.predict_proba(np.ones((500, 1)), offset=offset).mean(axis=0)
    assert_allclose(means, np.bincount(y) / 500, atol=1e-4)


@pytest.mark.parametrize("model", FAMILIES[2:], ids=["ftrl", "fm"])
def test_a_stream_scores_each_row_with_its_offset(model):
    rng = np.random.default_rng(0)
    X, y, offset = rng.normal(size=(20, 3)), np.arange(20) % 2, rng.normal(size=20)
    whole, single = clone(model).partial_fit(X, y, [0, 1], offset=offset), clone(model)
    losses = [log_loss(y[:1], expit(offset[:1]), labels=[0, 1])]
    for i in range(20):
        if i:
            losses.append(-single.predict_log_proba(X[[i]], offset=offset[[i]])[0, y[i]])
        single.partial_fit(X[[i]], y[[i]], [0, 1], offset=offset[[i]])
    assert_array_equal(whole.coef_, single.coef_)
    assert whole.progressive_loss_ == pytest.approx(np.mean(losses), rel=0.01)


def test_metadata_is_routed_through_a_pipeline_without_a_request():
    rng = np.random.default_rng(0)
    X, scores = make_log(rng, 600)
    told = {"groups": np.arange(600) // 3, "time": np.arange(600), "offset": scores}
    y, model = clicks(rng, scores), make_pipeline(sr.LeafEncoder(), clone(FTRL))
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(model, X, y, cv=GroupKFold(2), params=told, error_score="raise")
        chances = model.fit(X, y, **told).predict_proba(X, offset=scores)
        assert model.score(X, y, offset=scores) == np.mean((chances[:, 1] > 0.5) == y)
    leaves = sr.LeafEncoder()
    by_hand = clone(FTRL).fit(leaves.fit_transform(X, y, **told), y, **told)
    assert_array_equal(chances, by_hand.predict_proba(leaves.transform(X), offset=scores))
    if SKLEARN >= (1, 8):  # before, its default scorer does not ask a Pipeline what it takes
        assert found["test_score"].min() > np.mean((scores > 0) == y) - 0.08


def test_leaves_of_a_session_come_from_a_booster_that_never_saw_it():
    rng = np.random.default_rng(0)
    session = np.arange(2000) // 10
    X, y = rng.normal(size=(200, 5))[session], rng.integers(2, size=200)[session]
    X += rng.normal(0, 1e-3, X.shape)

    def agreement_with_own_label(groups):
        encoder = sr.LeafEncoder()
        leaves = encoder.fit_transform(X, y, groups=groups)
        nodes = [booster._model.forest.nodes for booster in encoder.estimators_]
        values = np.concatenate([own["value"][own["left"] == 0] for own in nodes])
        return roc_auc_score(y, leaves @ values)

    assert agreement_with_own_label(session) < 0.65 < 0.9 < agreement_with_own_label(None)


@two_families
def test_scoring_chooses_the_iteration_that_is_kept(model):
    rng = np.random.default_rng(0)
    X, scores = make_log(rng, 1500)
    y = clicks(rng, scores)
    given = {"X_val": read(model, X[1000:]), "y_val": y[1000:]}
    model = fitted(clone(model).set_params(scoring="roc_auc"), X[:1000], y[:1000], **given)
    assert model.n_iter_ == model.validation_score_.argmax() + 1
    found = roc_auc_score(y[1000:], model.decision_function(given["X_val"]))
    assert model.validation_score_.max() == pytest.approx(found)


def test_the_best_round_is_kept_when_the_rounds_run_out_and_a_warm_start_agrees():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    y = clicks(rng, X[:, 0])
    model = sr.SecondOrderBoosting(n_estimators=30, learning_rate=0.5, n_iter_no_change=30)
    given = {"X": X[:300], "y": y[:300], "X_val": X[300:], "y_val": y[300:]}
    resumed = clone(model).set_params(warm_start=True, n_estimators=15).fit(**given)
    assert resumed.n_iter_ == model.fit(**given).validation_loss_.argmin() + 1 < 15
    resumed.set_params(n_estimators=30).fit(**given)
    assert_array_equal(resumed.predict_proba(X), model.predict_proba(X))
    assert_array_equal(resumed.validation_loss_, model.validation_loss_)


def test_a_recommender_learns_beside_an_offset_and_objects_to_equal_targets():
    rng = np.random.default_rng(0)
    X, offset = rng.integers(10, size=(400, 2)), rng.normal(0, 5, 400)
    model = sr.Recommender(sr.FMRegressor(max_iter=20), random_state=0)
    model.fit(X, X[:, 1] + offset, offset=offset, groups=X[:, 0], time=np.arange(400))
    assert_allclose(model.predict(X, offset=offset), X[:, 1] + offset, atol=0.3)
    with pytest.warns(UserWarning, match="pass no y"):
        model.fit(X, np.ones(400))
