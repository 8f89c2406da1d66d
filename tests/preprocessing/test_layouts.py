"""Free text, weighted tags, vectors, times and crosses by pattern."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from sklearn_recsys import FieldHasher, FTRLRegressor
from sklearn_recsys.inspection import explain, strongest_features

from reference.hashing import hash_record

KINDS = {"title": "text", "tags": "weighted", "vector": "vector", "at": "time"}
DECLARED = {f"{kind}_features": [name] for name, kind in KINDS.items()}
TITLES = ["Red shoes, red HATS!", "Straße ﬁn—ÉTÉ 3.5 हिन्दी", "", None, "a_b", "17", "?"]
TAGS = [{"a": 0.5, "7": -2.0}, {"b": 3.0, "a": None}, {}, None, {"": 1.0, "b": 0.0}]
VECTORS = [[0.5, -1.0, 0.0], None, [None, 2.0, 0.25]]
RECORDS = [
    {
        "title": TITLES[i % 7],
        "tags": TAGS[i % 5],
        "vector": VECTORS[i % 3],
        "at": datetime(1969, 12, 20) + timedelta(minutes=1013 * i) if i % 8 else None,
    }
    for i in range(70)
]


def hashed(X, **parameters):
    matrix = FieldHasher(**parameters).transform(X)
    return [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in matrix]


def with_maps():
    table = pa.Table.from_pylist(RECORDS)
    maps = pa.array([row["tags"] for row in RECORDS], pa.map_(pa.string(), pa.float32()))
    return table.set_column(1, "tags", maps)


FORMS = {
    "records": lambda: RECORDS,
    "json": lambda: [row | {"at": row["at"] and row["at"].isoformat()} for row in RECORDS],
    "pandas": lambda: pd.DataFrame(RECORDS),
    "structs": lambda: pa.Table.from_pylist(RECORDS),
    "maps": with_maps,
    "polars": lambda: pl.from_arrow(with_maps()),
    "pandas from arrow": lambda: with_maps().to_pandas(),
    "pandas on arrow": lambda: with_maps().to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ngram_range", [(1, 1), (2, 3)])
def test_equals_the_specification(form, ngram_range):
    crosses = [("tags", "vector"), ("at", "title")]
    hasher = FieldHasher(crosses=crosses, ngram_range=ngram_range, n_bins=4, **DECLARED)
    X = hasher.fit_transform(FORMS[form]())
    for row, record in zip(X, RECORDS, strict=True):
        expected = hash_record(record, 2**20, KINDS, crosses, 2, ngram_range)
        assert dict(zip(row.indices, row.data, strict=True)) == expected


def test_one_instant_gives_the_same_features_in_any_zone():
    local = pd.DataFrame({"at": pd.to_datetime(["2024-03-04 09:00"]).tz_localize("Asia/Tokyo")})
    cells = "2024-03-04T09:00+09:00", date(2024, 3, 4), datetime(2024, 3, 4, tzinfo=UTC)
    forms = [local, pl.from_pandas(local), pa.table(local), *([{"at": cell}] for cell in cells)]
    first, *rest = (hashed(X, time_features=["at"]) for X in forms)
    assert rest == [first] * 5


@pytest.mark.parametrize("parameter", DECLARED)
def test_a_chunk_of_gaps_gives_nothing(parameter):
    for X in pd.DataFrame({"c": [np.nan]}), pa.table({"c": [None]}), [{"c": pd.NA}], [{"c": ""}]:
        assert hashed(X, **{parameter: ["c"]}) == [{}]


def test_numbers_among_text_and_tags_are_the_same_in_any_dtype():
    for parameter in "text_features", "weighted_features":
        first, *rest = (
            hashed(pd.DataFrame({"c": [cell]}), **{parameter: ["c"]}) for cell in (17, 17.0, "17")
        )
        assert first != [{}]
        assert rest == [first] * 2


def test_patterns_equal_the_crosses_that_they_match():
    rows = [{"u1": "a", "u2": "b", "i1": "c"}, {"u1": "a", "i2": 3, "other": "x"}]
    patterns = {"cross_patterns": [("u*", "i*"), ("u?", "u?")], "crosses": [("i1", "u1")]}
    crosses = [("u1", "i1"), ("u1", "i2"), ("u2", "i1"), ("u2", "i2"), ("u1", "u2")]
    expected = hashed(rows, crosses=crosses)
    assert hashed(rows, **patterns) == hashed(pd.DataFrame(rows), **patterns) == expected
    assert hashed(rows[1:], **patterns) == expected[1:]
    first, second = (
        explain(
            make_pipeline(hasher, FTRLRegressor(random_state=0)).fit(rows, [0, 1]), rows
        ).contributions
        for hasher in (FieldHasher(**patterns), FieldHasher(crosses=crosses))
    )
    assert_allclose(first, second)
    with pytest.raises(ValueError, match="matches no column"):
        hashed(pd.DataFrame(rows), cross_patterns=[("user*", "i*")])


@pytest.mark.parametrize(
    ("parameter", "cell", "message"),
    [
        ("text_features", ["a"], "one string"),
        ("weighted_features", {"a": "high"}, "high"),
        ("weighted_features", {"a": np.inf}, "too large"),
        ("vector_features", "[1, 2]", "list or an array"),
        ("vector_features", np.eye(2), "Flatten"),
        ("time_features", 1700000000, "to_datetime"),
        ("time_features", "03/04/2024", "03/04/2024"),
    ],
)
def test_a_bad_cell_is_named(parameter, cell, message):
    with pytest.raises((TypeError, ValueError), match=f"'c'.*row 1.*{message}"):
        hashed([{}, {"c": cell}], **{parameter: ["c"]})


@pytest.mark.parametrize("convert", [list, pd.DataFrame, pl.DataFrame])
def test_the_strongest_features_are_the_planted_ones(convert):
    rng, rows, y = np.random.default_rng(0), [], []
    for _ in range(1500):
        words, tag = rng.choice(["Free", "gift", "old", "new"], 3), str(rng.choice(list("abcd")))
        vector, weight = rng.normal(size=3).tolist(), rng.random()
        at = datetime(2024, 1, 1) + timedelta(hours=int(rng.integers(168)))
        title, user, item = " ".join(words), f"u{rng.integers(5)}", f"i{rng.integers(5)}"
        rows.append({"title": title, "tags": {t: weight * (t == tag) for t in "abcd"}})
        rows[-1] |= {"vector": vector, "at": at, "user": user, "item": item}
        signals = "Free gift" in title, weight * (tag == "b"), vector[1], at.hour == 9
        y.append(sum(signals) + (at.weekday() == 5) - (user + item == "u1i2"))
    hasher = FieldHasher(ngram_range=(1, 2), cross_patterns=[("u*", "i*")], **DECLARED)
    model = make_pipeline(hasher, FTRLRegressor(random_state=0)).fit(rows, y)
    found = dict(strongest_features(model, convert(rows), k=6))
    planted = "title:free gift", "tags=b", "vector[1]", "at.hour=9", "at.weekday=Saturday"
    assert found == pytest.approx(dict.fromkeys(planted, 1) | {"item=i2 x user=u1": -1}, abs=0.45)
    assert sorted(map(abs, found.values())) == np.sort(abs(model[-1].coef_))[-6:].tolist()
