"""FieldHasher in a graph gives the very matrix that it gives in Python."""

import datetime
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from onnx import TensorProto

from sklearn_recsys import FieldHasher
from sklearn_recsys.onnx import to_inputs, to_onnx

pytestmark = pytest.mark.filterwarnings("ignore:.*(past 2..53|holds lists|as text|in fit, but)")
WIDEST = 2**31 - 1


@pytest.fixture
def check(run):
    def check(hasher, X, example=None):
        exported = to_onnx(hasher, X if example is None else example)
        indices, values = run(exported, to_inputs(exported, X))
        rows, places = np.nonzero(values)
        expected = hasher.transform(X)
        found = sp.csr_array((values[rows, places], (rows, indices[rows, places])), expected.shape)
        assert len(rows) == expected.nnz  # so no column is listed twice
        for part in "indptr", "indices", "data":
            assert_array_equal(getattr(found, part), getattr(expected, part))
        return exported

    return check


def rows_of(values):
    return [{"a": value} for value in values]


def input_types(exported):
    kinds = [tensor.type.tensor_type.elem_type for tensor in exported.graph.input]
    return [TensorProto.DataType.Name(kind) for kind in kinds]


def test_ascii_text_of_every_length(check):
    rng = np.random.default_rng(0)
    texts = ["".join(map(chr, rng.integers(1, 128, size))) for size in [*range(132), 1100]]
    for some in texts, texts[:9], texts[:1]:
        check(FieldHasher(n_features=WIDEST), rows_of(some), rows_of("x"))


def test_any_other_text(check):
    rng = np.random.default_rng(0)
    points = [*range(0x100), *rng.integers(0xD800, size=99), *rng.integers(0xE000, 0x110000, 99)]
    texts = ["".join(map(chr, rng.choice(points, size))) for size in rng.integers(1, 9, 300)]
    texts += [
        "café",
        "cafe\u0301",
        "東京",
        "🙂",
        "\0",
        "a\0",
        "a\0\0b",
        "\U0010ffff",
        "é" * 70,
        "x",
    ]
    check(FieldHasher(n_features=WIDEST), rows_of([*texts, None, "é".encode()]))


@pytest.mark.parametrize("declared", [None, ["a"]])
def test_text_that_spells_an_integer_or_nearly(declared, check):
    limit = 2**64 - 1
    sizes = [
        *(limit + step * 10**i for i in range(20) for step in (-1, 1)),
        limit,
        2**63,
        2**53 + 1,
    ]
    texts = [f"{sign}{size}" for size in [*sizes, 0, 7, 10**19, 10**19 - 1] for sign in ("", "-")]
    texts += ["07", "+7", " 7", "7\n", "7.0", "7-", "--7", "-", "1e3", "\u0667", "true", "", None]
    hasher = FieldHasher(n_features=WIDEST, categorical_features=declared)
    check(hasher, rows_of([*texts, 7, 7.0, True, limit, 10**30]))


@pytest.mark.parametrize("kind", ["auto", "categorical", "binned"])
@pytest.mark.parametrize("per_octave", [2, 1023])
def test_numbers_of_every_size(kind, per_octave, check):
    powers = np.ldexp(1.0, np.arange(-1074, 1024))
    sizes = [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), powers * 1.5]
    sizes = np.concatenate([*sizes, powers[:-1] * 2.7, [0, np.inf, np.nan, np.finfo(float).max]])
    rng = np.random.default_rng(0)
    integers = rng.integers(-(2**63) + 1, 2**63, 2 * len(sizes)) >> rng.integers(
        64, size=2 * len(sizes)
    )
    integers[:3] = 2**63 - 1, -(2**63) + 1, 2**60 - 1
    X = pd.DataFrame({"a": np.append(sizes, -sizes), "b": pd.array(integers, "Int64")})
    X.loc[5, "b"] = None
    declared = {} if kind == "auto" else {f"{kind}_features": ["a", "b"]}
    exported = check(FieldHasher(n_features=WIDEST, bins_per_octave=per_octave, **declared), X)
    assert input_types(exported) == ["DOUBLE", "DOUBLE" if kind == "binned" else "INT64"]


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    columns = {
        "user_id": pd.array(2**60 + rng.integers(99, size=n_rows), "Int64"),
        "user_città": rng.choice(["Köln", "Oslo", "12", "a longer name of a town"], n_rows),
        "item_views": rng.geometric(0.02, n_rows),
        "item_price": rng.normal(size=n_rows).round(1),
        "match": rng.normal(size=n_rows),
        "is_new": pd.array(rng.random(n_rows) < 0.5, "boolean"),
    }
    return pd.DataFrame(columns).mask(rng.random((n_rows, len(columns))) < 0.15)


@pytest.mark.parametrize("n_features", [1, 7, 2**20])
def test_crosses_and_collisions(n_features, check):
    hasher = FieldHasher(
        n_features=n_features,
        categorical_features=["user_id"],
        raw_features=["match"] if n_features > 7 else None,
        crosses=[("match", "match"), ("is_new", "user_città", "match"), ("item_views", "is_new")],
        cross_patterns=[("user_*", "item_*")],
    )
    check(hasher, table(300, 0))


def test_quantile_bins(check):
    hasher = FieldHasher(n_bins=9, binned_features=["is_new"], crosses=[("match", "item_views")])
    X = table(300, 1)
    X.loc[:9, "match"] = [*hasher.fit(table(500, 0))._profile.cuts["match"], np.inf, -np.inf]
    check(hasher, X)


def test_lists_tags_vectors_and_times(check):
    hasher = FieldHasher(
        raw_features=["parts"],
        weighted_features=["topics"],
        vector_features=["vector"],
        time_features=["at"],
        crosses=[("tags", "site"), ("topics", "vector", "at"), ("ids", "tags"), ("at", "site")],
    )
    rows = [
        {
            "site": "news",
            "tags": ["a", "é", "a", 7, None],
            "ids": [3, -4, 2**60],
            "parts": [0.1, 0.7, 1e-3],
            "topics": {"sport": 0.8, 3: 0.1, "zero": 0, "gap": None},
            "vector": np.array([0.1, 0, np.nan, -2]),
            "at": "2024-03-04T09:30:00+02:00",
        },
        {
            "tags": "a",
            "ids": [],
            "topics": ["bare"],
            "vector": [1],
            "at": datetime.date(1960, 1, 2),
        },
        {"site": "games", "parts": [1, -1], "topics": [("sport", 2)], "at": None},
        {},
    ]
    for some in rows, rows[3:]:
        check(hasher, some, rows[:1])


def test_a_table_in_any_form(check):
    X = table(50, 0)
    records = X.astype(object).where(X.notna(), None).to_dict("records")
    for form in X.astype("category"), records, pl.DataFrame(records), X.iloc[:, ::-1]:
        check(FieldHasher(), form, X)
        check(FieldHasher(), X, form)
    numbers = X[["match", "item_views"]].to_numpy()
    for form in (
        numbers,
        numbers.astype(np.float32),
        X.to_numpy(),
        pd.DataFrame(numbers, None, [3, 1]),
    ):
        check(FieldHasher(), form)


def test_what_fit_saw_completes_the_example(check):
    rows = [{"site": "news", "price": 2.5, "ad": 7}, {"site": "games"}]
    exported = check(FieldHasher().fit(rows), rows, [{"site": None}])
    assert [tensor.name for tensor in exported.graph.input] == ["site", "ad", "price"]
    assert input_types(exported) == ["STRING", "DOUBLE", "DOUBLE"]
    X = pd.DataFrame(rows)
    check(FieldHasher().fit(X), X, pd.DataFrame(np.nan, [0], X.columns))


def test_unsigned_ids_travel_as_text(check):
    X = pd.DataFrame({"a": np.array([1, 2**64 - 1], np.uint64)})
    assert input_types(check(FieldHasher(), X, X[:1])) == ["STRING"]


@pytest.mark.parametrize(
    ("example", "value"),
    [
        (7, 2.5),
        (7, "x"),
        (7, -(2**63)),
        (2.5, "2.5"),
        (2.5, 2**53 + 1),
        (2.5, 2**70),
        ("x", 2.5),
        ("x", 1e30),
        ("x", b"\xff"),
        ("x", ("a", "b")),
        ("x", datetime.date(2024, 3, 1)),
    ],
)
def test_a_value_that_would_hash_otherwise_is_refused(example, value):
    with pytest.raises(ValueError, match=r"Column 'a' holds .* cannot take"):
        to_inputs(to_onnx(FieldHasher(), rows_of([example])), rows_of([value]))


def test_columns_that_do_not_fit_are_refused():
    exported = to_onnx(FieldHasher(), [{"a": 1, "b": 2}])
    with pytest.raises(ValueError, match=r"no input for the columns \['c'\]"):
        to_inputs(exported, [{"a": 1, "c": 2}])
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        to_inputs(exported, pd.DataFrame({"a": [1]}))
    with pytest.raises(ValueError, match="'a' mixes text with fractions"):
        to_onnx(FieldHasher(), rows_of(["x", 2.5]))
    with pytest.raises(ValueError, match="no columns"):
        to_onnx(FieldHasher(), [{}])


@pytest.mark.parametrize("value", [1e39, -math.inf])
def test_a_raw_value_that_python_refuses_fails_the_call(value, run):
    exported = to_onnx(FieldHasher(raw_features=["a"]), rows_of([1]))
    with pytest.raises(Exception, match="overflows float32"):
        run(exported, {"a": np.array([[1.0], [value]])})
