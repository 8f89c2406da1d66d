import doctest

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import sklearn_recsys as sr
from sklearn_recsys.onnx import _export, _graph, _inputs, to_inputs, to_onnx

from support import problem, run_python

X, y = problem(sr.GBDT())
FRAME = pd.DataFrame({"id": [1, 2], "price": [0.5, 1.5]})


def through_skl2onnx(*arguments):
    return pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx(*arguments)


@pytest.mark.parametrize("export", [to_onnx, through_skl2onnx])
def test_c45_is_refused_with_the_cure(export):
    with pytest.raises(TypeError, match=r"C45Classifier cannot.*Fit CARTClassifier"):
        export(sr.C45Classifier().fit(X, y), X)


@pytest.mark.parametrize("encoder", [sr.FieldHasher(), sr.LeafEncoder(sr.GBDT(n_estimators=2))])
def test_skl2onnx_sends_encoders_to_our_own_export(encoder):
    with pytest.raises(TypeError, match=f"{type(encoder).__name__} cannot.*sklearn_recsys.onnx.to"):
        through_skl2onnx(make_pipeline(encoder, sr.FTRLClassifier()).fit(X, y), X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sr.EASE(), "EASE cannot.*ImplicitALS"),
        (sr.ItemNeighbors(), "ItemNeighbors cannot.*ImplicitALS"),
        (sr.TwoStageRecommender(), "TwoStageRecommender cannot.*ImplicitALS"),
        (type("Unknown", (), {})(), "Unknown cannot.*export that"),
        (make_pipeline(sr.FieldHasher(), sr.FieldHasher()), "FieldHasher cannot.*Put it first"),
        (make_pipeline(sr.FieldHasher(), LogisticRegression()), "LogisticRegression cannot"),
        (make_union(sr.FieldHasher(), "passthrough"), "'passthrough' cannot"),
    ],
)
def test_refused_by_name(model, message):
    with pytest.raises(TypeError, match=message):
        to_onnx(model, X)


def test_free_text_is_refused():
    with pytest.raises(ValueError, match=r"text_features \['title'\].*lists of words"):
        to_onnx(sr.FieldHasher(text_features=["title"]), [{"title": "Red shoes"}])


def test_a_foreign_init_is_refused():
    with pytest.raises(ValueError, match=r"init is a LogisticRegression.*offset"):
        to_onnx(sr.GBDT(n_estimators=2, init=LogisticRegression()).fit(X, y), X)


def test_options_that_do_not_apply():
    tree, linear = sr.CARTTree().fit(X, y), sr.FTRLClassifier().fit(X, y)
    with pytest.raises(ValueError, match="CARTTree takes no offset"):
        to_onnx(tree, X, offset=True)
    with pytest.raises(TypeError, match=r"no \['k'\] for CARTTree"):
        to_onnx(tree, X, k=3)
    with pytest.raises(ValueError, match="offset=True"):
        to_inputs(to_onnx(linear, X), X, offset=y)
    with pytest.raises(ValueError, match="offset=True"):
        to_inputs(to_onnx(linear, X, offset=True), X)


def test_steps_that_do_not_fit_each_other():
    model = make_pipeline(sr.FieldHasher(n_features=8), sr.FTRLClassifier()).fit(FRAME, [0, 1])
    with pytest.raises(ValueError, match="fitted on 8 columns, but the step before it gives 9"):
        to_onnx(model.set_params(fieldhasher__n_features=9), FRAME)
    tree = sr.GBDT(n_estimators=1, categorical_features=["id"])
    union = make_union(sr.FieldHasher(binned_features=["id"]), sr.LeafEncoder(tree))
    with pytest.raises(ValueError, match="Column 'id' is read in two ways"):
        to_onnx(union.fit(pd.concat([FRAME] * 30), [0, 1] * 30), FRAME)


def test_what_is_for_skl2onnx():
    for model in (make_pipeline(StandardScaler(), sr.FTRLClassifier()), LogisticRegression()):
        with pytest.raises(TypeError, match=r"(Scaler|Regression) cannot.*skl2onnx.to_onnx"):
            to_onnx(model.fit(X, y), X)


@pytest.mark.parametrize("export", [to_onnx, through_skl2onnx])
def test_an_unfitted_model(export):
    with pytest.raises(NotFittedError):
        export(sr.GBDT(), X)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([{"a": "x"}, {"a": 1.5}], [0, 1], "Column 'a'.*make it all strings"),
        ([{"": "x"}, {"": "y"}], [0, 1], "empty or repeated"),
        ([{"a": "x"}, {"a": "y"}], np.array([0, 2**63], np.uint64), "strings or int64"),
    ],
)
def test_what_onnx_has_no_type_for(rows, labels, message):
    model = sr.CARTTree(categorical_features=[0]).fit(rows, labels)
    with pytest.raises(ValueError, match=message):
        to_onnx(model, rows)


def test_a_model_too_large_for_a_file(monkeypatch):
    monkeypatch.setattr(_graph, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="2 GiB"):
        to_onnx(sr.FMClassifier(max_iter=1).fit(X, y), X)


def test_rows_that_do_not_fit():
    model = sr.CARTTree(categorical_features=["id"]).fit(FRAME, [0, 1])
    exported = to_onnx(model, FRAME)
    with pytest.raises(ValueError, match="same order"):
        to_onnx(model, FRAME[["price", "id"]])
    with pytest.raises(ValueError, match="same order"):
        to_inputs(exported, FRAME[["price", "id"]])
    with pytest.raises(ValueError, match="Column 'id' holds 'abc'"):
        to_inputs(exported, [{"id": "abc"}])
    with pytest.raises(TypeError, match="to_onnx made"):
        to_inputs(model, FRAME)
    model = sr.FTRLClassifier().fit(X, y)
    with pytest.raises(ValueError, match="exported for dense rows"):
        to_inputs(to_onnx(model, X), sp.csr_array(X))
    with pytest.raises(ValueError, match="X has 5 features"):
        to_inputs(to_onnx(model, sp.csr_array(X)), sp.csr_array(X[:, :5]))


def test_the_extra_is_optional():
    code = """
import sys
sys.modules["onnx"] = None
import sklearn_recsys
try:
    import sklearn_recsys.onnx
except ImportError as error:
    print(error)
"""
    assert 'pip install "sklearn-recsys[onnx]"' in run_python(code)


@pytest.mark.parametrize("module", [_export, _inputs])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
