"""The contract of doc/input.md."""

import io
import pickle
from datetime import date, datetime

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import sklearn_recsys as sr
from sklearn_recsys._data.fields import attached_fields

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

Y = np.arange(40) % 2
READERS = [sr.CARTTree(), make_pipeline(sr.FieldHasher(n_features=512), sr.FTRLClassifier())]
DAYS = [datetime(2024, 3, 1), datetime(2024, 3, 2), None]
STAMPS = pd.Series(DAYS)


def frame(column):
    build = {pl.Series: pl.DataFrame}.get(type(column), pd.DataFrame)
    return (pa.table if isinstance(column, pa.Array) else build)({"c": column})


def records(values):
    return [{"c": value} for value in values]


@pytest.mark.parametrize("model", READERS)
@pytest.mark.parametrize("cell", ["?", " ", "#DIV/0!", "about 3"])
@pytest.mark.parametrize("build", [pd.Series, pl.Series, pa.array])
def test_a_stray_cell_among_amounts_is_named(model, cell, build):
    with pytest.warns(UserWarning, match="'c' holds numbers as text") as caught:
        clone(model).fit(frame(build([f"{i}.25" for i in range(39)] + [cell])), Y)
    assert repr(cell) in str(caught[0].message)


@pytest.mark.parametrize("model", READERS)
@pytest.mark.parametrize(
    "ids", [[f"{i}" for i in range(40)], ["1.1", "1.10"] * 20, ["07", "7"] * 20]
)
def test_ids_that_look_like_numbers_stay_ids(model, ids):
    assert clone(model).fit(records(ids), Y).score(records(ids), Y) > 0.9


def test_marks_among_numbers_are_gaps():
    tree = sr.CARTRegressor().fit(records([0.5, 1.5, "?"]), [1, 2, 3])
    assert tree.predict(records(["0.5", "1.5", None, " ", "N/A"])).tolist() == [1, 2, 3, 3, 3]
    assert sr.FieldHasher(binned_features=["c"]).transform(records(["?", " "])).nnz == 0


@pytest.mark.parametrize(
    "forms",
    [
        ([0.1, 2.5], ["0.1", "2.5"]),
        ([6, 7], ["6.0", "7.0"]),
        ([False, True], ["FALSE", "true"]),
        (["2024-03-01", "2024-03-02"], [date(2024, 3, 1), pd.Timestamp("2024-03-02T01:00+01:00")]),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_category_is_found_in_another_form(forms, order):
    trained, served = map(records, forms[::order])
    tree = sr.ID3Classifier(categorical_features=["c"]).fit([*trained, {}], [0, 1, 2])
    assert tree.predict(served).tolist() == [tree.predict([row])[0] for row in served] == [0, 1]


@pytest.mark.parametrize("model", READERS)
def test_a_request_in_a_foreign_form_or_under_other_names_warns(model):
    model = clone(model).fit(pd.DataFrame({"c": ["a", "b"] * 20, "n": 1}), Y)
    model = pickle.loads(pickle.dumps(model))
    model.predict([{"c": "new"}])
    model.predict([{"c": "a", "n": 1, "spare": 0}])
    for n_rows in 1, 2:
        with pytest.warns(UserWarning, match="'c' held words"):
            model.predict(records([3] * n_rows))
        with pytest.warns(UserWarning, match=r"lacks the columns \['c'\].*'C'"):
            model.predict([{"C": "a", "n": 1}] * n_rows)


def test_the_hasher_refuses_other_labels():
    with pytest.raises(ValueError, match="hashes column names"):
        sr.FieldHasher().fit(pd.DataFrame({1: ["a"]})).transform([["a"]])


TIMES = [
    STAMPS,
    STAMPS.astype("M8[ns]"),
    STAMPS.dt.tz_localize("UTC").dt.tz_convert("America/Lima"),
    STAMPS.dt.date,
    STAMPS.astype("timestamp[ms][pyarrow]"),
    STAMPS.astype("date32[pyarrow]"),
    pl.Series(DAYS).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    pl.Series(DAYS).dt.date(),
    pa.array(DAYS, pa.timestamp("s", "Asia/Tokyo")),
    pa.array([day and day.date() for day in DAYS]),
]


@pytest.mark.parametrize("column", TIMES)
def test_times_are_seconds_in_every_form(column):
    tree = pickle.loads(pickle.dumps(sr.CARTRegressor().fit(frame(column), [1, 2, 3])))
    assert tree._model.schema.times == (0,)
    assert_array_equal(tree._encode(frame(column)).columns[0], [1709251200, 1709337600, np.nan])
    rows = records(["2024-03-01T11:59", np.datetime64("2024-03-01T12:01"), pd.NaT])
    assert tree.predict(rows).tolist() == [tree.predict([row])[0] for row in rows] == [1, 2, 3]
    assert tree.predict(frame(column)[:1]) == 1
    with pytest.raises(ValueError, match="'c' is read as times"):
        tree.predict(records([1709251200]))


@pytest.mark.parametrize("model", READERS)
@pytest.mark.parametrize(
    "X",
    [
        frame(pd.cut(Y, 2)),
        frame(pd.arrays.IntervalArray.from_arrays(Y, Y + 1)),
        frame(pd.arrays.ArrowExtensionArray(pa.array(["a", "b"] * 20, pa.string_view()))),
        nw.from_native(frame(pd.Series(["a", "b"] * 20))),
        np.ma.array(np.ones((40, 1), int), mask=Y),
        np.ma.array(np.ones((40, 1)), mask=Y),
    ],
)
def test_less_common_containers(model, X):
    model = clone(model).fit(X, Y)
    assert model.score(X, Y) == 1
    assert model.predict(X[:1]) == 0


@pytest.mark.parametrize("store", [np.array, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize("dtypes", ["fd", "df"])
def test_c45_reads_either_precision(store, dtypes):
    tenths = np.arange(1000) % 10
    trained, served = (store((tenths[:, None] / 10).astype(dtype)) for dtype in dtypes)
    assert sr.C45Classifier().fit(trained, tenths % 2).score(served, tenths % 2) == 1


@pytest.mark.parametrize("rows", [slice(3, 9), slice(None, None, -2), [5, 1, 5], Y > 0, -1])
def test_rows_of_a_hashed_matrix_keep_their_fields(rows):
    raw = pd.DataFrame({"a": np.where(Y, np.nan, range(40)), "b": list("wxyz") * 10})
    hasher = sr.FieldHasher()
    expected = attached_fields(hasher.transform(raw.iloc[np.atleast_1d(np.arange(40)[rows])]))
    X = hasher.transform(raw).copy().astype(float)
    for part in X[rows], X[rows, :]:
        assert_array_equal(attached_fields(part)[1], expected[1])


def test_an_ffm_tells_of_lost_fields():
    X = sr.FieldHasher(n_features=64).transform(pd.DataFrame({"a": range(40), "b": Y}))
    with pytest.warns(UserWarning, match="lost its fields"):
        sr.FFMClassifier(max_iter=1).fit(X * 2, Y)


def test_libffm_indices_that_restart_warn():
    with pytest.warns(UserWarning, match="across fields"):
        list(sr.iter_svmlight(io.BytesIO(b"1 0:0:1 1:1:1\n0 0:1:1 1:0:1\n")))


def test_sparse_output_ignores_a_wish_for_frames():
    booster = sr.GBDT(n_estimators=1)
    for step in sr.FieldHasher(n_features=8), sr.LeafEncoder(estimator=booster):
        out = make_pipeline(step).set_output(transform="pandas").fit_transform(frame(Y), Y)
        assert sp.issparse(out)
        assert len(set(step.get_feature_names_out(["c"]))) == out.shape[1]
