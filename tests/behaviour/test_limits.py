"""Each limit of doc/limits.md is refused by a message that states it.

The limits on a line of text and on the boxes of a plot are tested with the reader and the plots.
"""

import gzip
import io

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import sklearn_recsys as sr
from sklearn_recsys._core import limits
from sklearn_recsys.datasets import _movielens

from support import ALL, CLASSIFIERS, SWEEPING, TREES, each, problem

X, y = np.array([[0.0, 1.0], [1.0, 0.0]]), [0, 1]
INDEX = 2**31 - 1
HIGHEST = {
    "max_iter": INDEX,
    "n_estimators": INDEX,
    "n_jobs": 1024,
    "n_factors": 100_000,
    "degree": 16,
    "max_bins": 65_535,
    "max_depth": INDEX,
    "max_leaf_nodes": INDEX,
    "max_crosses": 1000,
    "n_folds": 100,
    "n_negatives": 10_000,
    "n_features": INDEX,
    "bins_per_octave": 1024,
}
CLASSES = [item for name in sr.__all__ if isinstance(item := getattr(sr, name), type)]


@pytest.mark.parametrize(("name", "highest"), HIGHEST.items())
def test_a_parameter_past_its_limit(name, highest):
    owners = [cls for cls in CLASSES if name in cls().get_params()]
    assert owners
    for cls in owners:
        with pytest.raises(ValueError, match=f"{name} must be .* to {highest:,}"):
            cls(**{name: highest + 1}).fit(X, y)


@pytest.mark.parametrize("name", ["learning_rate", "l1", "l2"])
def test_a_rate_or_penalty_past_its_limit(name):
    for cls in CLASSES:
        if name in (parameters := cls().get_params()):
            highest = "1e12" if "n_factors" in parameters else "1e100"
            highest = "1e9" if hasattr(cls, "recommend") else highest
            with pytest.raises(ValueError, match=f"{name} must be .* to {highest}"):
                cls(**{name: 1.1 * float(highest)}).fit(X, y)


@each(ALL)
def test_too_many_columns(model):
    shape = 2, INDEX + 1
    for wide in np.broadcast_to(0.0, shape), sp.csr_matrix(shape):
        with pytest.raises(ValueError, match="the limit is 2,147,483,647"):
            model.fit(wide, y)


@each([*TREES, *SWEEPING])
def test_too_many_rows(model, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 119)
    X, y = problem(model, 120)
    model.fit(X[1:], y[1:])
    with pytest.raises(ValueError, match="120 rows, and the limit is 119"):
        model.fit(X, y)


@each(CLASSIFIERS)
def test_too_many_classes(model):
    with pytest.raises(ValueError, match="the limit is 10,000"):
        model.fit(np.zeros((10_001, 1)), np.arange(10_001))


@each(ALL)
def test_too_large_a_weight_or_target(model):
    with pytest.raises(ValueError, match=r"past 1e\+100"):
        model.fit(X, y, sample_weight=[1, 1.1e100])
    if not hasattr(model, "predict_proba"):
        with pytest.raises(ValueError, match=r"past 1e\+100"):
            model.fit(X, [0, -1.1e100])


def test_too_many_fields():
    model = sr.FFMClassifier(n_factors=1, max_iter=1, tol=0)
    clone(model).set_params(fields=range(255)).fit(np.eye(2, 255), y)
    with pytest.raises(ValueError, match="1 to 255 fields"):
        model.set_params(fields=range(256)).fit(np.eye(2, 256), y)


def test_too_high_a_grade():
    with pytest.raises(ValueError, match="from 0 to 31"):
        sr.SecondOrderBoostingRanker().fit(X, [0, 32], query_id=[0, 0])


def test_too_long_a_list():
    model = sr.Recommender().fit(X)
    assert len(model.recommend([0], k=INDEX)[0]) == 1
    for ask in model.recommend, model.similar_items:
        with pytest.raises(ValueError, match=r"k must be .* 2,147,483,647"):
            ask([0], k=INDEX + 1)


def test_too_many_features_from_one_row():
    hasher = sr.FieldHasher(crosses=[("a", "b", "c")])
    with pytest.raises(ValueError, match="more than 10,000,000 features"):
        hasher.transform([{key: list(range(216)) for key in "abc"}])


@pytest.mark.parametrize(("name", "highest"), [("n_features", INDEX), ("n_fields", 65_536)])
def test_too_wide_a_file(name, highest):
    with pytest.raises(ValueError, match=f"{name} must be .* {highest:,}"):
        sr.iter_svmlight(io.BytesIO(b"1 0:0:1"), **{name: highest + 1})


def test_too_large_a_data_file(tmp_path, monkeypatch):
    monkeypatch.setattr(_movielens, "MAX_FILE_BYTES", 999)
    (tmp_path / "u.data.gz").write_bytes(gzip.compress(b"\n" * 1000))
    with pytest.raises(ValueError, match="limit of 999 bytes"):
        sr.datasets.fetch_movielens(folder=tmp_path)


def test_too_large_a_model():
    wide = sp.csr_matrix((10_000, INDEX))
    with pytest.raises(MemoryError, match="GiB"):
        sr.FTRLClassifier(early_stopping=False).fit(wide, np.arange(10_000))
