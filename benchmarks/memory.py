"""Resident memory of training. Linux only.

python benchmarks/memory.py [CASE ...]
"""

import ctypes
import multiprocessing
import re
import sys
from pathlib import Path

from sklearn.linear_model import SGDClassifier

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


CASES = {"ftrl-state": ftrl_state, "ftrl-stream": ftrl_stream}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        process = multiprocessing.get_context("spawn").Process(target=CASES[name])
        process.start()
        process.join()
