"""Training on a local cluster of two one-thread workers. Linux only.

python benchmarks/dask_training.py [speed | memory | traffic | loss ...] [--rounds N]

`traffic` reads the loopback interface's counters, so nothing else should be using it. `loss` adds
real data if SKLEARN_RECSYS_DATA names the folder of public data sets.
"""

import argparse
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster, wait
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, mean_squared_error

import sklearn_recsys as sr
from sklearn_recsys.dask import fit

N_COLUMNS, ROWS_PER_PARTITION = 28, 125_000
SHAPES = {"depth 6": {"max_depth": 6}, "31 leaves": {"max_leaf_nodes": 31}}
MEMORY_LIMIT = 800 * 10**6


@contextmanager
def cluster(**options: Any) -> Iterator[Client]:
    addresses = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **addresses, **options) as workers,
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


def speed(n_rounds: int) -> None:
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


def memory(n_rounds: int) -> None:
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


def bytes_of_fit(model: Any, X: da.Array, y: da.Array) -> int:
    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    fit(model, X, y)
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before


def traffic(n_rounds: int) -> None:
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


def logs() -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    yield "make_clicks", *sr.datasets.make_clicks(1_000_000, as_frame=True, random_state=0)
    if folder := os.environ.get("SKLEARN_RECSYS_DATA"):
        flights = pd.read_csv(Path(folder, "flights/flights.csv.gz")).dropna(subset="arr_delay")
        known = ["month", "day", "hour", "carrier", "flight", "tailnum", "origin", "dest"]
        yield "flights", flights[known].astype(str), (flights["arr_delay"] > 15).to_numpy()
        ratings = pd.read_csv(Path(folder, "ml100k/u.data.gz"), sep="\t", header=None)
        yield "MovieLens", ratings[[0, 1]].astype(str), ratings[2].to_numpy(float)


def loss(_: int) -> None:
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
    cases = {case.__name__: case for case in (memory, speed, traffic, loss)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--rounds", type=int, default=100)
    arguments = parser.parse_args()
    for case in arguments.cases:
        cases[case](arguments.rounds)
