"""The estimators as good citizens of a process."""

import copy
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone

import sklearn_recsys as sr
from sklearn_recsys._core import cgroups, memory
from sklearn_recsys.inspection import explain
from sklearn_recsys.recommend._fm.side import Side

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


class Gate:
    """Rows whose reading waits until the test lets it go on."""

    def __init__(self, X):
        self.X, self.is_reached, self.is_open = X, threading.Event(), threading.Event()

    def __array__(self, dtype=None, copy=None):
        self.is_reached.set()
        assert self.is_open.wait(30)
        return self.X


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [
        ("predict", "predict", False),
        ("predict", "partial_fit", True),
        ("predict", "fit", True),
        ("partial_fit", "predict", True),
        ("partial_fit", "pickle", True),
        ("partial_fit", "explain", True),
        ("partial_fit", "partial_fit", True),
        ("fit", "predict", False),
        ("fit", "partial_fit", True),
    ],
)
def test_calls_that_conflict_take_turns(first, second, waits):
    model = sr.FTRLRegressor(max_iter=2)
    X, y = problem(model)
    before = model.fit(X, y).predict(X)
    calls = {
        "predict": model.predict,
        "fit": lambda X: model.fit(X, -y),
        "partial_fit": lambda X: model.partial_fit(X, -y),
        "pickle": lambda _: pickle.dumps(model),
        "explain": lambda X: explain(model, X),
    }
    gate = Gate(X)
    with ThreadPoolExecutor(2) as pool:
        held = pool.submit(calls[first], gate)
        assert gate.is_reached.wait(30)
        other = pool.submit(calls[second], X)
        is_done = bool(wait([other], 0.05 if waits else 30).done)
        gate.is_open.set()
    held.result()
    assert is_done != waits
    if second == "predict":
        assert_array_equal(other.result(), model.predict(X) if waits else before)


def test_ctrl_c_waits_for_the_end_of_a_fold_in(monkeypatch):
    model = sr.Recommender(sr.FMClassifier(max_iter=2)).fit([[1, 1], [1, 2], [2, 2], [3, 1]])
    expected = snapshot(copy.deepcopy(model).fold_in_items([[1, 7]]))
    add = Side.add
    monkeypatch.setattr(Side, "add", lambda *a: (add(*a), signal.raise_signal(signal.SIGINT)))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fold_in_items([[1, 7]])
    finally:
        signal.signal(signal.SIGINT, handler)
    assert_equal(snapshot(model), expected)


@on_linux
def test_a_fork_leaves_no_pool_and_no_call_behind():
    code = """
import signal, threading, time
from sklearn_recsys._core import threads
model = sr.FTRLRegressor().partial_fit(X[:9], X[:9, 0])
class Stuck:
    def __array__(self, dtype=None, copy=None):
        is_reached.set()
        time.sleep(100)
is_reached = threading.Event()
threading.Thread(target=model.partial_fit, args=(Stuck(), [0]), daemon=True).start()
is_reached.wait()
fit(n_jobs=2)
if os.fork() == 0:
    signal.alarm(30)
    was_forked, threads._is_forked = threads._was_forked(), False  # as another library would be
    print(was_forked, len(model.predict(X)), len(fit(n_jobs=2)), flush=True)
    os._exit(0)
os.wait()
print(threads._was_forked())
"""
    assert run_python(THREADED_FIT + code).split() == ["True", "30000", "30000", "False"]


@pytest.mark.parametrize(
    "files",
    [
        {
            "cgroup": "0::/job/step",
            "job/cpu.max": "150000 100000",
            "job/memory.max": "1000000",
            "job/step/cpu.max": "max 100000",
            "job/step/memory.max": "2000000",
        },
        {
            "cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/job\n1:pids:/\n0::/",
            "memory/memory.limit_in_bytes": "1000000",
            "cpu/cpu.cfs_quota_us": "-1",
            "cpu/cpu.cfs_period_us": "100000",
            "cpu/job/cpu.cfs_quota_us": "150000",
            "cpu/job/cpu.cfs_period_us": "100000",
        },
    ],
    ids=["v2", "v1"],
)
@on_linux
def test_the_limits_of_control_groups_count(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cgroups, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(memory, "memory_limit", cgroups.memory_limit.__wrapped__)
    assert cgroups.cpu_limit.__wrapped__() == 1.5
    with pytest.raises(MemoryError, match="this process may use"):
        sr.FTRLRegressor().fit(sp.eye(2, 10**5), [0, 1])
