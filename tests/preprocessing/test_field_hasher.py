import datetime
import decimal
import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from sklearn_recsys import FieldHasher, FTRLClassifier
from sklearn_recsys._data.fields import attached_fields
from sklearn_recsys.preprocessing import _parts

from reference.hashing import hash_record


def rows_of(X):
    assert X.has_canonical_format
    return [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in X]


def hashed(X, **parameters):
    return rows_of(FieldHasher(**parameters).transform(X))


def as_records(values):
    return hashed([{"c": value} for value in values])


@pytest.mark.filterwarnings("ignore:Column .raw. is in raw_features")
@pytest.mark.parametrize("seed", range(12))
def test_equals_the_specification(seed):
    rng = np.random.default_rng(seed)
    numbers = [0, 1, -1, 7, 3.0, -2.5, 0.375, 96, True, None, float("nan"), "12", "-3", ""]
    others = ["a", "007", "-0", "-", "1.5", "größe", "x" * 8, "y" * 21, 2**64 - 1, -(2**63), 0.1]
    others += [str(2**64 - 1), str(2**64), "9" * 20, float("inf"), 1e-320]

    def draw(pool):
        picks = [pool[i] for i in rng.integers(len(pool), size=rng.choice([0, 3, 20]))]
        return picks if rng.random() < 0.2 else pool[rng.integers(len(pool))]

    pools = {"a": numbers + others, "id": numbers + others, "count": numbers, "raw": numbers}
    records = [
        {name: draw(pool) for name, pool in pools.items() if rng.random() < 0.9} for _ in range(60)
    ]
    n_features, per_octave = int(rng.choice([5, 1000, 2**31 - 1])), int(rng.integers(1, 5))
    crosses = [("id", "a"), ("count", "raw", "id")]
    kinds = {"id": "categorical", "count": "binned", "raw": "raw"}
    assert hashed(
        records,
        n_features=n_features,
        bins_per_octave=per_octave,
        crosses=crosses,
        **{f"{kind}_features": [name] for name, kind in kinds.items()},
    ) == [hash_record(record, n_features, kinds, crosses, per_octave) for record in records]


def test_the_hash_never_changes():
    """Stored models are only as good as these columns."""
    record = {"site": "news", "user": 17, "price": 2.75, "tags": ["a", "ü"]}
    X = FieldHasher(crosses=[("site", "tags")]).transform([record])
    assert X.indices.tolist() == [133613, 201364, 254855, 269030, 290935, 482959, 576062, 703081]


IDS = [3, None, 2**40 + 1, -7, 0]
WORDS = ["a", None, "longer than twelve bytes", "ü", "", "12"] * 30
COLUMNS = [
    *[
        (IDS, pd.Series(IDS, dtype=t))
        for t in (float, object, "Int64", "Float64", "int64[pyarrow]")
    ],
    (IDS, pd.Series(IDS, dtype="category")),
    (IDS, pd.Series(["3", None, str(2**40 + 1), "-7", "0"])),
    ([2**60 + 1, None], pd.Series([2**60 + 1, None], dtype="Int64")),
    ([2**60 + 1, None], pd.Series(pd.Categorical.from_codes([0, -1], [2**60 + 1]))),
    ([2**60 + 1, None], pl.Series([2**60 + 1, None])),
    ([2**64 - 1], pd.Series([2**64 - 1], dtype=np.uint64)),
    ([2**64 - 1, None], pa.array([2**64 - 1, None], pa.uint64())),
    ([5, -5], pd.Series([5, -5], dtype=np.int8)),
    ([0.1, 7], pd.Series([0.1, 7], dtype=np.float32)),
    ([0, 4], pd.Series(pd.arrays.SparseArray([0, 4]))),
    (IDS, pa.array(IDS).dictionary_encode()),
    ([3, 2.5], pd.Series([decimal.Decimal("3.00"), decimal.Decimal("2.5")])),
    *[(WORDS, pd.Series(WORDS, dtype=t)) for t in (object, "string[python]", "string[pyarrow]")],
    (WORDS, pd.Series(WORDS, dtype="category")),
    (WORDS, pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string()))),
    (WORDS, pl.Series(WORDS)),
    (WORDS, pl.Series(WORDS, dtype=pl.Categorical)),
    (WORDS[3:], pl.Series(WORDS)[3:]),
    *[(WORDS, pa.array(WORDS, t)) for t in (pa.string(), pa.large_string(), pa.string_view())],
    (WORDS, pa.array(WORDS).dictionary_encode()),
    (WORDS[5:], pa.chunked_array([pa.array(WORDS)[5:70], [], WORDS[70:]], pa.string())),
    *[([1, None, 0], pd.Series([True, None, False], dtype=t)) for t in (object, "boolean")],
    ([1, 0], pd.Series([True, False])),
    ([1, None], pl.Series([True, None])),
    *[([None] * 2, pd.Series([None] * 2, dtype=t)) for t in (object, float, "category", "string")],
    ([None] * 3, pd.Series([pd.NA, pd.NaT, np.nan], dtype=object)),
    ([None] * 2, pl.Series([None] * 2)),
    ([None] * 2, pa.nulls(2)),
    ([["a", "b"], None, []], pd.Series([np.array(["b", "a"]), None, ()])),
    ([[1, 2], None, []], pl.Series([[2, None, 1], None, []])),
    ([["a"], None], pa.array([["a"], None])),
]


@pytest.mark.parametrize(("values", "column"), COLUMNS)
def test_dtype_and_library_change_nothing(values, column):
    frame = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame}.get(type(column), pa.table)
    assert hashed(frame({"c": column})) == as_records(values)


def test_arrays_name_their_columns_by_position():
    expected = hashed([{0: "a", "1": 2.5}], binned_features=[1])
    for X in ([["a", 2.5]], np.array([["a", "2.5"]]), pd.DataFrame([["a", 2.5]])):
        assert hashed(X, binned_features=[1]) == expected


def test_columns_spread_evenly():
    ids = np.arange(200_000)
    for column in (ids, [f"user-{i}" for i in ids]):
        hasher = FieldHasher(n_features=1000, categorical_features=["c"])
        counts = np.bincount(hasher.transform(pd.DataFrame({"c": column})).indices)
        assert ((counts - 200) ** 2 / 200).sum() == pytest.approx(1000, abs=180)


@pytest.mark.parametrize("role", ["categorical", "binned"])
def test_the_default_ruins_neither_ids_nor_counts(role):
    rng = np.random.default_rng(0)
    if role == "categorical":
        values = rng.integers(300, size=8000)
        log_odds, values = rng.normal(0, 2, 300)[values], values + 10**6
    else:
        values = rng.lognormal(8, 2, 8000).astype(int)
        log_odds = np.log1p(values) - 8
    X, y = pd.DataFrame({"c": values}), rng.logistic(size=8000) < log_odds

    def auc(**parameters):
        model = make_pipeline(FieldHasher(**parameters), FTRLClassifier(random_state=0))
        return roc_auc_score(y[6000:], model.fit(X[:6000], y[:6000]).decision_function(X[6000:]))

    assert auc() > auc(**{f"{role}_features": ["c"]}) - 0.02 > 0.8


def test_ids_that_floats_have_damaged_warn():
    with pytest.warns(UserWarning, match=r"\['user'\].*lost digits"):
        hashed(pd.DataFrame({"user": [2**60 + 1, None]}))


@pytest.mark.parametrize(
    ("parameters", "X", "error", "message"),
    [
        ({"crosses": [("a", "typo")]}, pd.DataFrame({"a": [1]}), ValueError, "typo"),
        ({"crosses": ("a", "b")}, [{"a": 1}], ValueError, "list of tuples"),
        ({"raw_features": "a"}, [{"a": 1}], ValueError, "list of column names"),
        ({"raw_features": ["a"], "binned_features": ["a"]}, [{"a": 1}], ValueError, "only one"),
        ({"binned_features": ["a"]}, [{"a": 1}, {"a": "two"}], ValueError, "row 1 holds 'two'"),
        ({"raw_features": ["a"]}, [{"a": np.inf}], ValueError, "too large"),
        ({"raw_features": ["a"]}, [{"a": [3e38, 3e38]}], ValueError, "overflows"),
        ({"crosses": [("a", "a", "a")]}, [{"a": ["x"] * 1000}], ValueError, "10,000,000"),
        ({}, pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "several columns"),
        ({}, {"a": 1}, TypeError, "list of dicts"),
        ({}, [{"a": 1}, 5], TypeError, "Row 1"),
        ({}, [{"a": [[1]]}], TypeError, "inside a list"),
        ({}, [{"when": datetime.date(2020, 1, 1)}], TypeError, "'when'.*weekday"),
        ({}, pd.DataFrame({"when": pd.to_datetime(["2020"])}), TypeError, "'when'.*weekday"),
    ],
)
def test_bad_input_is_named(parameters, X, error, message):
    with pytest.raises(error, match=message):
        FieldHasher(**parameters).transform(X)


def test_a_fitted_hasher_guards_its_columns():
    frame = pd.DataFrame({"a": ["x"], "b": [1]})
    hasher = FieldHasher().fit(frame)
    assert_array_equal(
        hasher.transform([{"b": 1, "a": "x"}]).indices, hasher.transform(frame).indices
    )
    for X, message in [(frame[["a"]], "missing"), (frame.to_numpy(), "hashes column names")]:
        with pytest.raises(ValueError, match=message):
            hasher.transform(X)


def test_a_request_without_a_known_key_warns():
    hasher = FieldHasher().fit(pd.DataFrame({"site": ["a"], "hour": [1]}))
    with pytest.warns(UserWarning, match=r"No key of X.*'site'"):
        hasher.transform([{"Site": "a"}])
    assert hasher.transform([{"Site": "a"}, {"hour": 2}]).shape[0] == 2
    assert hasher.transform([{}]).nnz == 0


@pytest.mark.filterwarnings("error")
def test_keys_are_known_by_their_text():
    frame = pd.DataFrame({"0": ["a"], "1": ["b"]})
    assert rows_of(FieldHasher().fit(frame).transform([{0: "a", 1: "b"}])) == hashed(frame)


def test_a_vector_among_raw_features_warns():
    with pytest.warns(UserWarning, match="'v' is in raw_features and holds lists"):
        hashed([{"v": [0.5, 1]}], raw_features=["v"])


@pytest.mark.parametrize("n_bins", [2, 5, 16])
def test_learned_bins_are_quantiles(n_bins):
    values = 1000 + np.random.default_rng(0).normal(size=160)
    frame = pd.DataFrame({"c": values, "site": "a"})
    hasher = pickle.loads(pickle.dumps(FieldHasher(n_bins=n_bins).fit(frame)))
    columns = hasher.transform([{"c": value} for value in values]).indices
    assert_array_equal(pd.factorize(columns)[0], pd.factorize(pd.qcut(values, n_bins))[0])
    served = hasher.transform([{"c": 0}, {"c": "1e9"}, {"c": None}]).indices
    assert_array_equal(served, columns[[values.argmin(), values.argmax()]])
    from_dicts = FieldHasher(n_bins=n_bins).fit_transform(frame.to_dict("records"))
    assert rows_of(from_dicts) == rows_of(hasher.transform(frame))


def test_learned_bins_tell_counts_from_ids():
    rng = np.random.default_rng(0)
    counts, ids = rng.lognormal(6, 1, 500).astype(int), 10**6 + rng.integers(300, size=500)
    for values, n_features in (counts, 1), (ids, 2):
        assert FieldHasher(n_bins=8).fit_transform(values[:, None]).nnz == 500 * n_features


def test_learned_bins_need_a_fit_and_leave_ids_alone():
    frame = pd.DataFrame({"id": range(50), "raw": np.arange(50) / 7, "site": "a"})
    declared = {"categorical_features": ["id"], "raw_features": ["raw"]}
    with pytest.raises(NotFittedError):
        FieldHasher(n_bins=4).transform(frame)
    assert rows_of(FieldHasher(n_bins=4, **declared).fit_transform(frame)) == hashed(
        frame, **declared
    )


@pytest.mark.parametrize("n_features", [50, 2**31 - 1])
def test_long_rows_and_texts_of_every_length_equal_the_specification(n_features):
    record = {"c": [("größe" * 9 + str(i))[-1 - i % 40 :] + "x" * (i % 3) for i in range(700)]}
    assert hashed([record], n_features=n_features) == [hash_record(record, n_features, {}, [], 2)]


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(_parts, "CELLS_PER_THREAD", 100)
    monkeypatch.setattr(_parts, "CELLS_PER_PART", 500)
    monkeypatch.setattr(_parts, "count_threads", lambda _: 3)


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("convert", [lambda table: table, pa.Table.to_pandas, pl.from_arrow])
@pytest.mark.parametrize("n_numerals", [1, 100])  # each is two features, and many outgrow a part
@pytest.mark.parametrize("crosses", [None, [("word", "key", "x")]])
def test_threads_and_arrow_chunks_change_nothing(convert, n_numerals, crosses):
    rng = np.random.default_rng(0)
    words = ["a", "", None, "-4", "007", "größe", "y" * 21, "z" * 70] + ["17"] * n_numerals
    pools = {"word": words, "id": words, "key": [0, -3, 2**40, None], "x": [0.5] + [2.0] * 99}
    cells = {name: rng.choice(np.array(pool, object), 900).tolist() for name, pool in pools.items()}
    cuts = {name: [0, *np.sort(rng.integers(900, size=6)), 900] for name in cells}
    table = pa.table(
        {
            name: pa.chunked_array([pa.array(column)[a:b] for a, b in pairwise(cuts[name])])
            for name, column in cells.items()
        }
    )
    hasher = FieldHasher(categorical_features=["id", "key"], crosses=crosses)
    found, expected = hasher.transform(convert(table)), hasher.transform(table.to_pylist())
    for name in "data", "indices", "indptr":
        assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)
    (names, fields), (known_names, known_fields) = map(attached_fields, (found, expected))
    assert names == known_names
    assert_array_equal(fields, known_fields)


@pytest.mark.usefixtures("small_parts")
def test_a_late_part_reports_as_the_whole_would():
    X = pd.DataFrame({"c": np.append(np.ones(2000), 1e300)})
    with pytest.raises(ValueError, match="in row 2000"):
        FieldHasher(raw_features=["c"]).transform(X)
    with pytest.warns(UserWarning, match="lost digits"):
        FieldHasher().transform(X.clip(upper=2.0**60))
    with pytest.warns(UserWarning, match="now holds text") as caught:
        FieldHasher().fit(X[:9]).transform(pa.table({"c": ["1"] * 1000 + ["a"] * 1000}))
    assert len(caught) == 1
