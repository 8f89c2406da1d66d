"""The estimators as good citizens of a process."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone

from support import ALL, TREES, each, output, problem, run_python, snapshot

ENDLESS = {"max_iter": 10**9, "n_estimators": 10**6, "tol": 0, "early_stopping": False}


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@each(ALL)
def test_ctrl_c_ends_a_fit_and_keeps_the_last_model(model):
    X, y = problem(model, 20_000)
    model.fit(X[:50], y[:50])
    model.set_params(**{name: ENDLESS[name] for name in ENDLESS.keys() & model.get_params()})
    if hasattr(model, "get_depth"):  # a single tree has no rounds, so it gets much noise
        X, y = np.tile(X, (5, 20)), np.resize(y[1:], 5 * len(y))
        model.set_params(max_leaf_nodes=None, max_bins=None, n_jobs=1)
    before = snapshot(model)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert_equal(snapshot(model), before)


@each(ALL)
def test_nothing_is_written_to_disk(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = problem(model)
    pickle.dumps(model.fit(X, y).predict(X))
    assert list(tmp_path.iterdir()) == []


@each(ALL)
def test_threads_can_share_a_model(model):
    X, y = problem(model, 8000)
    parts = np.split(X, 16)
    model.fit(X[:300], y[:300])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda part: output(model, part), parts))
    assert_array_equal(np.concatenate(results), output(model, X))


@each(TREES)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_matrix])
def test_threads_change_no_bit(model, store):
    X, y = problem(model, 25_000, 9)
    X[::7, 1] = np.nan
    sampling = {"subsample": 0.7, "colsample_bytree": 0.8, "n_estimators": 4}
    model.set_params(**{name: sampling[name] for name in sampling.keys() & model.get_params()})
    fitted = [clone(model).set_params(n_jobs=n).fit(store(X), y) for n in (1, 2, 3)]
    for other in fitted[1:]:
        assert_equal(snapshot(other)["model"], snapshot(fitted[0])["model"])
        assert_array_equal(output(other, store(X)), output(fitted[0], X))


THREADED_FIT = """
import os, numpy as np, sklearn_recsys as sr
X = np.random.default_rng(0).random((30_000, 8))
def fit(n_rows=None, **parameters):
    model = sr.SecondOrderBoosting(n_estimators=3, **parameters)
    return model.fit(X[:n_rows, :5], X[:n_rows, 0] > 0.5).predict(X[:n_rows, :5])
def n_threads():
    return len(os.listdir("/proc/self/task"))
"""
on_linux = pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux")


@on_linux
def test_a_forked_child_can_fit():
    code = """
fit(n_jobs=2)
if os.fork() == 0:
    import signal; signal.alarm(60)
    print(len(fit(n_jobs=2)), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(THREADED_FIT + code).split() == ["30000"]


@on_linux
def test_no_more_threads_than_are_allowed_or_useful():
    code = """
import threadpoolctl
before = n_threads()
fit(200)
with threadpoolctl.threadpool_limits(1):
    fit()
os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
fit()
print(n_threads() - before)
"""
    assert run_python(THREADED_FIT + code).split() == ["0"]


def test_a_thread_can_train_after_the_main_one_has_ended():
    code = """
import threading, numpy as np, sklearn_recsys as sr

def train():
    threading.main_thread().join()
    X = np.random.default_rng(0).normal(size=(3000, 80))
    print(sr.GBDT(n_estimators=2, n_jobs=2).fit(X, X[:, :5].argmax(axis=1)).n_iter_)

threading.Thread(target=train).start()
"""
    assert run_python(code).split() == ["2"]
