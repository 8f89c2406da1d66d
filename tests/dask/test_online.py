"""Linear models and FMs on the cluster, against loops over `partial_fit`."""

from copy import deepcopy
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import sklearn_recsys as sr
from sklearn_recsys._core.rows import Rows
from sklearn_recsys._data.dataset import Dataset
from sklearn_recsys._data.duplicates import in_arrival_order
from sklearn_recsys._online import merging

pytest.importorskip("distributed")
from sklearn_recsys.dask import fit

BOUNDS = [0, 0, 500, 501, 501, 1200, 2000]
HASHER = sr.FieldHasher(n_features=2**12)
LOG, CLICKED = sr.datasets.make_clicks(30_000, as_frame=True, random_state=0)
HASHED = HASHER.transform(LOG)


def looped(model, X, y, bounds, weights=None):
    classes = {"classes": np.unique(y)} if is_classifier(model) else {}
    for rows in (slice(*pair) for pair in pairwise(bounds) if pair[0] < pair[1]):
        part = HASHER.transform(X.iloc[rows]) if hasattr(X, "iloc") else X[rows]
        model.partial_fit(
            part, y[rows], sample_weight=None if weights is None else weights[rows], **classes
        )
    return model


@pytest.mark.parametrize(
    "model",
    [
        sr.FTRLClassifier(l1=0.1, class_weight={0: 1, 1: 2, 2: 0}),
        sr.RDARegressor(loss="poisson"),
        sr.FMClassifier(solver="ftrl"),
        sr.FMClassifier(half_life=300, inclusion_probability=0.3),
    ],
    ids=repr,
)
def test_the_exact_mode_is_a_loop_over_partial_fit(client, cut, model):
    X, y = HASHED[:2000], np.sort(CLICKED[:2000] + CLICKED[2000:4000])  # classes come one by one
    weights = np.arange(2000) % 3.0
    model = clone(model).set_params(max_iter=2, early_stopping=False, random_state=0)
    remote = fit(clone(model), *cut(BOUNDS, X, y, weights))
    assert remote.progressive_loss_ == looped(model, X, y, BOUNDS, weights).progressive_loss_
    looped(model, X, y, BOUNDS, weights)
    assert remote.n_iter_ == len(remote.train_loss_) == 2
    assert_array_equal(remote._scores(X), model._scores(X))
    fit(remote.set_params(warm_start=True, max_iter=1), *cut(BOUNDS, X, y, weights))
    assert_array_equal(remote._scores(X), looped(model, X, y, BOUNDS, weights)._scores(X))


def test_a_fitted_hasher_keeps_its_bins(client, cut):
    log, y = LOG[:2000], CLICKED[:2000]
    hasher, model = clone(HASHER).set_params(n_bins=4), sr.FTRLClassifier(max_iter=1)
    with pytest.raises(TypeError, match="Fit it on a sample"):
        fit(make_pipeline(hasher, model), *cut(BOUNDS, log, pd.Series(y)))
    expected = hasher.fit(log[-50:]).transform(log)
    fit(make_pipeline(hasher, model), *cut(BOUNDS, log, pd.Series(y)))
    assert (hasher.transform(log) != expected).nnz == 0


def test_a_pipeline_hashes_each_partition(client, cut):
    log, y = LOG[:2000], CLICKED[:2000]
    model = sr.FFMClassifier(max_iter=1, random_state=0)
    pipeline = make_pipeline(clone(HASHER), clone(model))
    assert fit(pipeline, *cut(BOUNDS, log, pd.Series(y))) is pipeline
    expected = looped(model, log, y, BOUNDS).predict_proba(HASHER.transform(log))
    assert_array_equal(pipeline.predict_proba(log), expected)
    assert pipeline.feature_names_in_.tolist() == list(log)


@pytest.mark.parametrize("is_given", [False, True])
def test_early_stopping_chooses_the_passes_and_then_learns_all_rows(client, cut, is_given):
    X, y, bounds = HASHED[:2000], CLICKED[:2000], [0, 900, 2000]
    held = cut([0, 1000], HASHED[-1000:], CLICKED[-1000:])
    given = dict(zip(("X_val", "y_val"), held, strict=True)) if is_given else {}
    model = sr.FTRLClassifier(learning_rate=0.3, n_iter_no_change=1)
    remote = fit(clone(model), *cut(bounds, X, y), **given)
    assert remote.n_iter_ == remote.validation_loss_.argmin() + 1 < 10
    for _ in range(remote.n_iter_):
        looped(model, X, y, bounds)
    assert_array_equal(remote.coef_, model.coef_)
    if is_given:
        loss = log_loss(CLICKED[-1000:], model.predict_proba(HASHED[-1000:]))
        assert remote.validation_loss_.min() == pytest.approx(loss)


@pytest.mark.parametrize("model", [sr.FTRLClassifier(), sr.FMClassifier()], ids=repr)
def test_the_parallel_mode_costs_under_one_percent(client, cut, model):
    X, y, bounds = HASHED[:24_000], CLICKED[:24_000], [0, *range(0, 24_001, 1500)]
    model = clone(model).set_params(max_iter=1, random_state=0)
    remote = fit(clone(model), *cut(bounds, X, y), mode="parallel", partitions_per_round=4)
    looped(model, X, y, bounds)
    ours, exact = (
        log_loss(CLICKED[24_000:], m.predict_proba(HASHED[24_000:])) for m in (remote, model)
    )
    assert remote._model.progress[1] == len(y)  # no copy was lost in a merge
    assert ours != exact
    assert ours < 1.01 * exact


@pytest.mark.parametrize(
    "model",
    [
        sr.FTRLClassifier(l1=0.5, l2=1),
        *(
            kind(schedule=schedule, l1=1e-4, l2=1e-3)
            for kind in (sr.FOBOSClassifier, sr.RDAClassifier)
            for schedule in ("adagrad", "invscaling", "constant")
        ),
        sr.FMClassifier(solver="sgd"),
        sr.FMClassifier(solver="ftrl", l1=0.5, l2=1),
        sr.FFMClassifier(),
    ],
    ids=repr,
)
def test_merging_one_copy_gives_that_copy_and_training_goes_on(model):
    y = CLICKED[:900] + CLICKED[900:1800]
    model = clone(model).set_params(random_state=0)
    start, copy = looped(clone(model), LOG, y, [0, 300]), looped(model, LOG, y, [0, 300, 600])
    visits = in_arrival_order(Dataset(None, y[300:600].astype(float), None))
    change = merging.change_between(start._model, copy._model, Rows(HASHED[300:600]), visits)
    merging.apply(merging.added([change]), start._model)
    ours, theirs = (looped(m, LOG, y, [600, 900]) for m in (start, copy))
    assert_allclose(ours._scores(HASHED[:900]), theirs._scores(HASHED[:900]), atol=1e-5)
    assert ours.progressive_loss_ == pytest.approx(theirs.progressive_loss_)


def test_a_merge_equals_a_numpy_twin():
    """Three copies of a constant-step model, on dense rows, by the formulas of the manual."""
    rng, rate = np.random.default_rng(0), 0.003
    X = rng.normal(0.3, 1, (400, 4)) * (rng.random((400, 4)) < [1, 0.5, 0.1, 0.05])
    y = X @ [1, -2, 3, 4] + 1
    model = sr.FOBOSRegressor(schedule="constant", learning_rate=rate)
    start = looped(clone(model), X, y, [0, 100])
    parts = [slice(first, first + 100) for first in (100, 200, 300)]
    copies = [deepcopy(start).partial_fit(X[part], y[part]) for part in parts]

    def weights_of(model):
        return np.append(model.coef_, model.intercept_)

    design = np.column_stack([X, np.ones(400)])
    moves = np.array([weights_of(copy) - weights_of(start) for copy in copies])
    masses = np.array([design[part].sum(axis=0) for part in parts])
    efforts = np.array([2 * rate * (design[part] ** 2).sum(axis=0) for part in parts])
    move = moves.sum(0) * (1 - np.exp(-efforts.sum(0))) / (1 - np.exp(-efforts)).sum(0)
    mass = masses.sum(axis=0)
    expected = (
        weights_of(start) + move - mass * (mass @ move - (masses * moves).sum()) / (mass @ mass)
    )

    changes = [
        merging.change_between(
            start._model, copy._model, Rows(X[part]), in_arrival_order(Dataset(None, y[part]))
        )
        for copy, part in zip(copies, parts, strict=True)
    ]
    merging.apply(merging.added(changes), start._model)
    assert_allclose(weights_of(start), expected, rtol=1e-9)


def test_the_latest_rows_validate_with_their_offsets(client, cut):
    X, y, time = HASHED[:1000], CLICKED[:1000], np.arange(1000)
    offset, model = np.sin(time), sr.FTRLClassifier(max_iter=2, shuffle=False)
    X_parts, y_parts, times, offsets = cut([0, 300, 900, 1000], X, y, time, offset)
    remote = fit(clone(model), X_parts, y_parts, time=times, offset=offsets)
    model.fit(X, y, time=time, offset=offset)
    assert_allclose(remote.validation_loss_, model.validation_loss_)
    assert_array_equal(remote.coef_, model.coef_)


@pytest.mark.parametrize("name", ["half_life", "inclusion_probability"])
def test_the_parallel_mode_refuses_what_counts_rows(client, cut, name):
    model = sr.FMClassifier(**{name: 100 if name == "half_life" else 0.5})
    with pytest.raises(ValueError, match=f"{name} follows the order"):
        fit(model, *cut(BOUNDS, HASHED[:2000], CLICKED[:2000]), mode="parallel")
