"""The estimators as good citizens of a process."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from support import ALL, each, output, problem, snapshot

ENDLESS = {"max_iter": 10**9, "n_estimators": 10**6, "tol": 0, "early_stopping": False}


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@each(ALL)
def test_ctrl_c_ends_a_fit_and_keeps_the_last_model(model):
    X, y = problem(model, 20_000)
    model.fit(X[:50], y[:50])
    model.set_params(**{name: ENDLESS[name] for name in ENDLESS.keys() & model.get_params()})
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
