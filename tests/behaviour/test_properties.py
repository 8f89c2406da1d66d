"""Random awkward input gives every estimator the right result, or a clear error."""

import dis
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_equal
from sklearn.base import clone, is_classifier
from sklearn.utils import check_array, get_tags

import sklearn_recsys as sr
from sklearn_recsys._core.quantiles import weighted_quantile

from support import ALL, IMPLICIT, each, output, shortened

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N_ROUNDS = int(os.environ.get("SKLEARN_RECSYS_ROUNDS", 8))
WITH_IDS = {"categorical_features": [0], "n_estimators": 3}  # which get target encoding
OTHERS = [
    sr.SecondOrderBoosting(**WITH_IDS, max_crosses=2),
    sr.SecondOrderBoosting(**WITH_IDS, max_crosses=2, early_stopping=True),
    sr.GBDTClassifier(**WITH_IDS),
    sr.GBDTRegressor(**WITH_IDS, loss="quantile"),
    sr.SecondOrderBoostingRanker(**WITH_IDS),
    sr.LeafEncoder(sr.SecondOrderBoosting(**WITH_IDS)),
    sr.FieldHasher(n_features=64),
    sr.Recommender(sr.FMClassifier(max_iter=3), n_negatives=3),  # implicit feedback
    sr.Recommender(sr.FMRegressor(max_iter=3)),
    sr.Recommender(sr.FMClassifier(max_iter=3)),
    *IMPLICIT,
]
MODELS = [shortened(clone(model)) for model in ALL] + OTHERS

DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g"]
EXTREMES = [5e-324, 1e-300, 1e-45, 1e-20, 2.0**31, 2.0**53, 2.0**63, 3.5e38, 1e100, 1e160, 1.79e308]
SETTINGS = [0, 1, 2, 7, 255, 256, 2**31 - 1, 1e-100, 1e-9, 0.5, 1 - 1e-9, 1e100, None, True, False]


def draw(model, rng, n_rows=None):
    """X, y, weights and queries of whole numbers below 100, which every dtype holds."""
    n_rows = n_rows or rng.choice([1, 2, 3, 7, 8, 9, 31, 65, 255, 257, 600])
    n_columns = rng.choice([1, 2, 3, 4, 5, 8, 9, 17])
    if hasattr(model, "recommend"):
        n_columns = min(n_columns + 1, 4)
    X = rng.integers(rng.choice([1, 2, 5, 40, 99], n_columns), size=(n_rows, n_columns))
    X[:, 1:] *= rng.random((n_rows, n_columns - 1)) < rng.choice([0, 0.05, 0.5, 1, 1])
    n_values = 2 if isinstance(model, sr.Recommender) else rng.choice([2, 2, 3, 5])
    y = (X[:, 0] + (rng.random(n_rows) < 0.2)) % n_values
    weights = rng.integers(rng.integers(2), 4, n_rows)
    queries = rng.integers(rng.choice([1, 4, 99]), size=n_rows)
    return [part.astype(np.float64) for part in (X, y, weights, queries)]


def fit(model, X, y, weights, queries):
    if isinstance(model, sr.FieldHasher):
        return model.fit(X)
    if isinstance(model, sr.SecondOrderBoostingRanker):
        return model.fit(X, y, query_id=queries)
    is_implicit = isinstance(model, sr.Recommender) and model.n_negatives != 32
    return model.fit(X, None if is_implicit else y, sample_weight=weights)


def answers(model, X):
    """All that the model says of X, as arrays of numbers."""
    if hasattr(model, "transform"):
        encoded = model.transform(X)
        encoded.check_format(full_check=True)
        return [encoded.data, encoded.indices, encoded.indptr]
    found = [output(model, X)]
    if is_classifier(model):
        assert np.allclose(found[0].sum(axis=1), 1)
    if hasattr(model, "recommend"):
        for ask, ids in (model.recommend, model.user_ids_), (model.similar_items, model.item_ids_):
            found += ask(ids[:9], k=3, return_scores=True)[1]
    return found


def outcome(model, data, X=None):
    """The answers, which are finite, or None after an error that has something to say."""
    try:
        found = answers(fit(clone(model), *data), data[0] if X is None else X)
    except (ValueError, MemoryError) as error:
        check_is_ours(error)
        return None
    assert all(np.isfinite(part).all() for part in found)
    return found


def check_is_ours(error):
    """Raise it again, unless it is a sentence from a `raise` of ours or of scikit-learn's checks.

    What escapes from NumPy, or from the conversion of a kernel's arguments, tells a user nothing.
    """
    if not (str(error).endswith((".", "'")) and is_raised_on_purpose(error)):
        raise error


def is_raised_on_purpose(error):
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    if not code.co_filename.endswith((".pyx", ".pxd")):
        module = last.tb_frame.f_globals["__name__"]
        is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
        return is_raise and module.startswith(("sklearn_recsys.", "sklearn.utils."))
    if not code.co_filename.startswith("sklearn_recsys"):
        return False
    source = Path(sr.__file__).parents[1] / code.co_filename
    if source.exists():
        return source.read_text("utf-8").splitlines()[last.tb_lineno - 1].split()[0] == "raise"
    return str(error).endswith(".")  # a wheel has no Cython sources


def test_an_error_that_escapes_is_not_taken_for_ours():
    def is_ours(call, *arguments):
        with pytest.raises(ValueError, match=r"[.']$") as caught:
            call(*arguments)
        return is_raised_on_purpose(caught.value)

    assert is_ours(sr.FTRLClassifier().fit, [[np.nan], [1.0]], [0, 1])
    assert is_ours(sr.FieldHasher(raw_features=["n"]).transform, [{"n": np.inf}])  # in a kernel
    assert is_ours(check_array, [[np.nan]])
    assert not is_ours(float, "a")
    assert not is_ours(weighted_quantile, np.ones(3, np.float32), None, 0.5)  # "Buffer dtype..."


def unaligned(values):
    buffer = bytearray(b"\0" + values.tobytes())
    return np.frombuffer(buffer, values.dtype, offset=1).reshape(values.shape)


def disguised(values, rng):
    """The same numbers in another dtype, byte order and layout, often read-only."""
    dtype = np.dtype(rng.choice(DTYPES)).newbyteorder(rng.choice(["=", "S"]))
    shape, layout = values.shape, rng.integers(5)
    if layout == 0:
        view = unaligned(values.astype(dtype))
    elif layout == 1:  # strides that are no multiple of the item's size
        view = np.zeros(shape, [("value", dtype), ("gap", "u1")])["value"]
    elif layout == 2:  # gaps, and backwards
        steps = rng.choice([-3, -1, 1, 2], values.ndim)
        view = np.zeros(shape * abs(steps), dtype)[tuple(slice(None, None, s) for s in steps)]
    else:
        view = np.zeros(shape, dtype, order="CF"[layout - 3])
    view[...] = values
    view.flags.writeable = rng.random() < 0.5
    return view


def takes_sparse(model):
    has_ids = any(v for name, v in model.get_params().items() if "categorical_features" in name)
    return get_tags(model).input_tags.sparse and not has_ids


def disguised_table(model, X, rng):
    if rng.random() < 0.7 or not takes_sparse(model):
        return disguised(X, rng)
    matrix = (sp.csr_matrix, sp.csc_array)[rng.integers(2)](X)
    matrix.data = disguised(matrix.data, rng)
    matrix.indices = np.repeat(matrix.indices.astype(rng.choice([">i4", "i8", "u2"])), 2)[::2]
    return matrix


def spoiled(values, rng, extremes):
    """Some entries, or whole columns, become extreme."""
    where = rng.random(values.shape[rng.integers(values.ndim) :]) < rng.choice([0.02, 0.3, 1])
    return np.where(where, rng.choice(rng.choice(extremes, 2), values.shape), values)


def rounds(model):
    return [np.random.default_rng([seed, *repr(model).encode()]) for seed in range(N_ROUNDS)]


def test_every_public_estimator_is_covered():
    classes = {item for name in sr.__all__ if isinstance(item := getattr(sr, name), type)}
    assert classes == {type(model) for model in MODELS}


@each(MODELS)
def test_shape_dtype_and_layout_change_nothing(model):
    n_fitted = 0
    for rng in rounds(model):
        X, *vectors = draw(model, rng)
        expected = outcome(model, [X, *vectors])
        data = [disguised_table(model, X, rng), *(disguised(part, rng) for part in vectors)]
        assert_equal(outcome(model, data, disguised_table(model, X, rng)), expected)
        n_fitted += expected is not None
    assert n_fitted > 0


@each(MODELS)
def test_arrays_that_need_no_conversion_may_still_be_unaligned_or_broadcast(model):
    ids = np.arange(40.0) % 3
    data = [np.broadcast_to(ids[:, None], (40, 3)), ids % 2, *np.broadcast_to(2.0, (2, 40))]
    expected = answers(fit(clone(model), *map(np.array, data)), np.array(data[0]))
    assert_equal(outcome(model, data), expected)
    for dtype in np.float64, np.float32, np.int64:
        X, *vectors = (unaligned(part.astype(dtype)) for part in data)
        for table in X, pd.DataFrame(dict(enumerate(X.T)), copy=False):
            assert_equal(outcome(model, [table, *vectors]), expected)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_arrow_text_may_be_unaligned_as_after_a_trip_through_a_socket(kind):
    clean = pa.array(["a", "", "longer than twelve bytes"], kind)
    moved = [pa.py_buffer(b"\0" + part.to_pybytes())[1:] for part in clean.buffers()[1:]]
    columns = clean, pa.Array.from_buffers(kind, 3, [None, *moved])
    assert_equal(*(answers(sr.FieldHasher(), pa.table({"site": column})) for column in columns))


@each(MODELS)
@pytest.mark.parametrize("part", ["X", "y", "weights", "new rows"])
def test_extreme_values_give_finite_answers_or_an_error(model, part):
    signed = [*EXTREMES, *np.negative(EXTREMES), np.nan, np.inf, -np.inf]
    for rng in rounds(model)[: N_ROUNDS // 2]:
        data = dict(zip(["X", "y", "weights", "queries"], draw(model, rng), strict=True))
        if part == "new rows":
            outcome(model, list(data.values()), spoiled(data["X"], rng, signed))
        else:
            data[part] = spoiled(data[part], rng, [0, *EXTREMES] if part == "weights" else signed)
            outcome(model, list(data.values()))


@each(MODELS)
def test_extreme_parameters_give_finite_answers_or_an_error(model):
    # They ask for time, threads or output.
    slow = {"max_iter", "n_estimators", "estimator", "n_jobs", "verbose"}
    names = [name for name in model.get_params() if name.split("__")[-1] not in slow]
    for rng in rounds(model):
        odd = clone(model)
        for name in rng.choice(names, 8):
            tried = clone(odd).set_params(**{name: SETTINGS[rng.integers(len(SETTINGS))]})
            if is_accepted(tried):
                odd = tried
        outcome(odd, draw(model, rng, rng.choice([2, 9, 70])))


def is_accepted(model):
    try:
        for part in (model, getattr(model, "estimator", None)):
            if part is not None:
                part._check_parameters()
    except ValueError:
        return False
    return True


@each(MODELS)
def test_threads_can_be_the_first_to_use_a_model(model):
    """A model that has just been loaded has yet to build what it caches."""
    rng = np.random.default_rng(0)
    X = rng.integers([20, 9, 3], size=(900, 3)) * 1.0
    if model.get_params().get("schedule") == "invscaling":
        X /= 20  # it needs scaled columns
    fit(model, X, X[:, 0] > X[:, 0].mean(), None, np.arange(900) // 9)
    loaded, start = pickle.loads(pickle.dumps(model)), Barrier(4, timeout=60)
    parts = [X, X[:1], X[::-2], X[:70]]

    def ask(part):
        start.wait()
        return [answers(loaded, part) for _ in range(3)]

    with ThreadPoolExecutor(4) as pool:
        assert_equal(list(pool.map(ask, parts)), [[answers(model, part)] * 3 for part in parts])
