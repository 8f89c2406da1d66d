"""What forgetting gains on drifting streams, and what bounds the size of a model.

python benchmarks/ageing.py drift | flights FILE | speed | churn [EVENTS]
"""

import pickle
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import expit
from sklearn.metrics import log_loss

import sklearn_recsys as sr

MODELS = sr.FTRLClassifier, sr.FOBOSClassifier, sr.RDAClassifier, sr.FMClassifier
RATES = 0.01, 0.03, 0.1, 0.3, 1, 3
HALF_LIVES = 300, 1000, 3000, 10_000, 30_000
PEERS = {
    "default": "-l {}",
    "FTRL": "--ftrl --ftrl_beta 1 --ftrl_alpha {}",
    "constant step": "--sgd --power_t 0 -l {}",
}


def one_hot(columns: np.ndarray, width: int) -> sp.csr_array:
    starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    parts = np.ones(columns.size, np.float32), columns.ravel().astype(np.int32), starts
    return sp.csr_array(parts, (len(columns), width))


def drifting(n_rows: int = 600_000) -> tuple[sp.csr_array, np.ndarray]:
    """Five fields of 200 Zipf ids. Every 20,000 rows, a fifth of the weights is drawn anew."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 201)
    columns = rng.choice(200, (n_rows, 5), p=shares / shares.sum()) + 200 * np.arange(5)
    weights, scores = rng.normal(0, 0.7, 1000), []
    for part in np.split(columns, n_rows // 20_000):
        scores.append(weights[part].sum(axis=1) - 1)
        weights = np.where(rng.random(1000) < 0.2, rng.normal(0, 0.7, 1000), weights)
    return one_hot(columns, 1000), rng.random(n_rows) < expit(np.concatenate(scores))


def flights(path: str) -> tuple[sp.csr_array, np.ndarray]:
    """nycflights13, by scheduled departure. Does a flight arrive over 15 minutes late?"""
    table = pd.read_csv(path).dropna(subset="arr_delay")
    table = table.sort_values(["month", "day", "sched_dep_time"], kind="stable")
    names = "carrier", "flight", "tailnum", "origin", "dest", "hour"
    codes = np.column_stack([pd.factorize(table[name])[0] for name in names])
    ends = np.cumsum(codes.max(axis=0) + 1)
    return one_hot(codes + np.append(0, ends[:-1]), ends[-1]), table.arr_delay.to_numpy() > 15


def our_loss(cls: Any, X: Any, y: np.ndarray, start: int, stop: int, setting: tuple) -> float:
    """The progressive log loss of rows `start` to `stop`."""
    model = cls(learning_rate=setting[0], half_life=setting[1], random_state=0)
    before = model.partial_fit(X[:start], y[:start], [0, 1]).progressive_loss_
    after = model.partial_fit(X[start:stop], y[start:stop]).progressive_loss_
    return (after * stop - before * start) / (stop - start)


def peer_loss(
    options: str, lines: list[str], y: np.ndarray, start: int, stop: int, rate: float
) -> float:
    from vowpalwabbit import Workspace

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rows").write_text("".join(lines[:stop]))
        files = f"-d {folder}/rows -p {folder}/scores"
        Workspace(f"{options.format(rate)} --loss_function logistic --quiet {files}").finish()
        return log_loss(y[start:stop], expit(np.loadtxt(f"{folder}/scores")[start:]))


def tuned(loss: Callable[..., float], n_rows: int, settings: Any) -> str:
    """The second sixth of the stream chooses a setting, and the last two thirds judge it."""
    best = min(settings, key=partial(loss, n_rows // 6, n_rows // 3))
    return f"{loss(n_rows // 3, n_rows, best):.4f} at {best}"


def compare(X: sp.csr_array, y: np.ndarray) -> None:
    for cls in MODELS:
        loss = partial(our_loss, cls, X, y)
        found = [tuned(loss, len(y), product(RATES, lives)) for lives in ([None], HALF_LIVES)]
        print(cls.__name__, *found, sep=" | ", flush=True)
    rows = zip(y.tolist(), X.indices.reshape(len(y), -1).tolist(), strict=True)
    lines = [f"{2 * label - 1} | {' '.join(map(str, row))}\n" for label, row in rows]
    for name, options in PEERS.items():
        print("Vowpal Wabbit,", name, tuned(partial(peer_loss, options, lines, y), len(y), RATES))


def speed() -> None:
    """The best of three passes over rows of 20 non-zeros among 2^20 columns."""
    rng = np.random.default_rng(0)
    columns = rng.zipf(1.2, (200_000, 20)) % 2**15 + 2**15 * np.arange(20)
    X, y = one_hot(columns, 2**20), rng.random(len(columns)) < 0.3
    for cls, half_life in product(MODELS, [None, 10_000]):
        model, times = cls(half_life=half_life), []
        for _ in range(3):
            start = time.process_time()
            model.partial_fit(X, y, [0, 1])
            times.append(time.process_time() - start)
        print(f"{cls.__name__}, half_life={half_life}: {min(times) / len(y) * 1e9:.0f} ns a row")


def churn(n_events: int, probability: float, prunes: bool) -> None:
    """An event has one of 1,000 items, and a user.

    Three users in ten never return. The others come from a window of 100,000, in which one is
    replaced every 100 events. Ids are scattered over 2^26 columns.
    """
    rng, size, width, start = np.random.default_rng(0), 500_000, 2**26, time.process_time()
    model = sr.FMClassifier(half_life=1e6, inclusion_probability=probability, random_state=0)
    for done in range(size, n_events + 1, size):
        now, items = np.arange(done - size, done), rng.integers(1000, size=size)
        regulars = now // 100 + rng.integers(100_000, size=size)
        users = np.where(rng.random(size) < 0.3, 2**30 + now, regulars)
        y = rng.random(size) < expit(users % 3 + items % 2 - 2.5)
        columns = np.column_stack([items, 1000 + users * 2654435761 % (width - 1001)])
        model.partial_fit(one_hot(columns, width), y, [0, 1])
        if done in (10**7, 5 * 10**7, n_events):
            stored, compact = (len(pickle.dumps(m)) / 2**20 for m in (model, model.compact()))
            print(
                f"p={probability}, prunes={prunes}, {done:,} events: {stored:.0f} MiB stored, "
                f"{compact:.0f} compact, recent loss {model.recent_loss_:.4f}, peak of the process "
                f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB, "
                f"{time.process_time() - start:.0f} s",
                flush=True,
            )
        if prunes and done % 2_000_000 == 0:
            model.prune(2_000_000)


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    if job == "churn":
        n_events = int(arguments[0]) if arguments else 10**8
        churn(n_events, 0.1, prunes=True)
        churn(n_events // 10, 0.1, prunes=False)
        churn(n_events // 10, 1, prunes=False)
    elif job == "speed":
        speed()
    else:
        compare(*{"drift": drifting, "flights": flights}[job](*arguments))
