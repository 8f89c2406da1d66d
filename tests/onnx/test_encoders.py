"""Whole pipelines, from raw columns to predictions, without skl2onnx."""

import numpy as np
import onnx
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline, make_union

import sklearn_recsys as sr
from sklearn_recsys.datasets import make_clicks
from sklearn_recsys.onnx import to_onnx

from support import each, problem, seeded

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
LOG = make_clicks(900, as_frame=True, random_state=0)[0]
CLICKED = (LOG["device"] == LOG["device"].mode()[0]) ^ (LOG["price"] > LOG["price"].quantile(0.8))
ADULT = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)


@pytest.fixture
def model(request):
    return seeded(request.param)


def leaves(**parameters):
    booster = sr.SecondOrderBoosting(n_estimators=4, random_state=0, early_stopping=False)
    return sr.LeafEncoder(booster.set_params(**parameters), 3)


@each(
    [
        sr.FTRLClassifier(),
        sr.RDARegressor(),
        sr.FMClassifier(max_iter=2),
        sr.FMRegressor(solver="adagrad", degree=3, max_iter=2),
        sr.FFMClassifier(max_iter=2),
        sr.GBDT(n_estimators=3),
    ]
)
def test_after_a_hasher_whose_features_collide(model, check):
    hasher = sr.FieldHasher(n_features=100, crosses=[("site", "ad")])
    pipeline = make_pipeline(hasher, model).fit(LOG[:600], CLICKED[:600])
    check(pipeline, LOG[600:], to_onnx(pipeline, LOG[:1]))


def test_tensors_written_by_hand_through_a_file(check, tmp_path):
    rows = [{"site": "café", "user": 7, "price": 2.5, "tags": ["a", "b"]}, {"tags": ["b"]}]
    pipeline = make_pipeline(sr.FieldHasher(), sr.FTRLClassifier()).fit(rows * 9, [1, 0] * 9)
    onnx.save(to_onnx(pipeline, rows), tmp_path / "model.onnx")
    inputs = {
        "site": np.array([["café"], [""]], object),
        "user": np.array([[7], [-(2**63)]]),
        "price": np.array([[2.5], [np.nan]]),
        "tags": np.array([["a", "b"], ["", "b"]], object),
    }
    check(pipeline, rows, check(pipeline, rows, onnx.load(tmp_path / "model.onnx")), inputs)


@each([sr.FTRLClassifier(), sr.FMClassifier(max_iter=2)])
def test_leaves_of_raw_columns(model, check):
    log, encoder = (
        make_clicks(4000, as_frame=True, random_state=0)[0],
        leaves(categorical_features=["ad"]),
    )
    pipeline = make_pipeline(encoder, model).fit(
        log[:3500], log["ad"][:3500] % 2 > log["price"][:3500] % 1
    )
    assert ("ad",) in encoder.estimators_[0].statistic_groups_
    check(pipeline, log[3500:])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_odd_numbers_find_their_fold(form, check):
    X, y = problem(sr.GBDT())
    pipeline = make_pipeline(leaves(), sr.FTRLClassifier()).fit(form(X), y)
    odd = [0, -0.0, 1e-60, -1e-42, 1e39, -np.inf, np.nan, -np.nan, 0.1, -3]
    check(pipeline, form(np.random.default_rng(0).choice(odd, X.shape)))


def test_a_frozen_booster_of_several_classes(check):
    X, amounts = problem(sr.FTRLRegressor())
    y = np.digitize(amounts, [0, 1])
    encoder = sr.LeafEncoder(FrozenEstimator(sr.GBDT(n_estimators=3).fit(X, y))).fit(X)
    check(make_pipeline(FrozenEstimator(encoder), sr.FTRLClassifier()).fit(X, y), X)


@pytest.mark.parametrize(
    "steps",
    [
        [make_union(leaves(), sr.FieldHasher(), "drop"), sr.FTRLClassifier()],
        [
            make_union(sr.FieldHasher(raw_features=["price"]), sr.FieldHasher()).set_params(
                transformer_weights={"fieldhasher-1": 0.3, "fieldhasher-2": np.float64(0.1)}
            ),
            sr.FTRLClassifier(),
        ],
        [sr.FieldHasher(n_features=50), "passthrough", leaves(), sr.FTRLClassifier()],
        [sr.GBDT(n_estimators=3, init=make_pipeline(sr.FieldHasher(), sr.FTRLClassifier()))],
    ],
    ids=["leaves and hashes", "weighted union", "leaves of hashes", "init"],
)
def test_steps_together(steps, check):
    atol = 1e-7 if np.__version__.startswith("1.") else 1e-9  # it weighs float32 in float32
    check(make_pipeline(*steps).fit(LOG[:600], CLICKED[:600]), LOG[600:], atol=atol)


def read(folder, name):
    if name == "criteo":
        X = pd.read_csv(folder / "criteo" / "sample_4k.csv.gz", index_col="Id", nrows=2000)
        return X, X.pop("Label")
    if name == "avazu":
        X = pd.read_csv(folder / "avazu" / "sample_10k.csv.gz", index_col=0, nrows=2000)
        return X, X.pop("click")
    options = {"names": ADULT.split(), "skipinitialspace": True, "na_values": "?", "nrows": 2000}
    X = pd.read_csv(folder / "adult" / "adult.train.gz", **options)
    return X, X.pop("income")


@pytest.mark.filterwarnings("ignore:.*past 2..53")
@pytest.mark.parametrize("name", ["criteo", "avazu", "adult"])
@pytest.mark.parametrize("kind", ["linear", "fm", "ffm", "leaves", "booster"])
def test_real_frames(name, kind, real_data, check):
    X, y = read(real_data, name)
    texts = [column for column in X if X[column].dtype.kind == "O"]
    hasher = sr.FieldHasher(crosses=[texts[:2], (X.columns[1], texts[2])])
    steps = {
        "linear": [hasher, sr.FTRLClassifier()],
        "fm": [hasher, sr.FMClassifier(max_iter=2)],
        "ffm": [hasher, sr.FFMClassifier(max_iter=1, n_factors=2)],
        "leaves": [make_union(hasher, leaves()), sr.FTRLClassifier()],
        "booster": [sr.SecondOrderBoosting(n_estimators=20, random_state=0)],
    }[kind]
    pipeline = make_pipeline(*steps).fit(X[:1700], y[:1700])
    rng, new = np.random.default_rng(0), X[1700:].copy()
    for odd in "São Paulo 東京", "never seen", "123456", None:
        new[texts] = new[texts].mask(rng.random(new[texts].shape) < 0.02, odd)
    new[X.columns[2]] = new[X.columns[2]].mask(rng.random(len(new)) < 0.1)
    check(pipeline, new, to_onnx(pipeline, X[:1]))
