"""Ids and tables as users have them, and the stored model."""

import pickle
import pickletools
from uuid import UUID

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import check_estimator

from sklearn_recsys import FFMClassifier, FMClassifier, FMRegressor, Recommender

from support import snapshot

QUICK = FMClassifier(max_iter=3)
PAIRS = pd.DataFrame({"user": [1, 1, 2, 3, 3], "item": [7, 8, 8, 9, 7], "day": list("aabba")})
ITEMS = pd.DataFrame(
    {"tags": [["x", "y"], ["y"], None, ["x"]], "item": [7, 8, 9, 10], "price": [1.5, None, 3, 3]}
)
FORMS = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "records": lambda frame: frame.to_dict("records"),
    "arrow dtypes": lambda frame: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "floats": lambda frame: frame.astype({"item": float}),
    "categories": lambda frame: frame.astype({"item": pd.CategoricalDtype([11, 10, 9, 8, 7])}),
    "reversed": lambda frame: frame[::-1],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_form_of_the_tables_changes_nothing(form):
    expected = Recommender(QUICK, item_features=ITEMS, random_state=0).fit(PAIRS)
    model = clone(expected).set_params(item_features=form(ITEMS)).fit(form(PAIRS))
    assert_equal(snapshot(model)["model"], snapshot(expected)["model"])
    assert_equal(model.recommend(form(PAIRS[1:2])), expected.recommend(PAIRS[1:2]))


def test_ids_may_be_the_index_or_the_first_column():
    expected = Recommender(QUICK, item_features=ITEMS, random_state=0).fit(PAIRS)
    for table, X in [
        (ITEMS.set_index("item"), PAIRS),
        (ITEMS[["item", "tags", "price"]], PAIRS.to_numpy()),
    ]:
        model = clone(expected).set_params(item_features=table).fit(X)
        assert_array_equal(model.item_vectors(), expected.item_vectors())
    assert_array_equal(
        model.user_vectors([[1, "b"]]), expected.user_vectors(PAIRS[1:2].assign(day="b"))
    )


@pytest.mark.parametrize(
    "ids",
    [["1", "007"], [2**63 + 1, 2**63 + 2], [UUID(int=1), UUID(int=2)], [b"a", "é"], [0.1, 5]],
)
def test_users_get_their_own_ids_back(ids):
    model = Recommender(QUICK).fit([[3, ids[0]], ["3", ids[0]], [4.0, ids[1]]])
    lists = pickle.loads(pickle.dumps(model)).recommend(["4", 3.0])
    assert [(type(item), item) for items in lists for item in items] == [(type(i), i) for i in ids]


@pytest.mark.parametrize("shops", [np.arange(44) % 20, np.arange(44) % 20 + 0.5])
def test_categories_stay_categories_in_a_dict_and_in_storage(shops):
    table = pd.DataFrame({"item": range(44), "shop": shops}).astype("category")
    expected = Recommender(QUICK, item_features=table, random_state=0).fit(PAIRS)
    arrow = pa.Table.from_pandas(table)
    for form in table, dict(table.items()), {"item": range(44), "shop": arrow["shop"]}:
        model = clone(expected).set_params(item_features=form).fit(PAIRS)
        stored = pickle.dumps(model)
        assert b"pandas" not in stored
        assert b"pyarrow" not in stored
        for each in model, clone(pickle.loads(stored)).fit(PAIRS):
            assert_array_equal(each.item_ids_, expected.item_ids_)
            assert_array_equal(each.item_vectors(), expected.item_vectors())


@pytest.mark.parametrize(("first", "dtype"), [(2**24, np.float32), (2**53, np.float64)])
def test_ids_that_floats_have_rounded_are_reported(first, dtype):
    with pytest.warns(UserWarning, match="lost digits"):
        Recommender(QUICK).fit(np.array([[first + 3, 1], [first + 4, 2]], dtype))


def test_weights_equal_repetition(case):
    weights = np.random.default_rng(0).integers(3, size=len(case.X))
    rows = np.repeat(np.arange(len(weights)), weights)[::-1]
    repeated = clone(case.model).fit(case.X.iloc[rows], None if case.y is None else case.y[rows])
    case.model.fit(case.X, case.y, weights)
    assert_array_equal(case.values(case.X), case.values(case.X, repeated))


def test_rows_without_an_id_are_reported():
    with pytest.warns(UserWarning, match="2 of 3 rows"):
        model = Recommender(QUICK).fit([["a", 1], [None, 2], ["b", np.nan]])
    assert model.user_ids_.tolist() == ["a"]


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"estimator": FFMClassifier()}, None, "FMRegressor or FMClassifier"),
        ({"estimator": FMRegressor(solver="sgd", degree=3)}, range(5), "degree=2"),
        ({"estimator": FMClassifier(solver="mcmc")}, [0, 1, 0, 1, 0], "mcmc"),
        ({"estimator": FMClassifier(solver="als")}, None, "solver has no meaning"),
        ({"estimator": FMClassifier()}, range(5), "binary"),
        ({"estimator": FMRegressor()}, None, "requires y"),
        ({"estimator": None}, list("ababa"), "use a classifier"),
        ({"item": "film"}, None, "not a column"),
        ({"user": "item"}, None, "both"),
        ({"user_features": ITEMS}, None, "column called 'user'"),
        ({"item_features": pd.concat([ITEMS, ITEMS[1:2]])}, None, "several rows for 8"),
        ({"item_features": ITEMS.assign(item=list("abcd"))}, None, "No id of item_features"),
        ({"item_features": ITEMS.assign(item=[7, 8, None, 9])}, None, "Row 2"),
    ],
)
def test_a_refused_fit_names_the_cause_and_keeps_the_model(parameters, y, message):
    model = Recommender(QUICK).fit(PAIRS)
    expected = model.predict(PAIRS)
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(PAIRS, y)
    assert_array_equal(model.predict(PAIRS), expected)


def test_bad_requests_are_named():
    model = Recommender(QUICK).fit(PAIRS)
    for call, message in [
        (lambda: model.recommend("ann"), "must be a list"),
        (lambda: model.recommend({"user": 1}), "must be a list"),
        (lambda: model.recommend([1], k=0), "k must be"),
        (lambda: model.recommend([1], candidates=[7, 99]), "unknown item 99"),
        (lambda: model.recommend([{"user": 1, "dya": "a"}]), "dya"),
        (lambda: model.similar_items(["nothing"]), "unknown item nothing"),
        (lambda: model.item_vectors(pd.Categorical([99, 7])), "unknown item 99"),
        (lambda: model.predict([{"user": 1}, None]), "Row 1 is a NoneType"),
        (lambda: model.score(PAIRS), "held-out"),
        (lambda: model.score(PAIRS, sample_weight=[1, 1, 1, 1, np.nan]), "NaN"),
        (lambda: model.fit(sp.eye(3)), "users by items"),
        (lambda: model.fit([[1, [7, 8]], [2, 7]]), "own row"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert model.recommend([]) == []


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("fm", [FMRegressor(max_iter=20), FMClassifier(early_stopping=False)])
def test_check_estimator_passes_as_a_regressor_and_a_classifier(fm):
    results = check_estimator(Recommender(fm), on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] != "passed"}
    if is_classifier(fm) and sklearn.__version__.startswith("1.6."):
        # For a binary classifier, that release gives the two fits that it compares other labels.
        del failed["check_sample_weight_equivalence_on_dense_data"]
    assert failed == {}


def test_stored_models_go_on_the_same(fitted, tmp_path):
    model = fitted.model.fold_in_users(*fitted.rows(99, range(9)))
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    for each in (model, loaded):
        each.fold_in_items(*fitted.rows(range(9), 99)).fold_in_users(*fitted.rows(1, range(9)))
    assert_equal(snapshot(loaded)["model"], snapshot(model)["model"])
    assert_equal(loaded.recommend([99, 1, None]), model.recommend([99, 1, None]))
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(model)) if type(word) is str}
    assert {word.split(".")[0] for word in words if "pandas" in word} == set()
    assert {word for word in words if "sklearn" in word} == {"sklearn_recsys"}


def test_skops_opens_it_and_it_can_be_fitted_again():
    skops = pytest.importorskip("skops.io")
    table = ITEMS.assign(shop=pd.Categorical([1, 1, None, 2]), name=list("aabb")).set_index("item")
    model = Recommender(QUICK, item_features=table, random_state=0).fit(PAIRS)
    trusted = ["sklearn_recsys.Recommender", "sklearn_recsys.FMClassifier"]
    loaded = skops.loads(skops.dumps(model), trusted=trusted)
    assert_equal(snapshot(loaded)["model"], snapshot(model)["model"])
    assert_array_equal(clone(loaded).fit(PAIRS).item_vectors(), model.item_vectors())


def leaves(state, path=()):
    for key, value in state.items():
        yield (*path, key), value
        if isinstance(value, dict) and key != "objective":
            yield from leaves(value, (*path, key))


def test_damaged_state_is_refused():
    model = Recommender(QUICK, item_features=ITEMS).fit(PAIRS)
    for path, value in leaves(snapshot(model)["model"]):
        damages = [None]
        if isinstance(value, np.ndarray) and value.size:
            damages += [value[None], value.astype(np.complex128)]
            damages.append(np.full_like(value, 10**6 if value.dtype.kind == "i" else np.nan))
        for damage in damages:
            state = snapshot(model)
            part = state["model"]
            for key in path[:-1]:
                part = part[key]
            part[path[-1]] = damage
            with pytest.raises(ValueError, match="damaged"):
                Recommender().__setstate__(state)
