"""The share of a default booster's fit in which one thread works alone.

    python benchmarks/serial_share.py [ROWS]

It needs Linux, GCC and two idle cores. Two threads that do `work` seconds of work in `wall` seconds
spend `2 * wall - work` with one of them idle, whether the code is serial, or a thread waits for the
other or for the GIL. OpenMP's threads spin while they wait, so regions.c tells that from work.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from races import id_frame, numbers

import sklearn_recsys as sr


def integer_ids(n_rows: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    X, y = id_frame(n_rows, rng)
    return X.apply(lambda ids: ids.cat.codes.astype("category")), y


def text_ids(n_rows: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    X, y = id_frame(n_rows, rng)
    return X.astype(str), y


def measure(n_rows: int) -> None:
    useful_seconds = ctypes.CDLL(None).useful_seconds
    useful_seconds.restype = ctypes.c_double
    for make in integer_ids, text_ids, numbers:
        X, y = make(n_rows, np.random.default_rng(0))
        wall, work = time.perf_counter(), useful_seconds()
        sr.SecondOrderBoosting(n_jobs=2, random_state=0).fit(X, y)
        wall, work = time.perf_counter() - wall, useful_seconds() - work
        share = (2 * wall - work) / work
        print(f"{make.__name__}: {wall:.1f} s, {work:.1f} s of work, {share:.1%} of it serial")


def run_again_with_timers() -> None:
    with tempfile.TemporaryDirectory() as folder:
        library, source = f"{folder}/regions.so", Path(__file__).with_name("regions.c")
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
        settings = {"LD_PRELOAD": library, "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run([sys.executable, *sys.argv], env=os.environ | settings, check=True)


if __name__ == "__main__":
    if hasattr(ctypes.CDLL(None), "useful_seconds"):
        measure(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
    else:
        run_again_with_timers()
