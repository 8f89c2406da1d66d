"""What every model made of trees does with raw columns and awkward values."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import sklearn_recsys as sr

from support import BINARY_TREES, TREES, WHOLE_ROW_TREES, each, output, problem


def last(model, X):
    """The probability of class 1, or the prediction."""
    return output(model, X).reshape(len(model.predict(X)), -1)[:, -1]


@each(TREES)
@pytest.mark.parametrize(
    ("low", "high"),
    [
        (0, 1e-7),
        (2**24, 2**24 + 1),
        (1e308, 1.7e308),
        (1.0, np.nextafter(1, 2)),
        (np.nextafter(1, 0), 1.0),
        (0, 5e-324),
        (-np.inf, np.inf),
        (3, np.inf),
    ],
)
def test_any_two_values_are_split(model, low, high):
    model.fit(np.array([[low], [high]] * 10, float), [0, 1] * 10)
    around = [-np.inf, np.nextafter(low, -np.inf), low, high, np.nextafter(high, np.inf), np.inf]
    predictions = last(model, np.array(around)[:, None])
    assert_array_equal(predictions, np.repeat(predictions[[2, 3]], 3))
    assert predictions[2] < predictions[3]


@each(WHOLE_ROW_TREES)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_matrix])
def test_missingness_alone_is_a_signal(model, store):
    model.fit(store([[0], [0], [0], [np.nan], [np.nan]]), [0, 0, 0, 1, 1])
    zero, large, missing = last(model, store([[0], [1e300], [np.nan]]))
    assert zero == large < missing


@each(WHOLE_ROW_TREES)
@pytest.mark.parametrize("like", [0, 1])
def test_missing_values_learn_their_side(model, like):
    X, y = np.array([[1.0], [2.0], [np.nan]] * 10), [0, 1, like] * 10
    predictions = last(model.fit(X, y), X[:3])
    assert abs(predictions[2] - predictions[like]) < 0.1 < predictions[1] - predictions[0]


@each(TREES)
def test_of_equal_columns_the_first_is_used(model):
    X, y = problem(model, 400)
    importances = model.fit(np.hstack([X, X]), y).feature_importances_
    assert importances[:6].sum() == pytest.approx(1)
    assert not importances[6:].any()


@each(TREES)
def test_categories_are_matched_by_value(model):
    train = pd.DataFrame({"c": pd.Categorical(list("abcaa") * 10)})
    model.fit(train, [0, 1, 0, 0, 0] * 10)
    a, b, c = last(model, train[:3])
    assert b > max(a, c)
    for frame in (pd.DataFrame, pl.DataFrame, pa.table):
        assert_array_equal(last(model, frame({"c": ["c", "b", "a"]})), [c, b, a])
    reordered = pd.DataFrame({"c": pd.Categorical(["b"], categories=["z", "b", "a"])})
    assert last(model, reordered) == b
    unseen, *others = last(model, [{"c": "unseen"}, {"c": None}, {}, {"c": "b"}])
    assert others == [unseen, unseen, b]
    if isinstance(model, sr.C45Classifier):  # it goes down every branch
        assert unseen == pytest.approx(0.6 * a + 0.2 * b + 0.2 * c)
    else:
        assert unseen == pytest.approx(a, abs=0.05)  # it goes with the majority


@each(TREES)
def test_a_raw_frame_gives_one_model_in_any_form(model):
    log, y = sr.datasets.make_clicks(1500, as_frame=True, random_state=0)
    log["flag"] = pd.array([True, None, False] * 500, "boolean")
    model.set_params(categorical_features=["ad"])
    expected = output(clone(model).fit(log, y), log)
    for X in [
        log.astype({"user": "category", "ad": float, "hour": "Int64", "site": object}),
        log.astype({"ad": str}),
        log.convert_dtypes(dtype_backend="pyarrow"),
        pl.from_pandas(log).with_columns(pl.col("site").cast(pl.Categorical)),
        pa.Table.from_pandas(log.astype({"ad": "category"})),
        log.to_dict("records"),
    ]:
        assert_array_equal(output(model.fit(X, y), X), expected)
        assert_array_equal(output(model, log), expected)
    assert model.is_categorical_.tolist() == [True] * 5 + [False] * 4


@each(BINARY_TREES)
def test_a_set_among_many_categories_takes_one_split(model):
    rng = np.random.default_rng(0)
    liked, codes = rng.integers(2, size=3000), rng.permutation(9000) % 3000
    X = pd.DataFrame({"item": [f"i{code}" for code in codes]})
    model.set_params(max_depth=1)
    if "early_stopping" in model.get_params():
        model.set_params(early_stopping=False)
    predictions = last(model.fit(X, liked[codes]), X)
    assert_array_equal(predictions > predictions.mean(), liked[codes])


@each(TREES)
def test_unusable_columns_are_named(model):
    y = [0, 1]
    with pytest.raises(TypeError, match="'when'"):
        model.fit(pd.DataFrame({"when": pd.to_timedelta(["1h", "2h"])}), y)
    with pytest.raises(TypeError, match="'tags'"):
        model.fit(pd.DataFrame({"tags": [["a"], ["b"]]}), y)
    with pytest.raises(TypeError, match="'when'"):
        model.fit([{"when": pd.Timedelta("1h")}, {}], y)
    with pytest.raises(TypeError, match="'tags'"):
        model.fit(
            pd.DataFrame({"tags": [["a"], []]}, dtype=pd.ArrowDtype(pa.list_(pa.string()))), y
        )
    with pytest.raises(TypeError, match="collect"):
        model.fit(pl.LazyFrame({"age": [1, 2]}), y)
    with pytest.raises(ValueError, match="'price' mixes fractions with text such as 'free'"):
        model.fit(pd.DataFrame({"price": [1.5, "free"]}), y)
    model.fit(pd.DataFrame({"age": [1, 2]}), y)
    with pytest.raises(ValueError, match="No key of X"):
        model.predict([{"Age": 1}])
    with pytest.raises(ValueError, match="'age' held numbers"):
        model.predict(pd.DataFrame({"age": ["old"]}))
    with pytest.raises(ValueError, match="'typo'"):
        model.set_params(categorical_features=["typo"]).fit(pd.DataFrame({"age": [1, 2]}), y)


@each([*TREES, sr.SecondOrderBoosting(early_stopping=True, validation_fraction=0.3)])
def test_a_very_wide_sparse_matrix_costs_only_its_entries(model):
    X = sp.csr_matrix(([1.0] * 20, [7, 2**31 - 2] * 10, np.arange(21)), shape=(20, 2**31 - 1))
    tracemalloc.start()
    low, high = last(model.fit(X, [0, 1] * 10), X[:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert low < high
    assert peak < X.shape[1] / 8  # a bit a column


@each(TREES)
def test_constant_columns_give_a_constant(model):
    X = np.array([[1.0, np.nan]] * 10)
    for store in (np.asarray, sp.csr_matrix):
        assert np.ptp(last(model.fit(store(X), [0, 1] * 5), np.eye(2))) == 0


@each(TREES)
def test_grid_search_on_a_raw_frame(model):
    log, y = sr.datasets.make_clicks(600, as_frame=True, random_state=0)
    search = GridSearchCV(model, {"max_depth": [1, 2]}, cv=2, n_jobs=2, error_score="raise")
    assert np.isfinite(search.fit(log, y).cv_results_["mean_test_score"]).all()


@each(TREES)
@pytest.mark.parametrize(
    ("trained", "served"),
    [(np.float32([0.1, 0.2]), [0.1, 0.2]), ([b"\xcb", b"\xcc"], [b"\xcb", b"\xcc"])],
)
def test_odd_categories_match_when_served(model, trained, served):
    X = pd.DataFrame({"c": np.tile(trained, 10)})
    model.set_params(categorical_features=["c"]).fit(X, [0, 1] * 10)
    low, high = last(model, [{"c": value} for value in served])
    assert low < high
