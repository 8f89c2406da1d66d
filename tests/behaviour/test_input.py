"""However the input is stored, the model is the same; what is wrong with it is named."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from support import ALL, CLASSIFIERS, NUMERIC, each, output, problem, shortened


def csr(X, dtype=np.float64, index_dtype=np.int32):
    matrix = sp.csr_matrix(X.astype(dtype))
    matrix.indices = matrix.indices.astype(index_dtype)
    matrix.indptr = matrix.indptr.astype(index_dtype)
    return matrix


def with_stored_zeros(X):
    matrix = sp.csr_matrix(np.ones_like(X))
    matrix.data = X.ravel().copy()
    return matrix


def reversed_and_halved(X):
    rows, columns = np.nonzero(X[:, ::-1])
    columns = X.shape[1] - 1 - columns
    parts = np.repeat(X[rows, columns] / 2, 2), np.repeat(columns, 2), 2 * csr(X).indptr
    return sp.csr_matrix(parts, X.shape)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


STORAGES = [
    np.asfortranarray,
    np.ndarray.tolist,
    read_only,
    lambda X: X.astype(np.float32),
    lambda X: X.astype(">f8"),
    lambda X: X.astype(object),
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    lambda X: X[::-1].copy()[::-1],
    lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    csr,
    lambda X: csr(X, np.float32),
    lambda X: csr(X, np.float32, np.int64),
    lambda X: csr(X, np.float64, np.int64),
    with_stored_zeros,
    reversed_and_halved,
    sp.csr_array,
    sp.csc_matrix,
    sp.coo_array,
    sp.lil_matrix,
    sp.bsr_array,
    pd.DataFrame,
    pl.DataFrame,
    lambda X: pa.table({str(j): column for j, column in enumerate(X.T)}),
]


@each(ALL)
def test_storage_changes_nothing(model):
    X, y = problem(shortened(model))
    expected = output(clone(model).fit(X, y), X)
    for number, store in enumerate(STORAGES):
        actual = output(clone(model).fit(store(X), y), store(X))
        assert_array_equal(actual, expected, err_msg=f"storage {number}")


@each(ALL)
def test_the_callers_matrix_is_untouched(model):
    X, y = problem(model)
    given, twin = reversed_and_halved(X), reversed_and_halved(X)
    output(model.fit(given, y), given)
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(given, part), getattr(twin, part))


@each(ALL)
@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_matrix])
def test_corrupt_sparse_input_is_refused(model, kind):
    X, y = problem(model)
    model.fit(X, y)
    for part, position, value in [
        ("indices", 5, 9999),
        ("indices", 0, -1),
        ("indptr", 2, 10**6),
        ("indptr", 0, 1),
        ("indptr", -1, 10**6),
    ]:
        corrupt = kind(X)
        getattr(corrupt, part)[position] = value
        with pytest.raises(ValueError, match="corrupt"):
            model.predict(corrupt)
        with pytest.raises(ValueError, match="corrupt"):
            model.fit(corrupt, y)


@each(ALL)
def test_huge_width_is_refused_with_its_size(model):
    X = sp.csr_matrix(([1.0, 1.0], [0, 2**39], [0, 1, 2]), shape=(2, 2**40))
    with pytest.raises(ValueError, match="1,099,511,627,776 columns"):
        model.fit(X, [0, 1])


@each(CLASSIFIERS)
@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (2, 7), (-1, 1), (0.0, 1.0)])
def test_any_two_labels(model, labels):
    X, y = problem(model)
    expected = clone(model).fit(X, y).predict_proba(X)
    model.fit(X, pd.Series(np.array(labels)[y]))
    assert model.classes_.tolist() == list(labels)
    assert_array_equal(model.predict_proba(X), expected)
    assert_array_equal(model.predict(X), np.array(labels)[expected.argmax(axis=1)])


@each(CLASSIFIERS)
def test_probabilities_follow_classes(model):
    X = np.tile(np.eye(3), (50, 1))
    model.fit(X, np.tile(["pear", "apple", "fig"], 50))
    assert model.classes_.tolist() == ["apple", "fig", "pear"]
    assert model.predict_proba(X[:3]).argmax(axis=1).tolist() == [2, 0, 1]
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@each(CLASSIFIERS)
def test_bad_labels_are_named(model):
    X = np.eye(4)
    for y, message in [
        ([0.5, 1.5, 2.25, 0.1], "continuous"),
        ([0, 1, np.nan, 1], "NaN"),
        (np.array(["a", "b", None, "a"], object), "missing labels"),
        (pd.Series(["a", "b", None, "a"], dtype="string"), "missing labels"),
        ([np.nan, "a", "b", "a"], "missing labels"),
        ([0, 1, 1], "inconsistent"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)


@each(ALL)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_columns_are_checked_by_name(model, frame):
    X, y = problem(model, n_features=4)
    columns = dict(zip(["a[0]", "b,c", "größe", "列"], X.T, strict=True))
    model.fit(frame(columns), y)
    assert model.feature_names_in_.tolist() == list(columns)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(dict(reversed(columns.items()))))


@each(NUMERIC)
def test_raw_columns_point_to_the_hasher(model):
    for X in [
        pd.DataFrame({"n": [1, 2], "site": ["a", "b"]}),
        pd.DataFrame({"zip": ["10115", "75001"]}, dtype=object),
        pd.DataFrame({"user": pd.Categorical([3, 5])}),
        pl.DataFrame({"site": ["a", "b"]}),
        pa.table({"site": ["a", "b"]}),
        np.array([["1"], ["2"]]),
        [{"site": "a"}, {"site": "b"}],
        np.array([[1.0], [np.nan]]),
    ]:
        with pytest.raises(ValueError, match="FieldHasher"):
            model.fit(X, [0, 1])


@each(ALL)
def test_an_empty_request_is_named(model):
    with pytest.raises(ValueError, match="empty list"):
        model.fit(*problem(model)).predict([])
