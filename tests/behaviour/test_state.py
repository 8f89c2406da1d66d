"""What is learned survives chunking, saving, reading and refused calls."""

import pickle
import pickletools

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from support import ALL, STREAMING, each, feed, output, problem, run_python, snapshot


@each(STREAMING)
@pytest.mark.parametrize("size", [1, 10, 77])
def test_chunking_reading_and_pickling_change_nothing(model, size):
    X, y = problem(model, 500)
    X, weights = sp.csr_matrix(X), np.random.default_rng(0).random(500)
    expected = snapshot(feed(clone(model), X, y, sample_weight=weights))
    for start in range(0, 500, size):
        rows = slice(start, start + size)
        feed(model, X[rows], y[rows], sample_weight=weights[rows])
        assert np.isfinite(model.coef_).all()
        model.predict(X[:5])
        if start % 70 == 0:
            model = pickle.loads(pickle.dumps(model))
    assert_equal(snapshot(model), expected)


def test_training_resumes_in_a_new_process(tmp_path):
    jobs, expected = [], []
    for model in STREAMING:
        X, y = problem(model, 40)
        jobs.append((feed(clone(model).set_params(random_state=0), X[:20], y[:20]), X[20:], y[20:]))
        expected.append(snapshot(feed(clone(jobs[-1][0]), X, y)))
    joblib.dump(jobs, tmp_path / "jobs")
    run_python(
        "from joblib import dump, load\n"
        "dump([model.partial_fit(X, y) for model, X, y in load('jobs')], 'done')",
        cwd=tmp_path,
    )
    assert_equal([snapshot(model) for model in joblib.load(tmp_path / "done")], expected)


@each(ALL)
def test_memory_mapped_models_predict_and_go_on(model, tmp_path):
    X, y = problem(model)
    joblib.dump(model.fit(X, y), tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(output(loaded, X), output(model, X))
    if hasattr(model, "partial_fit"):
        assert_equal(snapshot(feed(loaded, X, y)), snapshot(feed(model, X, y)))


@each(ALL)
def test_a_pickle_names_no_private_module(model):
    stored = pickle.dumps(model.fit(*problem(model)))
    words = {word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)}
    assert {word for word in words if "sklearn" in word} == {"sklearn_recsys"}


@each(ALL)
def test_a_newer_format_is_refused(model):
    state = model.fit(*problem(model)).__getstate__()
    state["format_version"] += 1
    with pytest.raises(ValueError, match=r"newer release.*Upgrade"):
        clone(model).__setstate__(state)


@each(ALL)
def test_damaged_state_is_refused(model):
    model.fit(*problem(model))
    for name, value in model.__getstate__()["model"].items():
        damages = [None]
        if isinstance(value, np.ndarray) and value.size:
            damages += [value[None], value.astype(np.complex128)]
            if value.dtype.kind in "iu" and value.itemsize > 1:
                damages.append(np.full_like(value, np.iinfo(value.dtype).max))
        for damage in damages:
            state = snapshot(model)
            state["model"][name] = damage
            with pytest.raises(ValueError, match="damaged"):
                clone(model).__setstate__(state)


@each(STREAMING)
def test_parameters_cannot_change_under_live_state(model):
    X, y = problem(model)
    expected = output(feed(model, X, y), X)
    model.set_params(beta=0.3, half_life=50)
    with pytest.raises(ValueError, match="beta and half_life changed"):
        feed(model, X, y)
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), expected)


def spoiled_batches(model, X, y):
    for value in (np.nan, np.inf, 1e200):  # the last passes the checks, and diverges
        bad = X.copy()
        bad[-1] = value
        yield bad, y
        yield sp.csr_matrix(bad), y
    yield X, np.append(y[:-1], 5 if is_classifier(model) else np.nan)


@each(STREAMING)
@pytest.mark.parametrize("n_features", [6, 100_000])
def test_a_refused_batch_leaves_no_trace(model, n_features):
    def widened(X):
        if n_features == 6:
            return X
        X = sp.csr_matrix(X)
        return sp.csr_matrix((X.data, X.indices, X.indptr), shape=(X.shape[0], n_features))

    if "fields" in model.get_params():
        model.set_params(fields=np.arange(n_features) % 3)
    X, y = problem(model, 40)
    for _ in ("before the first batch", "after it"):
        before = snapshot(model)
        for bad_X, bad_y in spoiled_batches(model, X, y):
            with pytest.raises(ValueError, match=r"NaN|diverged|not among the classes"):
                feed(model, widened(bad_X), bad_y)
            assert_equal(snapshot(model), before)
        feed(model, widened(X[:2]), y[:2])


@each(ALL)
def test_a_refused_fit_leaves_no_trace(model):
    X, y = problem(model)
    with pytest.raises(ValueError, match="inconsistent"):
        model.fit(X, y[1:])
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = snapshot(model.fit(X, y))
    with pytest.raises(ValueError, match="zero"):
        model.fit(X[:, :2], y, sample_weight=np.zeros(len(y)))
    assert_equal(snapshot(model), before)


@each(STREAMING)
def test_one_unshuffled_pass_is_partial_fit(model):
    X, y = problem(model, 300)
    model.set_params(max_iter=1, shuffle=False, learning_rate=0.05)
    assert_array_equal(output(clone(model).fit(X, y), X), output(feed(model, X, y), X))


@each(STREAMING)
def test_warm_start_continues_an_unbroken_run(model):
    X, y = problem(model, 300)
    model.set_params(tol=0, early_stopping=False)
    expected = output(clone(model).set_params(max_iter=6).fit(X, y), X)
    model.set_params(max_iter=3, warm_start=True).fit(X, y).fit(X, y)
    assert_array_equal(output(model, X), expected)
