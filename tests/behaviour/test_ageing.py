"""Forgetting, retuning, monitoring, inclusion, pruning, compact copies and uncertainty."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.special import expit
from sklearn.base import clone, is_classifier

import sklearn_recsys as sr
from sklearn_recsys.inspection import explain

from reference.linear import soft
from support import STREAMING, feed, output, problem, snapshot

each_model = pytest.mark.parametrize("model", STREAMING, ids=repr)
RULES = [("FTRL", "adagrad")] + [
    (name, schedule) for name in ("FOBOS", "RDA") for schedule in ("adagrad", "invscaling")
]


def ageing(model, **parameters):
    model = clone(model).set_params(half_life=30, random_state=0)
    if hasattr(model, "inclusion_probability"):
        model.set_params(inclusion_probability=0.2)
    return model.set_params(**parameters)


def linear(name, schedule, **parameters):
    own = {} if name == "FTRL" else {"schedule": schedule}
    return getattr(sr, f"{name}Classifier")(fit_intercept=False, **own, **parameters)


@pytest.mark.parametrize(("name", "schedule"), RULES)
def test_lazy_fading_equals_fading_every_weight_at_every_row(name, schedule):
    l1, l2 = (0, 0) if (name, schedule) == ("FOBOS", "adagrad") else (0.004, 0.02)
    model = linear(name, schedule, learning_rate=0.3, l1=l1, l2=l2, half_life=25)
    X, y = problem(model)
    keep, t, (w, z, G, n) = 0.5 ** (1 / 25), 0, np.zeros((4, X.shape[1]))
    for x, label in zip(X, y, strict=True):
        g = (expit(w @ x) - label) * x
        z = keep * (z + g - (np.sqrt(n + g**2) - np.sqrt(n)) / 0.3 * w)
        G, n, t = keep * (G + g), keep**2 * (n + g**2), keep * (t + 1)
        step = 0.3 / (1 + np.sqrt(n) if schedule == "adagrad" else np.sqrt(max(t, 1)))
        if name == "RDA":
            w = -soft(G, t * l1) / (1 / step + t * l2)
        elif schedule == "adagrad":  # without penalties, FOBOS is FTRL
            w = -soft(z, l1) / (1 / step + l2)
        else:
            w = soft(w - step * g, step * l1) / (1 + step * l2)
    assert_allclose(feed(model, X, y).coef_[0], w, atol=1e-12)
    if schedule == "adagrad":
        assert_allclose(model.uncertainty(X), np.abs(X) @ step)


@pytest.mark.parametrize("solver", ["adagrad", "ftrl"])
def test_the_steps_of_an_fm_follow_faded_gradients(solver):
    model = sr.FMClassifier(solver=solver, half_life=9, learning_rate=0.2, l2=0, random_state=0)
    X, y = problem(model, 40)
    X, n = np.sign(X), np.zeros(7)
    feed(model, 0 * X[:1], y[:1])
    n[-1] = 0.25 * 0.25 ** (1 / 9)
    feed(model, np.ones((1, 6)), [1], sample_weight=[1e-12])  # which draws the factors
    n *= 0.25 ** (1 / 9)
    for x, label in zip(X, y, strict=True):
        error = model.predict_proba([x])[0, 1] - label
        n = 0.25 ** (1 / 9) * (n + (error * np.append(x, 1)) ** 2)
        feed(model, [x], [label])
    steps = 0.2 / (1 + np.sqrt(n))
    assert_allclose(model.uncertainty(X), np.abs(X) @ steps[:-1] + steps[-1], rtol=1e-5)


@pytest.mark.parametrize(
    "model",
    [sr.FTRLClassifier(), sr.FOBOSClassifier(), sr.RDAClassifier(), sr.FMClassifier()],
    ids=repr,
)
def test_forgetting_follows_a_change(model):
    X = np.random.default_rng(0).choice([-1.0, 1], (33_000, 3))
    y = (X[:, 0] > 0) ^ (np.arange(len(X)) >= 30_000) ^ (np.arange(len(X)) % 10 == 0)
    plain, forgetful = feed(clone(model), X, y), feed(clone(model).set_params(half_life=300), X, y)
    assert forgetful.coef_[0, 0] < min(-1, plain.coef_[0, 0] - 0.3)


@each_model
def test_chunks_pickling_and_refused_batches_change_no_bit(model):
    X, y = problem(model)
    whole, model = feed(ageing(model), X, y), ageing(model)
    for start in range(0, len(X), 7):
        feed(model, sp.csr_array(X[start : start + 7]), y[start : start + 7])
        with pytest.raises(ValueError, match="diverged"):
            feed(model, np.vstack([X, np.full((50, 6), 1e200)]), np.append(y, y[:50]))
        model = pickle.loads(pickle.dumps(model)) if start % 2 else model
    assert_equal(snapshot(model)["model"], snapshot(whole)["model"])


@each_model
def test_an_endless_half_life_forgets_nothing(model):
    X, y = problem(model)
    model = clone(model).set_params(random_state=0)
    endless = feed(clone(model).set_params(half_life=np.inf), X, y)
    assert_allclose(output(endless, X), output(feed(model, X, y), X), atol=1e-12)


@each_model
@pytest.mark.parametrize("half_life", [None, 300])
def test_a_new_rate_moves_no_weight_and_sizes_the_next_step(model, half_life):
    X, y = problem(model)
    model = feed(clone(model).set_params(learning_rate=0.05, half_life=half_life), X, y)
    before, fast = model.coef_, pickle.loads(pickle.dumps(model))
    feed(fast.set_params(learning_rate=0.2), X[:1], y[:1], sample_weight=[0])
    assert_allclose(fast.coef_, before, atol=1e-12)
    moves = [np.abs(feed(m, X[:1], y[:1]).coef_ - before).sum() for m in (model, fast)]
    assert 2 < moves[1] / moves[0] < 6


@pytest.mark.parametrize("schedule", ["adagrad", "constant"])
def test_fobos_pays_each_row_the_penalty_of_its_time(schedule):
    model = linear("FOBOS", schedule, learning_rate=0.1, l1=0.001)
    X, y = problem(model)
    before = feed(model, X, y).coef_[0]
    steps = model.uncertainty(np.eye(6)) if schedule == "adagrad" else 0.1
    feed(model.set_params(l1=0.02), 0 * X[:10], y[:10])
    assert_allclose(model.coef_[0], soft(before, 10 * steps * 0.02), atol=1e-12)


@pytest.mark.parametrize("model", [sr.FTRLClassifier(), sr.FMClassifier(solver="ftrl")], ids=repr)
def test_a_new_penalty_acts_at_once_unless_the_call_is_refused(model):
    X, y = problem(model)
    model = feed(clone(model), X, y)
    before = snapshot(model)["model"]
    for l1, rows, message in (-1, X, "l1 must be"), (1e3, X * 1e200, "diverged"):
        with pytest.raises(ValueError, match=message):
            feed(model.set_params(l1=l1), rows, y)
        assert_equal(snapshot(model)["model"], before)
    assert not feed(model, 0 * X[:1], y[:1]).coef_.any()


@pytest.mark.parametrize("loss", ["huber", "poisson", "tweedie", 2, 3])
@pytest.mark.parametrize("family", ["FTRL", "FM"])
def test_recent_figures_are_faded_means(family, loss):
    options = {"half_life": 8} | ({"solver": "adagrad"} if family == "FM" else {})
    if isinstance(loss, int):
        model, given = getattr(sr, f"{family}Classifier")(**options), {"classes": range(loss)}
    else:
        model, given = getattr(sr, f"{family}Regressor")(loss=loss, **options), {}
    rng = np.random.default_rng(0)
    X, y = rng.random((30, 3)), rng.integers(2 + (loss != 2), size=30)
    weights = rng.uniform(0.5, 2, 30)
    weights[0] = 1e-12  # its prediction cannot be asked for
    feed(model, X[:1], y[:1], sample_weight=weights[:1], **given)
    predicted, totals = [], [0]
    for i in range(1, 30):
        predicted.append(output(model, X[[i]])[0])
        feed(model, X[[i]], y[[i]], sample_weight=weights[[i]], **given)
        totals.append(model.progressive_loss_ * weights[: i + 1].sum())
    shares = (weights * 2 ** (np.arange(30) / 8))[1:]
    losses = np.diff(totals) / weights[1:]
    assert_allclose(model.recent_loss_, np.average(losses, weights=shares))
    ratios = shares @ predicted / (shares @ (np.eye(loss)[y] if given else y)[1:])
    assert_allclose(model.recent_calibration_, ratios[1] if loss == 2 else ratios, rtol=1e-5)


def test_a_feature_enters_with_the_given_chance_at_each_sighting():
    model = sr.FMClassifier(inclusion_probability=0.2, random_state=0)
    for n_sightings in range(1, 5):
        feed(model, sp.eye(5000, format="csr"), np.arange(5000) % 2)
        assert_allclose(np.mean(model.coef_ != 0), 1 - 0.8**n_sightings, atol=0.025)
    assert model._model.n_slots == 1 + np.count_nonzero(model.coef_)


def test_included_features_keep_their_hashed_fields():
    log, y = sr.datasets.make_clicks(300, random_state=0)
    X, model = sr.FieldHasher(n_features=64).transform(log), ageing(sr.FFMClassifier(n_factors=2))
    whole = feed(clone(model), X, y)
    for start in range(0, 300, 10):
        feed(model, X[start : start + 10], y[start : start + 10])
    assert_equal(snapshot(model)["model"], snapshot(whole)["model"])


@each_model
def test_pruning_drops_the_stale_features_alone(model):
    X, y = problem(model)
    X[-11], X[-10] = 1, 1
    X[-10:, 0] = X[-9:, 1] = 0
    model = ageing(model, half_life=500, l1=0)
    before = np.ravel(feed(model, X, y).coef_)
    assert before.all()
    assert_array_equal(np.ravel(model.prune(10).coef_), before * (np.arange(6) > 0))
    assert 0 not in snapshot(model)["model"]["seen"]
    assert np.ravel(feed(model, X, y).coef_)[0]


@each_model
def test_a_compact_copy_predicts_the_same_and_cannot_learn(model):
    X, y = problem(model, 400, 60)
    model = feed(ageing(model), X, y)
    copy = pickle.loads(pickle.dumps(model.compact().compact()))
    assert len(pickle.dumps(copy)) < len(pickle.dumps(model))
    assert_array_equal(output(copy, X), output(model, X))
    assert_equal(explain(copy, X[:5]).contributions, explain(model, X[:5]).contributions)
    for call in (
        lambda: feed(copy, X, y),
        lambda: copy.set_params(warm_start=True).fit(X, y),
        lambda: copy.prune(5),
        lambda: copy.uncertainty(X),
    ):
        with pytest.raises(ValueError, match="compact copy"):
            call()
    feed(copy.set_params(warm_start=False, max_iter=1).fit(X, y), X, y)


@pytest.mark.parametrize("model", [sr.FOBOSRegressor(l1=0.01), sr.FFMClassifier()], ids=repr)
def test_onnx_takes_a_compact_copy(model):
    runtime = pytest.importorskip("onnxruntime")
    from sklearn_recsys.onnx import to_onnx

    X, y = problem(model)
    model = feed(ageing(model), X, y)
    session = runtime.InferenceSession(to_onnx(model.compact(), X).SerializeToString())
    found = session.run(None, {session.get_inputs()[0].name: X})[int(is_classifier(model))]
    assert_allclose(np.squeeze(found), output(model, X), atol=1e-5)


def test_what_cannot_be_done_is_named():
    X, y = problem(sr.FTRLClassifier())
    swept = sr.FMClassifier(solver="als", max_iter=1)
    for call, message in [
        (lambda: feed(sr.FTRLClassifier(half_life=0), X, y), "half_life must be"),
        (lambda: feed(sr.FTRLClassifier(), X, y).prune(5), "half_life=np.inf"),
        (lambda: feed(sr.FTRLClassifier(half_life=5), X, y).prune(np.nan), "max_age must be"),
        (lambda: feed(sr.RDAClassifier(schedule="constant"), X, y).uncertainty(X), "schedule="),
        (lambda: feed(sr.FMClassifier(solver="sgd"), X, y).uncertainty(X), "solver='sgd'"),
        (lambda: clone(swept).set_params(half_life=5).fit(X, y), "half_life needs an online"),
        (lambda: swept.fit(X, y).compact(), "compact needs an online"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
