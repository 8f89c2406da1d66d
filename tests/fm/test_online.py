"""The online solvers and the field-aware machine."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import sklearn_recsys as sr
from sklearn_recsys._core import blocks
from sklearn_recsys._data.fields import attach_fields

from reference import fm as twin
from reference.linear import loss_and_slopes
from support import snapshot

FIELDS = np.array([0, 0, 1, 2, 2, 2])


def parameters_of(model):
    n_outputs = len(model.intercept_)
    factors = model.factors_ if n_outputs > 1 else model.factors_[None]
    return [model.intercept_, np.array(model.coef_).reshape(n_outputs, -1), np.array(factors)]


def scores_of(x, parameters, shape):
    return np.array([twin.score(x, *own, **shape) for own in zip(*parameters, strict=True)])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_factors", [3, 11, 20])
@pytest.mark.parametrize("solver", ["sgd", "adagrad"])
@pytest.mark.parametrize("shape", [{"degree": 2}, {"degree": 4}, {"fields": FIELDS}], ids=str)
def test_scores_are_explicit_sums_and_steps_follow_their_gradients(
    n_classes, n_factors, solver, shape
):
    rng = np.random.default_rng(n_factors)
    X = rng.uniform(-1, 1, (30, 6)) * (rng.random((30, 6)) < 0.8)
    cls = sr.FFMClassifier if "fields" in shape else sr.FMClassifier
    model = cls(n_factors=n_factors, solver=solver, init_scale=0.4, random_state=0, **shape)
    model.set_params(learning_rate=0.1, l2=0.02, l2_factors=0.03)
    model.partial_fit(X, rng.integers(n_classes, size=30), np.arange(n_classes))
    before, state = parameters_of(model), snapshot(model)["model"]
    expected = [scores_of(x, before, shape) for x in X]
    assert_allclose(model.decision_function(X), np.squeeze(expected), atol=1e-12)

    x = np.array([0.9, -0.4, 0.7, 0, 0.5, -1])
    model.partial_fit([x], [1], sample_weight=[1.5])
    for part, penalty in [(1, 0.02), (2, 0.03)]:

        def loss(array, part=part):
            changed = [array if i == part else own for i, own in enumerate(before)]
            return loss_and_slopes("log_loss", scores_of(x, changed, shape), 1)[0]

        gradient = 1.5 * (twin.gradient(loss, before[part]) + penalty * before[part])
        gradient[:, x == 0] = 0
        if solver == "adagrad" and part == 1:
            gradient /= 1 + np.sqrt(state["squares"][:-1].T + gradient**2)
        elif solver == "adagrad":
            squares = state["factor_squares"][:-1].swapaxes(0, 1).reshape(*gradient.shape[:-1], 1)
            counted = gradient
            if shape.get("degree") == 2:  # a feature's own part stays in the sum
                slopes = 1.5 * loss_and_slopes("log_loss", scores_of(x, before, shape), 1)[1]
                counted = np.einsum("k,j,kf->kjf", slopes, x, x @ before[2])
            gradient /= 2 + np.sqrt(squares + (counted**2).sum(axis=-1, keepdims=True))
        assert_allclose(parameters_of(model)[part], before[part] - 0.1 * gradient, atol=2e-6)


@pytest.mark.parametrize("n_factors", [1, 4, 8, 9])
@pytest.mark.parametrize("absent", [[], [3, 20], range(8, 16), range(1, 27), range(27)], ids=str)
def test_many_fields_take_the_steps_of_their_pairs_and_absent_ones_none(n_factors, absent):
    rng, fields = np.random.default_rng(n_factors), np.arange(60) % 27
    model = sr.FFMClassifier(n_factors=n_factors, fields=fields, init_scale=0.1, random_state=0)
    model.partial_fit(rng.uniform(-1, 1, (4, 60)), [0, 1, 2, 0], [0, 1, 2])
    x = rng.uniform(-1, 1, 60) * (rng.random(60) < 0.8) * ~np.isin(fields, absent)
    before, squares = parameters_of(model), snapshot(model)["model"]["factor_squares"][:-1]
    scores = scores_of(x, before, {"fields": fields})
    assert_allclose(model.decision_function([x])[0], scores, atol=1e-12)

    model.partial_fit([x], [1])
    is_met = np.outer(x != 0, np.isin(np.arange(27), fields[x != 0]))
    for k, slope in enumerate(loss_and_slopes("log_loss", scores, 1)[1]):
        factors = before[2][k]
        gradient = slope * twin.field_aware_slopes(x, factors, fields) + 0.04 * factors
        rates = 0.05 * is_met / (2 + np.sqrt(squares[:, k] + (gradient**2).sum(axis=-1)))
        assert_allclose(model.factors_[k], factors - rates[..., None] * gradient, atol=1e-7)
        assert_array_equal(model.factors_[k][~is_met], factors[~is_met])


def test_ftrl_without_factors_is_the_linear_model():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(-1, 1, (300, 20)), rng.integers(2, size=300)
    shared = {"learning_rate": 0.2, "l1": 2.0, "l2": 0.5}
    linear = sr.FTRLClassifier(**shared).partial_fit(X, y, [0, 1])
    model = sr.FMClassifier(solver="ftrl", n_factors=0, **shared).partial_fit(X, y, [0, 1])
    assert_allclose(model.coef_, linear.coef_, atol=1e-6)
    assert 0 < np.count_nonzero(model.coef_) == np.count_nonzero(linear.coef_) < 20


@pytest.mark.parametrize("has_pairs", [False, True])
def test_auto_takes_larger_steps_only_for_pair_effects_and_keeps_them(has_pairs):
    rng = np.random.default_rng(0)
    ids = rng.integers(60, size=(8000, 2))
    users, items = rng.normal(size=(2, 60, 3))
    scores = has_pairs * (users[ids[:, 0]] * items[ids[:, 1]]).sum(axis=1) + ids[:, 0] / 30 - 1
    X, y = OneHotEncoder().fit_transform(ids), scores > rng.logistic(size=8000)
    model = sr.FMClassifier(max_iter=8, random_state=0).fit(X[:6000], y[:6000])
    usual = sr.FMClassifier(max_iter=8, learning_rate=0.05, random_state=0).fit(X[:6000], y[:6000])
    loss, usual_loss = (log_loss(y[6000:], m.predict_proba(X[6000:])) for m in (model, usual))
    assert loss < 0.9 * usual_loss if has_pairs else loss == usual_loss
    assert model.n_iter_ == model.validation_loss_.argmin() + 1

    stored, given = pickle.loads(pickle.dumps(model)), sr.FMClassifier(**model.get_params())
    given.set_params(**model.auto_params_).fit(X[:6000], y[:6000])
    assert_array_equal(stored.partial_fit(X, y).factors_, given.partial_fit(X, y).factors_)


def test_degree_three_learns_what_pairs_cannot():
    X = np.random.default_rng(0).choice([-1.0, 1.0], (3000, 3))
    y = X.prod(axis=1)
    model = sr.FMRegressor(solver="adagrad", init_scale=0.3, early_stopping=False, random_state=0)
    assert model.fit(X, y).score(X, y) < 0.1
    assert model.set_params(degree=3).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("solver", ["adagrad", "als", "mcmc"])
def test_an_unseen_feature_adds_nothing_and_costs_nothing(solver):
    X = sp.csr_matrix((np.ones(6), [1, 5, 1, 9, 5, 9], [0, 2, 4, 6]), shape=(3, 2**22))
    model = sr.FMRegressor(solver=solver, max_iter=20, feature_groups=None).fit(X, [1.0, 2, 3])
    strangers = sp.csr_matrix((np.full(3, 7.0), [2, 77, 2**21], [0, 1, 2, 3]), shape=X.shape)
    assert_array_equal(model.predict(X + strangers), model.predict(X))
    assert len(pickle.dumps(model)) < 10_000


@pytest.mark.parametrize("solver", ["adagrad", "als"])
def test_a_model_too_large_for_memory_is_refused_with_its_size(solver):
    X = sp.csr_matrix(np.ones((2, 1_000_000), np.float32))
    with pytest.raises(MemoryError, match=r"GiB.*Lower n_factors"):
        sr.FMRegressor(solver=solver, n_factors=100_000).fit(X, [0.0, 1.0])


@pytest.mark.parametrize("solver", ["adagrad", "mcmc"])
def test_units_of_the_columns_and_the_target_do_not_matter(solver):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 4))
    y = X[:, 0] * X[:, 1] + X[:, 2] / 3
    X, y = X * [1, 1e6, 300, 1e9], 1e7 * y + 1e9
    model = sr.FMRegressor(solver=solver, max_iter=60, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.9
    explicit = [twin.score(x, model.intercept_[0], model.coef_, model.factors_) for x in X[:5]]
    assert_allclose(model.predict(X[:5]), explicit, rtol=1e-10)


@pytest.fixture(scope="module")
def log():
    """Each pair of fields interacts in a way of its own."""
    rng = np.random.default_rng(0)
    codes, tastes = rng.integers(12, size=(12_000, 4)), rng.normal(size=(4, 4, 12))
    pairs = [(a, b) for a in range(4) for b in range(a)]
    log_odds = sum(tastes[a, b, codes[:, a]] * tastes[b, a, codes[:, b]] for a, b in pairs)
    frame = pd.DataFrame(codes, columns=["user", "ad", "site", "hour"]).map("v{}".format)
    return frame, rng.logistic(size=12_000) < log_odds


@pytest.mark.parametrize("encoder", [sr.FieldHasher(), OneHotEncoder()], ids=repr)
def test_fields_are_found_and_lift_the_limit_of_one_vector(log, encoder):
    X, y = log

    def fitted(cls):
        model = cls(n_factors=2, l2_factors=0.001, random_state=0)
        pipeline = make_pipeline(encoder, model).fit(X[:9000], y[:9000])
        return model, log_loss(y[9000:], pipeline.predict_proba(X[9000:]))

    model, loss = fitted(sr.FFMClassifier)
    assert loss < 0.95 * fitted(sr.FMClassifier)[1]
    if isinstance(encoder, OneHotEncoder):
        assert_array_equal(model.fields_, np.arange(48) // 12)
    else:
        assert model.field_names_ == ["ad", "hour", "site", "user"]


def test_a_hashed_stream_keeps_its_fields_in_any_form(log):
    X, y = log[0][:300], log[1][:300]
    hasher = sr.FieldHasher(n_features=2**16, crosses=[("ad", "site")])
    whole = sr.FFMClassifier(random_state=0).partial_fit(hasher.transform(X), y, [0, 1])
    model = sr.FFMClassifier(random_state=0)
    for start in range(0, 300, 30):
        records = X.iloc[start : start + 30, ::-1].to_dict("records")
        model.partial_fit(hasher.transform(records), y[start : start + 30], [0, 1])
    assert_equal(snapshot(model), snapshot(whole))
    with pytest.raises(ValueError, match="hash them afterwards"):
        model.partial_fit(hasher.transform(X)[:5] * 2, y[:5])
    with pytest.raises(ValueError, match=r"\['new'\] were not in the first batch"):
        model.partial_fit(hasher.transform([{"new": 1}]), [1])
    assert_equal(snapshot(model), snapshot(whole))
    with pytest.raises(ValueError, match="Pass `fields`"):
        sr.FFMClassifier().fit(hasher.transform(X)[:250] * 2, y[:250])


def test_a_field_aware_model_is_learned_alike_on_any_threads_and_in_any_blocks(log, monkeypatch):
    X, y = sr.FieldHasher(n_features=32).transform(log[0][:2000]), log[1][:2000]  # they collide
    whole = sr.FFMClassifier(n_jobs=1, random_state=0).partial_fit(X, y, [0, 1]).partial_fit(X, y)
    monkeypatch.setattr(blocks, "STEPS_PER_BLOCK", 2**14)
    model = sr.FFMClassifier(n_jobs=3, random_state=0).partial_fit(X, y, [0, 1]).partial_fit(X, y)
    assert_equal(snapshot(model)["model"], snapshot(whole)["model"])


@pytest.mark.parametrize("cls", [sr.FMClassifier, sr.FFMClassifier])
@pytest.mark.parametrize("seed", range(3))
def test_early_stopping_waits_for_interactions_in_small_data(cls, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"user": rng.integers(20, size=2000), "item": rng.integers(10, size=2000)})
    y = (X["user"] % 2 == X["item"] % 2) ^ (rng.random(2000) < 0.1)
    model = make_pipeline(sr.FieldHasher(categorical_features=list(X)), cls(random_state=seed))
    assert model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.85


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
@pytest.mark.parametrize("bad_row", [0, 14_000, 29_999])
def test_a_batch_of_many_blocks_is_undone_and_learned_alike_on_any_threads(
    n_jobs, bad_row, monkeypatch
):
    monkeypatch.setattr(blocks, "STEPS_PER_BLOCK", 2**18)
    rng = np.random.default_rng(0)
    entries = rng.integers(60_000, size=500_000), rng.integers(2**18, size=500_000)
    X, y = sp.csr_array((rng.random(500_000), entries)), rng.integers(2, size=60_000)
    model, serial = (
        sr.FMClassifier(n_jobs=n, random_state=0).partial_fit(X[:30_000], y[:30_000], [0, 1])
        for n in (n_jobs, 1)
    )
    bad = X[30_000:]
    bad.data[bad.indptr[bad_row]] = 1e35
    with pytest.raises(ValueError, match="Scale the features"):
        model.partial_fit(bad, y[30_000:])
    assert_equal(snapshot(model)["model"], snapshot(serial)["model"])
    model.partial_fit(X[30_000:], y[30_000:])
    for start in range(30_000, 60_000, 1000):
        serial.partial_fit(X[start : start + 1000], y[start : start + 1000])
    assert_equal(snapshot(model)["model"], snapshot(serial)["model"])


def test_fields_cannot_change_under_live_state():
    X, y = np.eye(6), [0, 1] * 3
    model = sr.FFMClassifier(fields=FIELDS).partial_fit(X, y, [0, 1]).partial_fit(X, y)
    for fields in FIELDS[::-1], FIELDS[:5]:
        with pytest.raises(ValueError, match="fields changed"):
            model.set_params(fields=fields).partial_fit(X, y)
    model.set_params(fields=list("aabccc")).partial_fit(X, y)


def test_a_stored_zero_does_not_give_its_column_a_field():
    X = sp.csr_array(([0.0, 1, 1, 1], [0, 1, 0, 1], [0, 2, 4]))
    attach_fields(X, ["a", "b"], np.array([0, 0, 1, 0], np.uint8))
    model = sr.FFMClassifier().partial_fit(X, [0, 1], [0, 1])
    assert_array_equal(snapshot(model)["model"]["field"][:2, 0], [1, 0])


def test_factors_may_shrink_to_nothing_and_the_thread_keeps_its_subnormal_numbers():
    X = sp.csr_array(np.ones((3000, 2)))
    model = sr.FMRegressor(solver="sgd", learning_rate=0.1, l2_factors=1, random_state=0)
    assert np.abs(model.partial_fit(X, np.zeros(3000)).factors_).max() < 1e-36
    assert np.float32(1e-37) / np.float32(100) > 0
