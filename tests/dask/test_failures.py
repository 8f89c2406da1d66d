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
from sklearn_recsys.dask import _crew, fit

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")

X = np.random.default_rng(0).normal(size=(4000, 5))
Y = X[:, 0] + X[:, 1] * X[:, 2] > 0
BOUNDS = range(0, 4001, 500)


@pytest.mark.parametrize("victim", [0, 1], ids=["leader", "subordinate"])
def test_a_booster_outlives_a_worker(client, cut, monkeypatch, victim):
    lead, pids, crews = _crew.Crew.lead, client.run(os.getpid), set()

    def lead_and_kill(crew, *call):
        crews.add(tuple(crew._addresses))
        if call == ("grow", 3) and len(crews) == 1:
            pid = pids[crew._addresses[victim]]
            threading.Timer(0.005, os.kill, (pid, signal.SIGKILL)).start()
        return lead(crew, *call)

    monkeypatch.setattr(_crew.Crew, "lead", lead_and_kill)
    model = SecondOrderBoosting(n_estimators=12, subsample=0.7, random_state=0)
    remote = fit(clone(model), *cut(BOUNDS, X, Y))
    assert len(crews) == 2
    assert_array_equal(remote.decision_function(X), model.fit(X, Y).decision_function(X))


def test_the_parallel_mode_outlives_a_worker(client, cut, tmp_path):
    readings = tmp_path / "readings"

    def kills_once(block, block_id=None):
        """In the second pass. The first reading is the census."""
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
