"""The compiled look-ups of categories, against plain Python."""

import pickle
import warnings
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sklearn_recsys._data.table import read_columns
from sklearn_recsys._data.values import category_of
from sklearn_recsys._data.vocabulary import Vocabulary, _meaning
from sklearn_recsys.tree._schema import Schema

TEXTS = ["", "-", "0", "-0", "00", "07", "7", "-7", "7.0", "7.00", "7.5", "1e+3", "1e3", "1000"]
TEXTS += ["true", "False", "tree", "2024-03-01", "2024-03-01 00:00", "é", "\ud800", "a\0", "a"]
TEXTS += [str(2**63), str(10**20), "\u0667", "-1", "-2"]
NUMBERS = [0, 1, -1, -2, 7, 7.0, 7.5, 0.1, 1000, 2**63, -(2**63), 10**20, 2**24 + 1.5, 2**24 + 2]
NUMBERS += [np.inf, np.nan, None, True, np.float32(0.1), np.int64(7)]
VALUES = [*TEXTS, *NUMBERS, b"7", np.str_("a"), Decimal(7), pd.NA]


def pick(rng, values, n):
    return [values[i] for i in rng.integers(len(values), size=n)]


def slow_code(categories, value):
    if (category := category_of(value)) is None:
        return -1
    if category in categories:
        return categories.index(category)
    meaning = _meaning(category)
    if meaning in categories:
        return categories.index(meaning)
    meanings = [_meaning(known) for known in categories]
    is_settled = type(category) is str and type(meaning) is float  # "1.10" is not "1.1"
    return meanings.index(meaning) if meaning in meanings and not is_settled else -2


@pytest.mark.parametrize("seed", range(20))
def test_a_vocabulary_equals_a_search_of_its_list(seed):
    rng, vocabulary = np.random.default_rng(seed), Vocabulary()
    for size in 12, 5, 30:
        vocabulary.add(vocabulary.new_among(pick(rng, VALUES, size)))
        expected = [slow_code(vocabulary.categories, value) for value in VALUES]
        assert_array_equal(vocabulary.encode(VALUES, -1, -2), expected)
        integers = [value for value in VALUES if type(value) is int and value < 2**63]
        found = vocabulary.encode(np.array(integers), -1, -2)
        assert_array_equal(found, [slow_code(vocabulary.categories, value) for value in integers])
        assert len(vocabulary) == len(vocabulary.categories)
    assert_array_equal(pickle.loads(pickle.dumps(vocabulary)).encode(VALUES, -1, -2), expected)


def test_texts_with_the_same_bytes_in_memory_stay_apart():
    texts = [b"US\1\0".decode(codec) for codec in ("latin-1", "utf-16-le", "utf-32-le")]
    assert_array_equal(Vocabulary(texts).encode(texts, -1, -2), [0, 1, 2])
    assert_array_equal(Vocabulary(texts[:1]).encode(texts, -1, -2), [0, -2, -2])
    records = [{"site": text} for text in texts]
    assert_array_equal(Schema({0: texts}).encode_records(records, ["site"]), [[0], [1], [2]])


@pytest.mark.parametrize("seed", range(20))
def test_dicts_are_encoded_as_their_columns_are(seed):
    rng, names = np.random.default_rng(seed), ["site", "price", "user", "day"]
    schema = Schema({0: [], 2: []}, [3]).including({j: pick(rng, VALUES, 9) for j in (0, 2)})
    days = [None, "2024-03-01", date(2024, 3, 2), pd.NaT]
    choices = dict(zip(names, [TEXTS + NUMBERS, NUMBERS, TEXTS, days], strict=True))
    choices["spare"] = [[1]]
    records = [
        {str(name): pick(rng, choices[name], 1)[0] for name in rng.permutation(list(choices))[:n]}
        for n in [5, *rng.integers(6, size=seed)]
    ]
    with warnings.catch_warnings(record=True, action="always") as direct:
        matrix = schema.encode_records(records, names)
    with warnings.catch_warnings(record=True, action="always") as by_columns:
        expected = schema.encode(read_columns(records, names)).matrix(slice(None))
    assert_array_equal(matrix, expected)
    assert [str(w.message)[:30] for w in direct] == [str(w.message)[:30] for w in by_columns]


@pytest.mark.parametrize(
    "record", [{"site": ["a"]}, {"price": "3"}, {"day": "soon"}, {"Site": "a", "price": 1}]
)
def test_unusual_dicts_are_left_to_the_reader(record):
    assert Schema({0: ["a"]}, [2]).encode_records([record], ["site", "price", "day"]) is None


@pytest.mark.parametrize("library", ["polars", "polars categories", "arrow", "arrow dictionary"])
def test_long_columns_of_text_give_the_codes_of_a_list(library):
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    cells = pick(np.random.default_rng(0), ["b", "a\0", None, "", "7", "é", "a"], 25_000)
    frame = {
        "polars": lambda: pl.DataFrame({"site": cells}),
        "polars categories": lambda: pl.DataFrame({"site": cells}).cast(pl.Categorical),
        "arrow": lambda: pa.table({"site": pa.chunked_array([cells[:9], cells[9:]])}),
        "arrow dictionary": lambda: pa.table({"site": pa.array(cells).dictionary_encode()}),
    }[library]()
    table = read_columns(frame)
    schema = Schema({0: []}).extended(table, 2)
    assert schema.categories == {0: [7, "a", "a\0", "b", "é"]}
    expected = [slow_code(schema.categories[0], cell) for cell in cells]
    assert_array_equal(schema.encode(table, 2).columns[0], expected)


@pytest.mark.parametrize("dtype", ["int32", "uint64", "category", "Int64", "object"])
def test_many_integers_are_coded_by_rank_whatever_their_dtype(dtype):
    ids = np.random.default_rng(0).integers(2**30, size=3000).repeat(2)
    table = read_columns(pd.DataFrame({"user": ids}).astype(dtype))
    schema = Schema({0: []}).extended(table)
    distinct, ranks = np.unique(ids, return_inverse=True)
    assert schema.to_state() == [[0, distinct.tolist()]]
    assert_array_equal(schema.encode(table).columns[0], ranks)
    longer = schema.including({0: [str(ids[0]), "new", -5]})
    assert list(longer.categories[0])[-3:] == [distinct[-1], -5, "new"]


def test_many_texts_are_packed_and_read_as_a_list():
    categories = [7, 2**70, *sorted(f"u{i}\udc80" for i in range(2500)), "v1.50"]
    schema = Schema({0: []}).including({0: categories[::-1]}).including({0: [3, "7.50"]})
    categories += [3, "7.50"]
    packed = pickle.loads(pickle.dumps(schema)).categories[0]
    assert not isinstance(packed, list)
    assert list(packed) == [packed[code] for code in range(len(packed))] == categories
    assert packed[-1] == "7.50"
    table = read_columns(
        pd.DataFrame({"user": pd.Series([categories[2000], 7.5, "x"], dtype=object)})
    )
    assert_array_equal(schema.encode(table).columns[0], [2000, 2504, -2])
