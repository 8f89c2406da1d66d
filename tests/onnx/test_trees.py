"""Trees on raw tables: thresholds, categories, gaps and target statistics."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from onnx import TensorProto
from sklearn.base import is_classifier

import sklearn_recsys as sr
from sklearn_recsys.datasets import make_clicks
from sklearn_recsys.onnx import _features, to_onnx

from support import WHOLE_ROW_TREES, each, seeded

IDS = ["user", "item", "size"]
EXACT = [sr.CARTRegressor(), sr.GBDTRegressor(n_estimators=3, max_bins=None, min_samples_leaf=1)]


@pytest.fixture
def model(request):
    return seeded(request.param)


def table(n_rows, seed, n_extra=0):
    """Each column has gaps. `n_extra` adds values to each."""
    rng = np.random.default_rng(seed)
    site, user, item, size, hour = (
        rng.integers(n + n_extra, size=n_rows) for n in (9, 60, 40, 4, 6)
    )
    price = rng.normal(size=n_rows)
    sites = ["news", "café", "7", "07", "", "a b", "1.5", "nan", "x", "new", "8"]
    frame = pd.DataFrame(
        {
            "site": np.array(sites, object)[site],
            "user": pd.array(2**60 + user, "Int64"),
            "item": item - 5.0,
            "size": size / 10,
            "hour": hour * 1.0,
            "price": price,
        }
    )
    gaps = rng.random(frame.shape) < 0.08
    user[gaps[:, 1]], item[gaps[:, 2]], hour[gaps[:, 4]] = 7, 11, 7
    y = np.sin(user**2) + np.cos(item**2) + site % 2 + size % 2 + price / 2 + 2 * gaps[:, 5]
    return frame.mask(gaps), y + 3 * ((site + hour) % 2) + 3 * ((item + size) % 2) - 4


def input_types(exported):
    kinds = [tensor.type.tensor_type.elem_type for tensor in exported.graph.input]
    return [TensorProto.DataType.Name(kind) for kind in kinds]


@each(WHOLE_ROW_TREES)
def test_categories_and_gaps(model, check):
    X, y = table(600, 0)
    model.set_params(categorical_features=IDS).fit(X, y > 0 if is_classifier(model) else y)
    exported = check(model, table(600, 1, n_extra=2)[0])
    assert input_types(exported) == ["STRING", "INT64", "INT64", "DOUBLE", "DOUBLE", "DOUBLE"]


@pytest.fixture(scope="module")
def crossed():
    X, y = table(12_000, 0)
    model = sr.SecondOrderBoostingRegressor(
        n_estimators=25, categorical_features=IDS, random_state=0
    )
    model.fit(X, y)
    assert {("user",), ("site", "hour"), ("item", "size")} <= set(model.statistic_groups_)
    return model


@pytest.mark.parametrize("max_key", [_features.MAX_KEY, 1], ids=["plain", "renumbered"])
def test_statistics_of_ids_and_crosses(crossed, max_key, check, monkeypatch):
    monkeypatch.setattr(_features, "MAX_KEY", max_key)
    X = table(3000, 1, n_extra=2)[0]
    X.loc[:5, "hour"] = [-0.0, 0.5, 1 + 1e-12, np.inf, -np.inf, 1e300]
    X.loc[6:8, "size"] = [np.float32(0.1), 1e-60, 0.1000001]
    check(crossed, X)


def test_tensors_written_by_hand(crossed, check):
    rows = [
        {"site": 7, "user": "1152921504606846977", "item": 3.0, "size": 0.1, "hour": 2, "price": 1},
        {"site": None},
    ]
    inputs = {
        "site": np.array([["7"], [""]], object),
        "user": np.array([[2**60 + 1], [-(2**63)]]),
        "item": np.array([[3], [-(2**63)]]),
        "size": np.array([[0.1], [np.nan]]),
        "hour": np.array([[2.0], [np.nan]]),
        "price": np.array([[1.0], [np.nan]]),
    }
    check(crossed, rows, to_onnx(crossed, table(1, 0)[0]), inputs)
    assert input_types(check(crossed, rows))[1] == "STRING"


def test_a_table_in_any_form(crossed, check):
    X = table(200, 1, n_extra=2)[0]
    exported = to_onnx(crossed, X[:1])
    records = X.astype(object).where(X.notna(), None).to_dict("records")
    for form in (
        X.astype({"site": "category", "item": "category"}),
        records,
        pl.DataFrame(records),
    ):
        check(crossed, form, exported)
        check(crossed, form)


def test_a_booster_at_its_defaults(check):
    log, clicked = make_clicks(5000, as_frame=True, random_state=0)
    model = sr.SecondOrderBoosting(random_state=0).fit(log[:4000], clicked[:4000])
    assert model.statistic_groups_
    check(model, log[4000:])


def test_statistics_of_several_classes_after_a_warm_start(check):
    model = sr.GBDT(n_estimators=4, categorical_features=IDS, warm_start=True, random_state=0)
    for seed in (0, 1):
        X, y = table(3000, seed, n_extra=seed)
        model.set_params(n_estimators=4 + 4 * seed).fit(X, np.digitize(y, [-1, 1]))
    assert model.statistic_groups_
    check(model, table(500, 2, n_extra=2)[0])


def test_the_ranker(check):
    X, y = table(1500, 0)
    model = sr.SecondOrderBoostingRanker(n_estimators=10, categorical_features=IDS)
    model.fit(X, np.digitize(y, [0, 2]), query_id=np.arange(1500) // 15)
    check(model, table(300, 1, n_extra=2)[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, object, str])
def test_categories_in_an_array(dtype, check):
    X = np.random.default_rng(0).integers(30, size=(500, 2))
    model = sr.GBDTRegressor(n_estimators=5, categorical_features=[0, 1])
    check(model.fit(X.astype(dtype), np.sin(X).sum(axis=1)), (X + 2).astype(dtype))


@each(
    [sr.CARTTree(max_depth=3), sr.ID3Classifier(), sr.GBDT(n_estimators=2, target_statistics=False)]
)
def test_many_categories_in_one_split(model, check):
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(3000), 4)[:, None]
    model.set_params(categorical_features=[0]).fit(ids, rng.integers(2, size=3000).repeat(4))
    check(model, np.arange(-5, 3005)[:, None])


@each(EXACT)
def test_no_row_changes_sides(model, check):
    points = np.array([0, 1e-300, 0.1, 1, 2**24, 2**24 + 1, 1e308, 1.7e308])
    X = np.concatenate([points, np.nextafter(points, np.inf), -points[1:], [np.nan]])[:, None]
    model.fit(X, np.random.default_rng(0).normal(size=len(X)))
    assert len(np.unique(model.predict(X))) > 12
    check(
        model,
        np.vstack([X, np.nextafter(X, np.inf), np.nextafter(X, -np.inf), [[np.inf], [-np.inf]]]),
    )


@each(EXACT)
def test_gaps_as_the_only_signal(model, check):
    model.fit(np.array([[0], [0], [0], [np.nan], [np.nan]]), [0, 0, 0, 1, 1])
    check(model, np.array([[0], [np.nan], [np.inf], [-1]]))


def test_large_sums_are_not_rounded_to_float32(check):
    X, y = table(500, 0)
    model = sr.SecondOrderBoostingRegressor(n_estimators=300, max_depth=3).fit(X, 1e5 * y)
    check(model, X, atol=1e-6)


def tree_of(categories):
    rows = [{"a": category} for category in categories]
    return sr.CARTRegressor(categorical_features=["a"]).fit(rows * 3, [*range(len(rows))] * 3), rows


@pytest.mark.parametrize("known", [["7", "1", "0", "-3"], ["7.0", "True", "-0.0", "-3.00", "1.0"]])
def test_other_spellings_of_a_category(known, check):
    model, rows = tree_of([*known, "1.5", "x", "y", "z"])
    texts = "7 7.0 7.00 07 07.0 1 TRUE true 0 false -0.0 -0 -3 -3.0 8.0 1.5 1.50 2.5e-3 7. x"
    check(model, [{"a": text} for text in [*texts.split(), None]], to_onnx(model, rows))


@pytest.mark.parametrize(
    ("known", "unseen", "unsure", "message"),
    [
        (["1000", "x"], "1.5e-3", "1e+3", "a whole number that is not written in plain digits"),
        (["2024-03-01", "2024-03-02"], "2024-03-03", "2024-03-02T00:00", "a time in a new form"),
    ],
)
def test_a_spelling_that_the_graph_cannot_match_fails(known, unseen, unsure, message, check):
    model, rows = tree_of(known)
    exported = check(model, [*rows, {"a": unseen}])
    with pytest.raises(Exception, match=f"Column 'a' holds {message}"):
        check(model, [{"a": unsure}], exported)


def test_times_as_text(check):
    X = pd.DataFrame({"at": pd.date_range("2024-03-01", periods=20, freq="h")})
    model = sr.CARTRegressor().fit(X, np.arange(20))
    check(model, [{"at": "2024-03-01T09:30:00+02:00"}, {"at": None}], check(model, X))


def test_real_ids_at_the_defaults(real_data, check):
    X = pd.read_csv(real_data / "amazon" / "train.csv.gz")
    y = X.pop(X.columns[0])
    model = sr.SecondOrderBoosting(categorical_features=list(X), random_state=0)
    model.fit(X[:25_000], y[:25_000])
    assert max(map(len, model.statistic_groups_)) > 1
    check(model, X[25_000:])
