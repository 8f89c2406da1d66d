"""What the one reader says of a table, whichever library holds it."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from sklearn_recsys._data.table import read_columns, read_table
from sklearn_recsys._data.vocabulary import Vocabulary

ARROW = pa.table(
    {
        "number": [3, None, 5],
        "text": ["a", "b", None],
        "category": pa.array(["x", None, "x"]).dictionary_encode(),
        "list": [["p", "q"], [], ["q"]],
        "time": [datetime(2020, 1, 1)] * 3,
    }
)
FRAMES = [ARROW, pl.from_arrow(ARROW), ARROW.to_pandas(types_mapper=pd.ArrowDtype)]


@pytest.mark.parametrize("frame", FRAMES, ids=["arrow", "polars", "pandas"])
def test_the_libraries_agree(frame):
    table = read_table(frame)
    assert [column.kind for column in table.columns] == table.names == ARROW.column_names
    assert_array_equal(table.columns[0].numbers(), [3, np.nan, 5])
    values, codes, rows, has_lists = table.columns[3].entries("list")
    assert ([values[code] for code in codes], rows.tolist()) == (["p", "q", "q"], [0, 0, 2])
    assert has_lists
    with pytest.raises(TypeError, match="'time' has dtype"):
        table.require(["number", "text", "category", "list"])


@pytest.mark.parametrize("X", [np.eye(2), sp.csr_array(np.eye(2))])
def test_floats_pass_through_without_a_copy(X):
    assert read_table(X) is X


def test_dicts_give_the_columns_that_are_asked_for():
    table = read_columns([{"a": 1, "b": 2}, {"b": 3}], ["b", "a"])
    assert_array_equal([column.numbers() for column in table.columns], [[2, 3], [1, np.nan]])


def test_a_vocabulary_matches_by_value_and_sorts_what_is_new():
    known = Vocabulary([3, "a"])
    codes = known.encode([3.0, "3", b"a", None, "z"], missing=-1, unknown=-2)
    assert_array_equal(codes, [0, 0, 1, -1, -2])
    new = known.new_among(["z", "10", 10, "3", "", 9, "b"])
    assert list(new.items()) == [(9, 9), (10, "10"), ("b", "b"), ("z", "z")]
