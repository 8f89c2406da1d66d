"""The estimators inside what skl2onnx converts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sklearn_recsys as sr
from sklearn_recsys.datasets import make_clicks

from support import each, problem, seeded

# Release 1.20 cannot be imported beside scikit-learn 1.10.
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
types = skl2onnx.common.data_types

TENSORS = {"zipmap": False}
MODELS = [
    sr.FTRLClassifier(),
    sr.FOBOSRegressor(),
    sr.FMClassifier(solver="mcmc", max_iter=5),
    sr.FMRegressor(max_iter=10),
    sr.FFMClassifier(max_iter=5),
    sr.CARTTree(),
    sr.CARTTree(criterion="squared_error"),
    sr.GBDT(n_estimators=5),
    sr.SecondOrderBoosting(loss="squared_error", n_estimators=5),
]


@pytest.fixture
def model(request):
    return seeded(request.param)


def options_for(model):
    return TENSORS if hasattr(model, "predict_proba") else None


def by_column(frame):
    return {name: frame[[name]].to_numpy() for name in frame}


@each(MODELS)
def test_after_a_scaler(model, check):
    X, y = problem(model)
    pipeline = make_pipeline(StandardScaler(), model).fit(X, y)
    check(pipeline, X, skl2onnx.to_onnx(pipeline, X, options=options_for(model)), {"X": X})


@each(MODELS[:5])
def test_after_one_hot_columns(model, check):
    log, clicked = make_clicks(300, as_frame=True, random_state=0)
    X = log[["site", "device", "price"]].fillna({"site": "?", "device": "?", "price": 0})
    encoder = make_column_transformer(
        (StandardScaler(), ["price"]), (OneHotEncoder(handle_unknown="ignore"), ["site", "device"])
    )
    pipeline = make_pipeline(encoder, model).fit(X[:200], clicked[:200])
    check(pipeline, X, skl2onnx.to_onnx(pipeline, X, options=options_for(model)), by_column(X))


@pytest.mark.parametrize("target_opset", [13, 18, None])
def test_raw_columns_in_any_order(target_opset, check):
    log, clicked = make_clicks(3000, as_frame=True, random_state=0)
    log = log.fillna({name: "" for name in log if log[name].dtype.kind == "O"})
    model = sr.SecondOrderBoosting(n_estimators=10, categorical_features=["ad"])
    pipeline = make_pipeline(model).fit(log[:2500], clicked[:2500])
    exported = skl2onnx.to_onnx(
        pipeline, log.iloc[:, ::-1], options=TENSORS, target_opset=target_opset
    )
    check(pipeline, log, exported, by_column(log))


def test_other_spellings_of_a_category(check):
    X = pd.DataFrame({"size": ["7", "8", "x", "2024-03-01"] * 3})
    model = make_pipeline(sr.CARTRegressor()).fit(X, [0, 1, 2, 3] * 3)
    new = pd.DataFrame({"size": ["7.0", "8.00", "9.0", "x", "2024-03-01"]})
    check(model, new, skl2onnx.to_onnx(model, X, target_opset=20), by_column(new))


@each([sr.CARTRegressor(), sr.FMRegressor(max_iter=5)])
def test_float32_input(model, check):
    X, y = problem(model)
    X = X.astype(np.float32)
    check(model.fit(X, y), X, skl2onnx.to_onnx(model, X), {"X": X})


@pytest.mark.parametrize("labels", [[3, 5], ["no", "yes"]])
def test_the_default_output_is_a_dict_for_each_row(labels, run):
    X, y = problem(sr.GBDT())
    pipeline = make_pipeline(StandardScaler(), sr.GBDT(n_estimators=3)).fit(X, np.array(labels)[y])
    found, dicts = run(skl2onnx.to_onnx(pipeline, X), {"X": X})
    assert_array_equal(found, pipeline.predict(X))
    assert_allclose(pd.DataFrame(dicts)[labels], pipeline.predict_proba(X), rtol=0, atol=1e-6)


def test_raw_scores(run):
    X, y = problem(sr.GBDT())
    model = sr.GBDT(n_estimators=3).fit(X, y)
    exported = skl2onnx.to_onnx(model, X, options=TENSORS | {"raw_scores": True})
    assert_allclose(run(exported, {"X": X})[1], np.outer(model.decision_function(X), [-1, 1]))


@each(
    [
        GridSearchCV(sr.GBDT(), {"n_estimators": [2, 3]}, cv=2),
        CalibratedClassifierCV(sr.FTRLClassifier(random_state=0), cv=2),
        VotingClassifier(
            [("a", sr.FTRLClassifier(random_state=0)), ("b", sr.GBDT(n_estimators=3))],
            voting="soft",
            flatten_transform=False,
        ),
        VotingRegressor([("a", sr.FTRLRegressor(random_state=0)), ("b", sr.CARTRegressor())]),
    ]
)
def test_inside_a_meta_estimator(model, check):
    X, y = problem(model)
    X = X.astype(np.float32)
    exported = skl2onnx.to_onnx(model.fit(X, y), X, options=options_for(model))
    check(model, X, exported, {"X": X}, atol=1e-6)


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ([types.FloatTensorType([None, 2])], "'id' would be a float32 input.*16777217"),
        ([types.StringTensorType([None, 2])], "'price' is declared as strings"),
        ([types.DoubleTensorType([None, 3])], "takes 2 columns"),
        ([types.DoubleTensorType([None]), types.DoubleTensorType([None])], "takes 2 columns"),
    ],
)
def test_inputs_that_would_mislead_are_refused(kinds, message):
    X = pd.DataFrame({"id": [2**24, 2**24 + 1] * 2, "price": [1.0, 1.0, 2.0, 2.0]})
    model = sr.CARTRegressor(categorical_features=["id"]).fit(X, [0, 1, 2, 3])
    with pytest.raises(ValueError, match=message):
        skl2onnx.convert_sklearn(model, initial_types=list(zip("ab", kinds, strict=False)))


def test_an_old_opset_is_refused():
    with pytest.raises(ValueError, match="CARTTree needs target_opset=13"):
        skl2onnx.to_onnx(sr.CARTTree().fit(np.eye(2), [0, 1]), np.eye(2), target_opset=12)
