"""Workers that are killed in mid-fit. Their nannies restart them."""

import os
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from sklearn_recsys import FTRLClassifier, SecondOrderBoosting

pytest.importorskip("distributed")
from sklearn_recsys.dask import _actors, _blocks, fit

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")

X = np.random.default_rng(0).normal(size=(4000, 5))
Y = X[:, 0] + X[:, 1] * X[:, 2] > 0
BOUNDS = range(0, 4001, 500)


@pytest.mark.parametrize("victim", [0, 1], ids=["coordinator", "other"])
def test_a_booster_outlives_a_worker(client, cut, monkeypatch, victim):
    if victim:  # within the linear start, and with encoded rows that Dask has to make again
        monkeypatch.setattr(_blocks, "FEWEST_ROWS", 1000)
        model = SecondOrderBoosting(
            learning_rate=0.5,
            max_leaf_nodes=4,
            n_iter_no_change=2,
            max_crosses=1,
            categorical_features=[0, 1, 2],
        )
        rows = cut(BOUNDS, table := (X[:, :3] * 5).round(), Y)
        unharmed, n_starts = fit(clone(model), *rows), 3
    else:
        model = SecondOrderBoosting(n_estimators=12, subsample=0.7, random_state=0)
        rows, table, unharmed, n_starts = cut(BOUNDS, X, Y), X, clone(model).fit(X, Y), 2
    send, pids, clusters = _actors.ActorTree.call, client.run(os.getpid), set()

    def send_and_kill(actors, *call):
        clusters.add(tuple(actors.places))
        if call == ("grow_with_bias", 1) and len(clusters) == 1:
            pid = pids[actors.places[victim].address]
            threading.Timer(0.005, os.kill, (pid, signal.SIGKILL)).start()
        return send(actors, *call)

    monkeypatch.setattr(_actors.ActorTree, "call", send_and_kill)
    remote = fit(clone(model), *rows)
    assert len(clusters) == n_starts
    assert_array_equal(remote.decision_function(table), unharmed.decision_function(table))


def test_the_parallel_mode_outlives_a_worker(client, cut, tmp_path):
    readings = tmp_path / "readings"

    def kills_once(block, block_id=None):
        """In the second epoch. The first reading counts the rows."""
        if block_id == (5, 0):
            with readings.open("a") as file:
                file.write(".")
            if readings.read_text() == "...":
                os.kill(os.getpid(), signal.SIGKILL)
        return block

    rows, y = cut(BOUNDS, X, Y)
    model = FTRLClassifier(max_iter=2, early_stopping=False)
    unharmed = fit(clone(model), rows, y, mode="parallel")
    fit(model, rows.map_blocks(kills_once, meta=X[:0]), y, mode="parallel")
    assert len(readings.read_text()) > 3
    assert_array_equal(model.coef_, unharmed.coef_)
