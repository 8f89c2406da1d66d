"""How many threads a call may use."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import TypeVar

import joblib

from .scan import HAS_OPENMP, max_threads

T = TypeVar("T")
R = TypeVar("R")

_is_forked = False


def _note_fork() -> None:
    """A child inherits OpenMP's pool without its threads, and would wait for them for ever."""
    global _is_forked
    _is_forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)

_cores_within_quota = cache(joblib.cpu_count)  # it reads files


def count_threads(n_jobs: int | None) -> int:
    if _is_forked or not HAS_OPENMP:
        return 1
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    allowed = min(max_threads(), _cores_within_quota())
    if hasattr(os, "sched_getaffinity"):
        allowed = min(allowed, len(os.sched_getaffinity(0)))
    return max(1, allowed + 1 + int(n_jobs or -1))


def map_in_threads(function: Callable[[T], R], items: Sequence[T], n_threads: int) -> list[R]:
    """For work that releases the GIL."""
    if n_threads == 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(n_threads - 1)
    try:
        futures = []
        with suppress(RuntimeError):  # pools refuse work once the main thread has ended
            for item in items:
                futures.append(pool.submit(function, item))
        # This thread works from the far end. Each extra thread keeps a heap of freed memory.
        own = {
            i: function(items[i])
            for i in reversed(range(len(items)))
            if i >= len(futures) or futures[i].cancel()
        }
        return [own[i] if i in own else futures[i].result() for i in range(len(items))]
    finally:
        pool.shutdown(cancel_futures=True)
