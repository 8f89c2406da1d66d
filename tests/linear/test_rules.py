"""The lazy kernels against eager twins, published values and peers."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn.linear_model import SGDRegressor

import sklearn_recsys as sr

from reference import linear

SCHEDULES = ["adagrad", "invscaling", "constant"]
RULES = [("FTRL", "adagrad")] + [(name, s) for name in ("FOBOS", "RDA") for s in SCHEDULES]


@pytest.mark.parametrize(("algorithm", "schedule"), RULES)
@pytest.mark.parametrize("task", [2, 4, "squared_error", "huber", "poisson"])
def test_equals_the_eager_rule(algorithm, schedule, task):
    for seed, (l1, l2) in enumerate([(0, 0), (0.01, 0), (0, 0.3), (0.004, 0.05), (0.01, 1e-12)]):
        rng = np.random.default_rng(seed)
        shape = rng.integers(50, 150), rng.integers(1, 30)
        X = rng.normal(0, 0.5, shape) * (rng.random(shape) < rng.random(shape[1]))
        weights = rng.uniform(0.2, 2, len(X))
        l1 *= 30 if algorithm == "FTRL" else 1
        settings = {"learning_rate": rng.uniform(0.02, 0.1), "beta": rng.uniform(0.1, 2)}
        settings |= {"l1": l1, "l2": l2}
        own = settings if algorithm == "FTRL" else settings | {"schedule": schedule}
        if isinstance(task, int):
            y, loss, n_outputs = (
                rng.integers(task, size=len(X)),
                "log_loss",
                task if task > 2 else 1,
            )
            model = getattr(sr, f"{algorithm}Classifier")(**own)
            model.partial_fit(sp.csr_matrix(X), y, np.arange(task), weights)
        else:
            y, loss, n_outputs = rng.poisson(np.exp(X[:, 0])), task, 1
            model = getattr(sr, f"{algorithm}Regressor")(loss=loss, **own)
            model.partial_fit(sp.csr_matrix(X), y, weights)
        w, progressive = linear.train(
            algorithm, X, y, weights, n_outputs, loss=loss, schedule=schedule, **settings
        )
        assert_allclose(np.atleast_2d(model.coef_), w[:, :-1], rtol=1e-9, atol=1e-13)
        assert_allclose(model.intercept_, w[:, -1], rtol=1e-9)
        assert model.progressive_loss_ == pytest.approx(progressive, rel=1e-10)
        scores = X @ w[:, :-1].T + w[:, -1]
        if isinstance(task, int):
            assert_allclose(model.decision_function(X), scores.squeeze(), atol=1e-10)
        else:
            expected = np.exp(scores[:, 0]) if loss == "poisson" else scores[:, 0]
            assert_allclose(model.predict(X), expected, atol=1e-10)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("l2", [1e-6, 1, 1e3, 1e9])
def test_fobos_survives_long_absence_under_any_l2(schedule, l2):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 3)) * (rng.random((3000, 3)) < [1, 0.1, 0.002]), rng.random(3000)
    settings = {"schedule": schedule, "learning_rate": 0.1, "beta": 1, "l1": 1e-5, "l2": l2}
    w, _ = linear.train("FOBOS", X, y, np.ones(3000), 1, loss="squared_error", **settings)
    model = sr.FOBOSRegressor(**settings).partial_fit(X, y)
    assert_allclose(model.coef_, w[0, :-1], rtol=1e-8, atol=1e-16)


def test_ftrl_worked_example():
    model = sr.FTRLClassifier(learning_rate=0.5, beta=1, l1=0.1, l2=0.2, fit_intercept=False)
    weights = [model.partial_fit([[1.0]], [y], classes=[0, 1]).coef_.item() for y in (1, 1, 0)]
    assert_allclose(weights, [0.125, 0.25628494, 0.11446353], atol=5e-9)
    z, root = model.__getstate__()["model"]["entries"].ravel()
    assert_allclose([z, root**2], [-0.55497856, 0.78754808], atol=5e-9)
    assert model.intercept_ == 0


def test_ftrl_equals_vowpal_wabbit():
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    rng = np.random.default_rng(0)
    X = sp.random(500, 30, density=0.2, format="csr", dtype=np.float32, random_state=0)
    y = (X @ rng.normal(size=30) + rng.normal(0, 0.3, 500) > 0).astype(int)
    peer = vowpalwabbit.Workspace(
        "--ftrl --ftrl_alpha 0.3 --ftrl_beta 0.7 --l1 0.4 --l2 0.2 --loss_function logistic "
        "--link logistic --noconstant --quiet"
    )
    lines = ["| " + " ".join(map("{}:{:.9f}".format, row.indices, row.data)) for row in X]
    for label, line in zip(y, lines, strict=True):
        peer.learn(f"{2 * label - 1} {line}")
    model = sr.FTRLClassifier(learning_rate=0.3, beta=0.7, l1=0.4, l2=0.2, fit_intercept=False)
    model.partial_fit(X, y, classes=[0, 1])
    assert_allclose(model.predict_proba(X)[:, 1], [peer.predict(x) for x in lines], atol=1e-6)


@pytest.mark.parametrize("schedule", ["invscaling", "constant"])
def test_unpenalized_fobos_is_sgd(schedule):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 5)), rng.normal(size=200)
    peer = SGDRegressor(penalty=None, learning_rate=schedule, eta0=0.02, power_t=0.5, shuffle=False)
    model = sr.FOBOSRegressor(schedule=schedule, learning_rate=0.02).partial_fit(X, y)
    assert_allclose(model.predict(X), peer.partial_fit(X, y).predict(X), rtol=1e-9)


def test_plain_rda_solves_its_problem():
    rng = np.random.default_rng(0)
    gamma, l1, l2, total = 4.0, 0.1, 0.3, 0.0
    model = sr.RDARegressor(
        schedule="invscaling", learning_rate=1 / gamma, l1=l1, l2=l2, fit_intercept=False
    )
    w = 0.0
    for t in range(1, 30):
        x, y = rng.normal(size=2)
        total += (w * x - y) * x
        w = model.partial_fit([[x]], [y]).coef_.item()

        def objective(v, mean=total / t, t=t):
            return mean * v + l1 * abs(v) + (l2 + gamma / np.sqrt(t)) * v**2 / 2

        best = minimize_scalar(objective, bounds=(-9, 9), options={"xatol": 1e-10})
        assert w == pytest.approx(best.x, abs=1e-7)


@pytest.mark.parametrize(
    "model", [sr.FTRLClassifier(l1=0.8), sr.FOBOSClassifier(l1=0.05), sr.RDAClassifier(l1=0.05)]
)
def test_a_weight_returns_to_exactly_zero(model):
    model.partial_fit(np.ones((4, 1)), [1] * 4, classes=[0, 1])
    assert model.coef_.item() > 0
    model.partial_fit(np.ones((3, 1)), [0] * 3).partial_fit(np.zeros((100, 1)), [0] * 100)
    assert model.coef_.item() == 0.0


@pytest.mark.parametrize("cls", [sr.FTRLRegressor, sr.FOBOSRegressor, sr.RDARegressor])
@pytest.mark.parametrize("penalties", [{}, {"l1": 0.01, "l2": 0.2}])
def test_the_fused_loops_of_sparse_rows_give_the_bits_of_the_plain_ones(cls, penalties):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 23)) * (rng.random((300, 23)) < rng.random((300, 1)))
    y = rng.normal(size=300)
    fused, plain = (cls(**penalties).partial_fit(rows, y) for rows in (sp.csr_matrix(X), X))
    for name in "entries", "progress":
        assert len({m.__getstate__()["model"][name].tobytes() for m in (fused, plain)}) == 1


@pytest.mark.parametrize("cls", [sr.FTRLRegressor, sr.FOBOSRegressor, sr.RDARegressor])
@pytest.mark.parametrize("width", [10, 1000, 2**20])  # each has its own kind of journal
def test_a_batch_that_diverges_late_is_undone(cls, width):
    rng = np.random.default_rng(0)
    X = sp.csr_matrix(rng.normal(size=(200, 10)) * (rng.random((200, 10)) < 0.6))
    X.resize(200, width)
    model = cls().partial_fit(X[:3], np.ones(3))
    before = pickle.dumps(model)
    last = sp.csr_matrix(([1e200], [width - 1], [0, 1]), shape=(1, width))
    with pytest.raises(ValueError, match="diverged"):
        model.partial_fit(sp.vstack([X, last]), rng.normal(size=201))
    assert pickle.dumps(model) == before
