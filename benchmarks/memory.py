"""Resident memory of training. Linux only.

python benchmarks/memory.py [CASE ...]
"""

import ctypes
import multiprocessing
import re
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from races import id_frame
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import OneHotEncoder

import sklearn_recsys as sr


def resident(field: str = "VmRSS") -> int:
    """Bytes in memory now or, for VmHWM, at the peak."""
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def start_measuring() -> int:
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    return resident()


def ftrl_state() -> None:
    log, y = sr.datasets.make_clicks(20_000, as_frame=True, random_state=0)
    X = sr.FieldHasher(n_features=2**22).transform(log)
    for model in (sr.FTRLClassifier(), SGDClassifier("log_loss")):
        before = start_measuring()
        model.partial_fit(X, y, classes=[0, 1])
        per_feature = (start_measuring() - before) / X.shape[1]
        print(f"{type(model).__name__}: {per_feature:.1f} bytes a feature")


def ftrl_stream() -> None:
    hasher, model = sr.FieldHasher(n_features=2**22), sr.FTRLClassifier()
    for chunk in range(1, 101):
        log, y = sr.datasets.make_clicks(100_000, as_frame=True, random_state=chunk)
        model.partial_fit(hasher.transform(log), y, classes=[0, 1])
        if chunk in (10, 50, 100):
            print(f"after {chunk // 10} million rows: {resident() / 2**20:.0f} MiB")


def peak_of_fit(model: Any, X: Any, y: np.ndarray) -> tuple[int, float]:
    """The most bytes in use beyond those before the fit, and the seconds that it took."""
    before, start = start_measuring(), time.perf_counter()
    model.fit(X, y)
    return resident("VmHWM") - before, time.perf_counter() - start


def boost_dense() -> None:
    X = np.random.default_rng(0).standard_normal((1_000_000, 28), np.float32)
    y = np.sin(X).sum(axis=1) + X[:, 0] * X[:, 1]
    for model, targets in [
        (sr.SecondOrderBoosting(learning_rate=0.5), y > 0),
        (sr.SecondOrderBoosting(n_estimators=10, early_stopping=False), y > 0),
        (sr.SecondOrderBoostingRegressor(n_estimators=10), y),
        (sr.GBDT(n_estimators=10), y > 0),
        (HistGradientBoostingClassifier(max_iter=10), y > 0),
    ]:
        peak, seconds = peak_of_fit(model, X, targets)
        per_row = (peak - 2 * X.size) / len(X)
        print(f"{model}: 2 bytes a cell + {per_row:.1f} a row; {seconds:.2f} s")


def boost_ids() -> None:
    peak, seconds = peak_of_fit(
        sr.SecondOrderBoosting(), *id_frame(10**6, np.random.default_rng(0))
    )
    print(f"a default fit on a million rows of 39 ids: {peak / 1e6:.0f} MB; {seconds:.1f} s")


def boost_sparse() -> None:
    for n_rows, n_features in [(100_000, 2**20), (100_000, 2**30), (1_000_000, 2**30)]:
        log, y = sr.datasets.make_clicks(n_rows, as_frame=True, random_state=0)
        X = sr.FieldHasher(n_features=n_features).transform(log)
        peak, _ = peak_of_fit(sr.SecondOrderBoosting(n_estimators=5), X, y)
        print(f"{X.shape}: {peak / X.nnz:.0f} bytes a non-zero")


def fm() -> None:
    rng = np.random.default_rng(0)
    for n_rows in (180_000, 1_800_000):
        pairs = rng.integers([n_rows // 72, 100], size=(n_rows, 2))
        X, y = OneHotEncoder().fit_transform(pairs), rng.normal(size=n_rows)
        for solver in ("adagrad", "als", "mcmc"):
            peak, _ = peak_of_fit(sr.FMRegressor(solver=solver, max_iter=20), X, y)
            print(f"{solver}, {X.shape}: {peak / X.nnz:.0f} bytes a non-zero")


CASES = {
    "ftrl-state": ftrl_state,
    "ftrl-stream": ftrl_stream,
    "fm": fm,
    "boost-dense": boost_dense,
    "boost-ids": boost_ids,
    "boost-sparse": boost_sparse,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        process = multiprocessing.get_context("spawn").Process(target=CASES[name])
        process.start()
        process.join()
