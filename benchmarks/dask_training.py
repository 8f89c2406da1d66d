"""Training on a local cluster of one-thread workers. Linux only.

python benchmarks/dask_training.py [CASE ...] [--rounds N] [--rows N]

The cases are ids, parity, partitions, memory, speed, traffic, histograms and loss.
`ids` and `parity` write a log of `--rows` rows to a temporary folder. `traffic` reads the loopback
interface's counters, so nothing else should be using it. `loss` adds real data if
SKLEARN_RECSYS_DATA names the folder of public data sets.
"""

import argparse
import os
import pickle
import re
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import md5
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster, wait
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, mean_squared_error

import sklearn_recsys as sr
from sklearn_recsys.dask import fit
from sklearn_recsys.tree._waves import Histograms

N_COLUMNS, ROWS_PER_PARTITION = 28, 125_000
SHAPES = {"depth 6": {"max_depth": 6}, "31 leaves": {"max_leaf_nodes": 31}}
MEMORY_LIMIT = 800 * 10**6
N_IDS = {"user": 400_000, "ad": 50_000, "site": 5_000, "advertiser": 500, "region": 100, "slot": 8}
MEMORY_LIMIT_FOR_IDS, LAST_ROUND_OF_A_WORKER = 1600 * 10**6, 20


@contextmanager
def cluster(n_workers: int = 2, **options: Any) -> Iterator[Client]:
    addresses = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **addresses, **options) as workers,
        Client(workers) as client,
    ):
        yield client


def labels_of(X: np.ndarray) -> np.ndarray:
    """A noisy function of half the columns. The last column is the noise's only source."""
    log_odds = (np.tanh(X[:, :7] + 0.3) * (X[:, 7:14] > -0.2)).sum(axis=1) + X[:, 0] * X[:, 1] / 3
    return (np.abs(X[:, -1]) * 10**4 % 1 < expit(log_odds - 0.7)).astype(np.int8)


def table(n_rows: int, dtype: Any) -> tuple[da.Array, da.Array]:
    shape, chunks = (n_rows, N_COLUMNS), (ROWS_PER_PARTITION, N_COLUMNS)
    X = da.random.default_rng(0).standard_normal(shape, chunks=chunks, dtype=dtype)
    return X, X.map_blocks(labels_of, drop_axis=1, dtype=np.int8)


def booster(n_rounds: int, **shape: Any) -> sr.SecondOrderBoosting:
    return sr.SecondOrderBoosting(n_estimators=n_rounds, early_stopping=False, **shape)


def speed(n_rounds: int, _: int) -> None:
    """Both sides start from rows in memory, and the whole fit is timed."""
    with cluster() as client:
        X, y = client.persist(table(5_000_000, np.float32))
        wait([X, y])
        rows, labels = X.compute(), y.compute()
        fit(booster(1), X[: 2 * ROWS_PER_PARTITION], y[: 2 * ROWS_PER_PARTITION])  # imports
        for name, shape in SHAPES.items():
            start = time.perf_counter()
            remote = fit(booster(n_rounds, **shape), X, y)
            middle = time.perf_counter()
            local = booster(n_rounds, n_jobs=2, **shape).fit(rows, labels)
            ours, theirs = middle - start, time.perf_counter() - middle
            is_same = np.array_equal(*(m.decision_function(rows[::50]) for m in (remote, local)))
            print(
                f"{name}: Dask {ours:.1f} s, local {theirs:.1f} s, ratio {ours / theirs:.2f} "
                f"(target 1.5); the same scores: {is_same}"
            )


def peak_memory() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def memory(n_rounds: int, _: int) -> None:
    """The rows are generated as they are read, and never persisted."""
    X, y = table(5_000_000, np.float64)
    print(f"X has {X.nbytes / 1e6:,.0f} MB, and a worker's limit is {MEMORY_LIMIT / 1e6:,.0f} MB")
    fits = {
        "booster": (booster(min(n_rounds, 10), max_depth=6), "exact"),
        "FTRL, exact": (sr.FTRLClassifier(max_iter=1), "exact"),
        "FTRL, parallel": (sr.FTRLClassifier(max_iter=1), "parallel"),
    }
    for name, (model, mode) in fits.items():
        with cluster(memory_limit=MEMORY_LIMIT) as client:
            workers, start = set(client.nthreads()), time.perf_counter()
            fit(model, X, y, mode=mode)
            seconds, peaks = time.perf_counter() - start, client.run(peak_memory)
            print(
                f"{name}: {seconds:.1f} s; peak {max(peaks.values()) / 1e6:.0f} MB on a worker and "
                f"{peak_memory() / 1e6:.0f} MB on the client; "
                f"{len(workers - peaks.keys())} workers restarted"
            )


@cache
def names_of(column: str) -> Any:
    """32 hexadecimal digits each, as hashed ids have."""
    return pd.array([md5(f"{column}{i}".encode()).hexdigest() for i in range(N_IDS[column])], "str")


def impressions(n_rows: int, seed: int) -> pd.DataFrame:
    """Each id has an effect, and so have two kinds of pair. Low ids are the common ones."""
    rng, effects = np.random.default_rng([1, seed]), np.random.default_rng(0).normal(size=2**20)
    codes = {name: (n * rng.random(n_rows) ** 3).astype(int) for name, n in N_IDS.items()}
    codes["advertiser"] = codes["ad"] % N_IDS["advertiser"]
    pairs = 100 * codes["advertiser"] + codes["region"], 8 * codes["site"] + codes["slot"]
    terms = [effects[80_000 * k + own] for k, own in enumerate([*pairs, *reversed(codes.values())])]
    log = pd.DataFrame({name: names_of(name).take(own) for name, own in codes.items()})
    return log.assign(clicked=rng.random(n_rows) < expit(0.4 * sum(terms) - 2))


@contextmanager
def stored_impressions(n_rows: int) -> Iterator[tuple[dd.DataFrame, dd.Series]]:
    with tempfile.TemporaryDirectory() as folder:
        n_files, n_bytes = max(n_rows // 250_000, 8), 0
        for index in range(n_files):
            part = impressions(n_rows // n_files, 1 + index)
            part.to_parquet(f"{folder}/{index:05}.parquet", index=False)
            n_bytes += part.memory_usage(deep=True).sum()
        print(f"{n_rows:,} rows in {n_files} files take {n_bytes / 1e6:,.0f} MB as frames")
        log = dd.read_parquet(folder)
        yield log[[*N_IDS]], log["clicked"]


def describe(model: Any) -> str:
    test = impressions(500_000, 0)
    loss = error_of(model, test[[*N_IDS]], test["clicked"])
    return f"test loss {loss:.5f}, {model.n_iter_} rounds, encoded: {model.statistic_groups_}"


class Watch:
    """A callback that notes the cost so far after each round, and may kill a worker."""

    def __init__(self, client: Client, kills: bool = False) -> None:
        self.client, self.kills = client, kills
        self.workers: dict[str, tuple[float, int]] = {}
        self.marks: list[tuple[float, float]] = []  # wall time and CPU time
        self.note()

    def note(self) -> None:
        self.workers |= self.client.run(usage)
        seconds = sum(seconds for seconds, _ in self.workers.values())
        self.marks.append((time.perf_counter(), time.process_time() + seconds))

    def on_fit_task_end(self, estimator: Any, context: Any) -> None:
        self.note()
        if self.kills and len(self.marks) == 1 + LAST_ROUND_OF_A_WORKER:
            os.kill(max(self.client.run(os.getpid).values()), signal.SIGKILL)

    def setup(self, estimator: Any, context: Any) -> None:
        pass

    teardown = on_fit_task_begin = setup


def usage() -> tuple[float, int]:
    return time.process_time(), peak_memory()


def ids(_: int, n_rows: int) -> None:
    """A default fit from Parquet files on four workers, of which one is killed."""
    with (
        stored_impressions(n_rows) as (X, y),
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        cluster(4, memory_limit=MEMORY_LIMIT_FOR_IDS) as client,
    ):
        watch = Watch(client, kills=True)
        model = fit(sr.SecondOrderBoosting(random_state=0).set_callbacks(watch), X, y)
        steps = np.diff(watch.marks, axis=0)
        n_searched = len(model.validation_loss_)
        for name, (wall, cpu) in {
            "until the end of the first round": steps[0],
            "the median round": np.median(steps, axis=0),
            "the round that lost a worker": steps[LAST_ROUND_OF_A_WORKER],
            "the first round on all rows": steps[n_searched],
            f"in all, with {len(steps) - 1} rounds": steps.sum(axis=0),
        }.items():
            print(f"{name}: {wall:.1f} s, and {cpu:.1f} s of CPU time")
        peaks = [round(peak / 1e6) for _, peak in watch.workers.values()]
        print(f"peaks of {peaks} MB on workers with a limit of {MEMORY_LIMIT_FOR_IDS / 1e6:.0f} MB")
        print(
            f"peak of {peak_memory() / 1e6:.0f} MB in the process of the client and the scheduler"
        )
    print(describe(model))


def parity(_: int, n_rows: int) -> None:
    """The default fit on a tenth of the rows, which one process can hold too."""
    with stored_impressions(n_rows // 10) as (X, y), cluster():
        print("Dask:", describe(fit(sr.SecondOrderBoosting(random_state=0), X, y)), flush=True)
        print("local:", describe(sr.SecondOrderBoosting(random_state=0).fit(*dask.compute(X, y))))


def partitions(*_: int) -> None:
    """One round on partitions of ten rows. This process has the client and the scheduler."""
    with cluster() as client:
        for n in 100, 1000, 10_000:
            X = da.random.default_rng(0).normal(size=(10 * n, 3), chunks=(10, 3))
            start = time.thread_time(), time.process_time(), time.perf_counter()
            fit(booster(1), X, X[:, 0] > 0, client=client)
            now = time.thread_time(), time.process_time(), time.perf_counter()
            own, both, wall = np.subtract(now, start)
            print(
                f"{n:,} partitions: {wall:.1f} s; CPU time {own:.2f} s to build tasks, and "
                f"{both - own:.1f} s in the scheduler",
                flush=True,
            )


def bytes_of_fit(model: Any, X: da.Array, y: da.Array) -> int:
    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    fit(model, X, y)
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before


def traffic(n_rounds: int, _: int) -> None:
    """All that the processes send each other: a longer fit's bytes, less a one-round fit's."""
    with cluster() as client:
        for n_rows in 250_000, 1_000_000:
            X, y = table(n_rows, np.float32)
            halves = zip(
                sorted(client.nthreads()), (slice(0, None, 2), slice(1, None, 2)), strict=True
            )
            kept = [client.persist([X.blocks[h], y.blocks[h]], workers=[w]) for w, h in halves]
            X, y = map(da.concatenate, zip(*kept, strict=True))
            wait(kept[0] + kept[1])
            for name, shape in SHAPES.items():
                short, long = (bytes_of_fit(booster(n, **shape), X, y) for n in (1, n_rounds + 1))
                print(f"{n_rows:,} rows, {name}: {(long - short) / n_rounds / 1e6:.2f} MB a round")


def histograms(*_: int) -> None:
    """Ids that trees split into sets, on six workers in this process, which counts their bytes."""
    pack, sizes = Histograms.__getstate__, []

    def counted(own: Histograms) -> Any:
        sizes.append((len(pickle.dumps(state := pack(own))), own.sums.nbytes))
        return state

    log = dd.from_pandas(impressions(120_000, 1), npartitions=6)
    with (
        cluster(6, processes=False, protocol="tcp://"),
        patch.object(Histograms, "__getstate__", counted),
    ):
        fit(booster(2, max_leaf_nodes=63, target_statistics=False), log[[*N_IDS]], log["clicked"])
    sent, whole = np.sum(sizes, axis=0) / 2e6
    print(f"{sent:.1f} MB of histograms a round, which would take {whole:.0f} MB whole")


def logs() -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    yield "make_clicks", *sr.datasets.make_clicks(1_000_000, as_frame=True, random_state=0)
    if folder := os.environ.get("SKLEARN_RECSYS_DATA"):
        flights = pd.read_csv(Path(folder, "flights/flights.csv.gz")).dropna(subset="arr_delay")
        known = ["month", "day", "hour", "carrier", "flight", "tailnum", "origin", "dest"]
        yield "flights", flights[known].astype(str), (flights["arr_delay"] > 15).to_numpy()
        ratings = pd.read_csv(Path(folder, "ml100k/u.data.gz"), sep="\t", header=None)
        yield "MovieLens", ratings[[0, 1]].astype(str), ratings[2].to_numpy(float)


def loss(*_: int) -> None:
    """One pass over 64 partitions of shuffled rows, judged on a fifth that is held out."""
    with cluster():
        for name, log, y in logs():
            order = np.random.default_rng(0).permutation(len(y))
            X, y = sr.FieldHasher(n_features=2**18).transform(log)[order], y[order]
            n = len(y) * 4 // 5
            size = -(-n // 64)
            training = da.from_array(X[:n], (size, -1), asarray=False), da.from_array(y[:n], size)
            models = [sr.FTRLClassifier(), sr.FMClassifier()]
            if y.dtype.kind == "f":
                models = [sr.FTRLRegressor(), sr.FMRegressor(solver="adagrad")]
            for model in models:
                model.set_params(max_iter=1, random_state=0)
                exact = error_of(fit(clone(model), *training), X[n:], y[n:])
                line = f"{name}, {type(model).__name__}: exact {exact:.4f}"
                for n_copies in 2, 8, 32:
                    fit(model, *training, mode="parallel", partitions_per_round=n_copies)
                    cost = error_of(model, X[n:], y[n:]) / exact - 1
                    line += f"; up to {n_copies} copies {cost:+.2%}"
                print(line, flush=True)


def error_of(model: Any, X: Any, y: np.ndarray) -> float:
    if is_classifier(model):
        return log_loss(y, model.predict_proba(X))
    return mean_squared_error(y, model.predict(X))


if __name__ == "__main__":
    cases = {
        case.__name__: case
        for case in (ids, parity, partitions, memory, speed, traffic, histograms, loss)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--rows", type=int, default=20_000_000)
    arguments = parser.parse_args()
    for case in arguments.cases:
        cases[case](arguments.rounds, arguments.rows)
