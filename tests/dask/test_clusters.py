"""Clusters as they are set up in production, and what a fit asks of them."""

import pickle
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_recsys import FTRLClassifier, SecondOrderBoosting
from sklearn_recsys._data.dataset import Dataset
from sklearn_recsys.tree._waves import Histograms

pytest.importorskip("distributed")
import distributed

from sklearn_recsys.dask import _actors, _rounds, fit, predict_proba
from sklearn_recsys.dask._partitions import Partitions
from sklearn_recsys.dask._tasks import graph_of, reduced

X = np.random.default_rng(0).normal(size=(600, 3))
Y = X[:, 0] > X[:, 1]
BOUNDS = range(0, 601, 100)

PLAIN_SCHEDULER = """
import asyncio, sys
sys.modules["sklearn_recsys"] = None
from distributed import Scheduler

async def serve():
    async with Scheduler(host="127.0.0.1", port=0, dashboard_address="127.0.0.1:0") as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(serve())
"""


def test_a_scheduler_without_this_package_and_a_tree_of_six_workers(cut):
    """The client is not the default one either."""
    command = [sys.executable, "-c", PLAIN_SCHEDULER]
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(scheduler.kill)
        address = scheduler.stdout.readline().strip()
        client = stack.enter_context(distributed.Client(address, set_as_default=False))

        async def start_worker():
            return await distributed.Worker(
                address,
                nthreads=1,
                memory_limit=0,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            )

        for _ in range(6):
            stack.callback(client.sync, client.sync(start_worker).close)
        rows, y = cut(BOUNDS, X, Y)
        booster = fit(SecondOrderBoosting(n_estimators=2), rows, y, client=client)
        expected = SecondOrderBoosting(n_estimators=2).fit(X, Y).predict_proba(X)
        assert_array_equal(client.compute(predict_proba(booster, rows), sync=True), expected)
        assert fit(FTRLClassifier(max_iter=1), rows, y, client=client).score(X, Y) > 0.9


def test_the_scheduler_takes_no_worker_of_a_fit_for_idle(client, cut, monkeypatch):
    scheduler, send, seen = client.cluster.scheduler, _actors.ActorTree.call, []

    def send_and_look(actors, *call):
        answer = send(actors, *call)
        assert client.submit(abs, -1, pure=False).result() == 1  # other work goes on
        seen.append((scheduler.check_idle(), scheduler.check_idle(), scheduler.workers_to_close()))
        return answer

    monkeypatch.setattr(_actors.ActorTree, "call", send_and_look)
    fit(SecondOrderBoosting(n_estimators=3), *cut(BOUNDS, X, Y))
    assert seen[-1] == (None, None, [])


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 4), (-1, 4), (-2, 3), (-9, 1), (6, 6)])
def test_n_jobs_counts_the_threads_of_a_worker(monkeypatch, n_jobs, expected):
    worker = SimpleNamespace(state=SimpleNamespace(nthreads=4))
    monkeypatch.setattr(_rounds, "get_worker", lambda: worker)
    monkeypatch.setattr(_rounds, "count_threads", int)
    monkeypatch.setattr(_rounds, "WorkerShard", lambda setup, pieces, n_threads: n_threads)
    assert _rounds._shard(None, n_jobs, []) == expected


def test_a_task_holds_nothing_that_grows_with_the_partitions(cut):
    partitions = Partitions.of(Dataset(*cut(range(601), X, Y)))
    tasks = partitions.tasks(len)
    assert {(len(task.graph), len(task.inputs)) for task in tasks} == {(1, 2)}
    assert len(graph_of([reduced(sum, tasks)], "all")) < 4 * 600


def test_only_bins_that_have_rows_are_sent():
    sums = np.zeros((2, 2, 50_000, 2), np.int64)
    sums[0, 0, :100], sums[1, 1, 7], sums[1, 0, 50] = (-3, 5), (0, 1), (1, 0)
    own, other = (pickle.loads(pickle.dumps(Histograms(part))) for part in sums)
    sent = pickle.dumps(own.add(other))  # as an inner worker passes it on
    assert len(sent) < sums[0].nbytes / 100
    assert_array_equal(pickle.loads(sent).sums, sums.sum(axis=0))


def test_predictions_fit_the_partitions_of_a_few_parquet_columns(client, tmp_path):
    dd, table = pytest.importorskip("dask.dataframe"), pd.DataFrame(X, columns=[*"abc"])
    model = SecondOrderBoosting(n_estimators=2).fit(table, Y)
    wide = table.assign(**{f"other{j}": X[:, 0] * j for j in range(30)})
    dd.from_pandas(wide, npartitions=6).to_parquet(tmp_path)
    log = dd.read_parquet(tmp_path)
    scored = log.assign(p=predict_proba(model, log[[*"abc"]])[:, 1]).compute()
    assert_allclose(scored["p"], model.predict_proba(table)[:, 1])
