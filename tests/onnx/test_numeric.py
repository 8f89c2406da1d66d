"""Every model on arrays and sparse rows."""

import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import is_classifier

import sklearn_recsys as sr
from sklearn_recsys.datasets import make_clicks
from sklearn_recsys.onnx import to_inputs, to_onnx

from support import NUMERIC, WHOLE_ROW_TREES, each, problem, seeded, snapshot

EXPORTABLE = [*NUMERIC, *WHOLE_ROW_TREES]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def model(request):
    model = seeded(request.param)
    return model.set_params(max_iter=25) if hasattr(model, "max_iter") else model


@each(EXPORTABLE)
def test_dense_and_sparse_rows(model, check):
    X, y = problem(model)
    X[:, 4] = 0  # a column that training never sees
    before = snapshot(model.fit(X, y))
    new = 3 * problem(model, seed=1)[0]
    new[0] = 0
    for form in (np.asarray, sp.csr_array):
        exported = check(model, form(new))
        check(model, form(new[:1]), exported)
    assert_equal(snapshot(model), before)


@each([model for model in EXPORTABLE if is_classifier(model)])
def test_several_classes(model, check):
    X, amounts = problem(sr.FTRLRegressor())
    model.fit(X, np.array(["low", "middle", "high é"])[np.digitize(amounts, [-0.5, 0.5])])
    check(model, sp.csr_array(problem(model, seed=1)[0]))


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], [2.0, 7.0], ["no", "yes"]])
def test_labels(labels, check):
    X, y = problem(sr.FTRLClassifier())
    check(sr.FTRLClassifier().fit(X, np.array(labels)[y]), X)


@each(
    [
        sr.FTRLRegressor(loss="poisson"),
        sr.RDARegressor(loss="huber", fit_intercept=False),
        sr.FMRegressor(solver="sgd", loss="poisson"),
        sr.FMRegressor(solver="adagrad", degree=16),
        sr.FMRegressor(n_factors=0),
        sr.GBDTRegressor(loss="quantile", n_estimators=10),
        sr.SecondOrderBoosting(loss="poisson", n_estimators=10),
        sr.CARTTree(criterion="squared_error"),
    ]
)
def test_losses_and_units(model, check):
    X, y = problem(model)
    X *= [1, 1, 1, 30, 1e3, 1e-3] if "solver" in model.get_params() else 1
    check(model.fit(X, np.rint(7 * np.abs(y))), X)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_mcmc_keeps_the_tails_of_its_probit(n_classes, run):
    X, amounts = problem(sr.FTRLRegressor(), 600)
    y = np.digitize(amounts, [0, 1][: n_classes - 1])
    model = sr.FMClassifier(solver="mcmc", n_factors=0, max_iter=30, random_state=0).fit(X, y)
    expected = model.predict_proba(50 * X)
    assert expected.min() < 1e-7
    assert_allclose(run(to_onnx(model, X), {"X": 50 * X})[1], expected, rtol=1e-8)


@each([sr.FTRLClassifier(l1=1e6), sr.FMClassifier(), sr.GBDT(n_estimators=2), sr.CARTTree()])
def test_a_model_that_uses_no_column(model, check):
    model.fit(np.zeros((20, 3)), np.arange(20) % 4 == 0)
    check(model, np.eye(3))
    check(model, sp.csr_array(np.eye(3)))


@each([sr.FTRLClassifier(), sr.FMClassifier(), sr.FFMClassifier(), sr.GBDT(n_estimators=5)])
def test_the_file_does_not_grow_with_n_features(model, check):
    log, clicked = make_clicks(400, random_state=0)
    sizes = []
    for n_features in (2**16, 2**20):
        hasher = sr.FieldHasher(n_features=n_features)
        model.fit(hasher.transform(log[:300]), clicked[:300])
        exported = check(model, hasher.transform(log[300:]))
        assert [tensor.name for tensor in exported.graph.input] == ["indices", "values"]
        sizes.append(exported.ByteSize())
    assert sizes[1] < min(1.2 * sizes[0], 2**19)


@each([sr.FTRLRegressor(), sr.FMRegressor(), sr.CARTRegressor()])
def test_sparse_tensors_written_by_hand(model, check):
    X, y = problem(model)
    rows = sp.csr_array([[2.0, 0, 0, -1, 0, 0], [0, 0.5, 0, 0, 0, 0]])
    inputs = {
        "indices": np.array([[3, 0, 0], [-1, 1, 99]]),
        "values": np.array([[-1.0, 2, 0], [0, 0.5, 0]]),
    }
    check(model.fit(X, y), rows, inputs=inputs)


def test_repeated_entries_are_added_first(check):
    model = sr.FMRegressor(max_iter=10).fit(*problem(sr.FMRegressor()))
    check(model, sp.csr_array(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3]), (1, 6)))


@each([sr.FTRLRegressor(), sr.FMRegressor(), sr.RDARegressor(loss="poisson")])
def test_nan_is_not_taken_for_zero(model, run):
    X, y = problem(model)
    exported = to_onnx(model.fit(X, np.abs(y)), X)
    X[0, 0] = np.nan
    assert np.isnan(run(exported, {"X": X})[0][:, 0]).tolist() == [True] + [False] * 119


def test_a_frame_of_numbers_through_a_file(check, tmp_path):
    X, y = problem(sr.FMClassifier())
    frame = pd.DataFrame(X, columns=["indices", "values", "X", "label", "a[0], é", "Cast_0"])
    model = sr.FMClassifier(max_iter=5).fit(frame, y)
    onnx.save(to_onnx(model, frame[:1]), tmp_path / "model.onnx")
    exported = check(model, frame, onnx.load(tmp_path / "model.onnx"))
    assert list(to_inputs(exported, frame)) == list(frame)
    assert [tensor.name for tensor in exported.graph.output] == ["label_", "probabilities"]


@pytest.mark.parametrize("loss", ["log_loss", "tweedie"])
@each([sr.FTRLRegressor(), sr.FMRegressor(solver="adagrad"), sr.GBDTRegressor(n_estimators=5)])
def test_rates_and_amounts(model, loss, check):
    X, y = problem(model)
    model.set_params(loss=loss).fit(X, y.clip(0, 1))
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.4
    check(pickle.loads(pickle.dumps(model)), X)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("family", ["FTRL", "FM", "SecondOrderBoosting"])
def test_offsets(family, n_classes, run):
    X, amounts = problem(sr.FTRLRegressor())
    offset = np.random.default_rng(0).normal(size=(len(X), 3) if n_classes == 3 else len(X))
    if n_classes:
        model, y = (
            getattr(sr, f"{family}Classifier")(),
            np.digitize(amounts, [0, 1][: n_classes - 1]),
        )
    else:
        model, y = getattr(sr, f"{family}Regressor")(loss="poisson"), np.abs(amounts)
    model.set_params(**{"max_iter" if hasattr(model, "max_iter") else "n_estimators": 5})
    if family == "FM":
        model.set_params(solver="adagrad")
    exported = to_onnx(model.fit(X, y, offset=offset), X, offset=True)
    expected = (model.predict_proba if n_classes else model.predict)(X, offset=offset)
    found = run(exported, to_inputs(exported, X, offset=offset))[-1]
    assert_allclose(found.reshape(expected.shape), expected, rtol=1e-9)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", 2, 3])
def test_a_booster_that_corrects_another_model(loss, check):
    X, y = problem(sr.FTRLRegressor())
    if isinstance(loss, str):
        model, y = sr.SecondOrderBoosting(loss=loss, init=sr.FTRLRegressor()), y.clip(0)
    else:  # a tree's probabilities of 0 and 1 are clipped
        model, y = sr.GBDT(init=sr.CARTTree(max_depth=3)), np.digitize(y, [0, 1][: loss - 1])
    check(model.set_params(n_estimators=3).fit(X, y), X)
