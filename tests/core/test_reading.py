"""Labels and columns that a careless conversion would change."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_recsys import CARTRegressor, CARTTree
from sklearn_recsys._data.values import number_values

X = [[0], [1], [2]]


@pytest.mark.parametrize("y", [("a", "b", np.nan), ["a", "b", np.float64("nan")]])
def test_a_gap_among_words_is_no_label(y):
    with pytest.raises(ValueError, match="missing labels"):
        CARTTree().fit(X, y)
    assert number_values(y, "ids").tolist() == [0, 1, -1]


@pytest.mark.parametrize("dtype", ["Int64", "int64[pyarrow]"])
def test_large_labels_stay_apart(dtype):
    y = [5, 2**60 + 1, 2**60 + 2]
    assert CARTTree().fit(X, pd.Series(y, dtype=dtype)).predict(X).tolist() == y


def test_a_missing_duration_is_no_amount():
    with pytest.raises(ValueError, match="NaN"):
        CARTRegressor().fit(X, np.array([1, 2, "NaT"], "m8[s]"))


def test_wide_integers_are_numbers():
    frame = pl.DataFrame({"a": pl.Series([1, 2, 3], dtype=pl.Int128)})
    assert CARTTree().fit(frame, [0, 0, 1]).predict([{"a": 9}]).tolist() == [1]


def test_a_name_that_two_columns_have_is_refused():
    with pytest.raises(ValueError, match="several columns named 'a'"):
        CARTTree(categorical_features=["a"]).fit(
            pd.DataFrame(np.eye(2), columns=["a", "a"]), [0, 1]
        )


def test_a_row_that_is_no_dict_is_named():
    with pytest.raises(TypeError, match="Row 1 is a list"):
        CARTTree().fit([{"a": 1}, [2]], [0, 1])
