"""The share of a default booster's fit in which only one thread works. Needs two idle cores.

    python benchmarks/serial_share.py [ROWS]

Idle threads are made to sleep, and so use no CPU time. Two threads then spend `2 * wall - cpu`
seconds with one of them idle, whether the code is serial or a thread waits for the other.
"""

import os
import sys
import time

os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
from races import id_frame, numbers

import sklearn_recsys as sr

if __name__ == "__main__":
    n_rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    for make in id_frame, numbers:
        X, y = make(n_rows, np.random.default_rng(0))
        wall, cpu = time.perf_counter(), time.process_time()
        sr.SecondOrderBoosting(n_jobs=2, random_state=0).fit(X, y)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        share = (2 * wall - cpu) / cpu
        print(f"{make.__name__}: {wall:.1f} s, {cpu:.1f} s of CPU time, {share:.1%} of it serial")
