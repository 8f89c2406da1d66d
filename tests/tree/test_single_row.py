"""The quick way to read one row equals the general one."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import sklearn_recsys as sr

COLUMNS = {
    "float": pd.Series([0.1, np.nan, 3.0]),
    "single": pd.Series([0.1, 0.2, np.nan], dtype="float32"),
    "int": pd.Series([1, 2, 3]),
    "large": pd.Series([2**60, 2**60 + 1, 5]),
    "unsigned": pd.Series([2**63 + 1, 2**63 + 2, 5], dtype="uint64"),
    "bool": pd.Series([True, False, True]),
    "nullable": pd.Series([2**60 + 1, None, 2**60], dtype="Int64"),
    "text": pd.Series(["a", None, "3"]),
    "objects": pd.Series([np.int64(4), "", b"x"], dtype=object),
    "coded": pd.Series([7, None, 9], dtype="category"),
    "coded large": pd.Series([2**60 + 1, None, 2**60], dtype=object).astype("category"),
    "named": pd.Series(["b", "a", None], dtype="category"),
    "arrow": pd.Series([1.5, None, 2], dtype="double[pyarrow]"),
}


@pytest.mark.parametrize("declared", [None, [0]])
def test_any_two_dtypes(declared):
    for first, second in itertools.product(COLUMNS.values(), repeat=2):
        X = pd.DataFrame({"a": first, "b": second})
        model = sr.GBDTRegressor(n_estimators=1, categorical_features=declared).fit(X, [0, 1, 2])
        for i, expected in enumerate(model._encode(X).matrix(slice(None))):
            for row in X.iloc[[i]], X.iloc[[i]].to_dict("records"):
                encoded = model._encode(row)
                encoded = encoded if isinstance(encoded, np.ndarray) else encoded.matrix([0])
                assert_array_equal(encoded[0], expected, err_msg=str(X.dtypes))


def test_one_row_is_checked_like_many():
    X = pd.DataFrame({"a": [1.0, 2], "b": ["x", "y"]})
    model = sr.GBDT(n_estimators=1).fit(X, [0, 1])
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[["b", "a"]][:1])
    with pytest.raises(ValueError, match="'a' held numbers"):
        model.predict(X[:1].assign(a="old"))
    with pytest.raises(TypeError, match="'a' has dtype"):
        model.predict(X[:1].assign(a=pd.Timedelta(1), b=pd.Timedelta(1)))
