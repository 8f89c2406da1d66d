"""How many threads a call may use."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from .cgroups import cpu_limit
from .openmp import HAS_OPENMP, end_idle_threads, max_threads, n_cores
from .warn import warn

T = TypeVar("T")
R = TypeVar("R")

FORKED_WITHOUT_EXEC = 0x40  # among the flags that Linux keeps for a process
JOBS_AHEAD = 6  # enough to even out their lengths; their results wait in memory
BINDING = "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"


def _was_forked() -> bool:
    """Before this import, and so perhaps after another library had used OpenMP."""
    with suppress(OSError, IndexError, ValueError):
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        return bool(int(fields[6]) & FORKED_WITHOUT_EXEC)
    return False


# A child inherits OpenMP's pool without its threads, and would wait for them for ever.
_is_forked = _was_forked()


def _before_fork() -> None:
    """Other libraries share the pool, and may use it in the child."""
    if not _is_forked:
        end_idle_threads()


def _after_fork() -> None:
    global _is_forked
    _is_forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


@cache
def _cores_within_quota() -> int:
    n_allowed = int(os.environ.get("LOKY_MAX_CPU_COUNT", os.cpu_count() or 1))  # as joblib reads it
    return math.ceil(min(n_allowed, cpu_limit()))


@cache
def _warn_if_bound() -> None:
    """The first OpenMP to load pins this thread, and any other sees that one core as all."""
    names = [name for name in BINDING if os.environ.get(name, "").lower() not in ("", "false")]
    if names and _cores_within_quota() > 1 and os.environ.get("OMP_NUM_THREADS") != "1":
        warn(
            f"{names[0]} is set, and this process is bound to one core. To use more, unset it "
            "before Python starts."
        )


def count_threads(n_jobs: int | None) -> int:
    if _is_forked or not HAS_OPENMP or n_jobs == 1:
        return 1
    if (cores := n_cores()) == 1:
        _warn_if_bound()
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    allowed = min(max_threads(), cores, _cores_within_quota())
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


def run_ahead(jobs: Sequence[Callable[[], R]], n_threads: int) -> Generator[R, None, None]:
    """Yield the results in order, while other threads do the next few jobs. Close it after use."""
    if n_threads == 1:
        yield from (job() for job in jobs)
        return
    pool, futures = ThreadPoolExecutor(n_threads - 1), deque[Future[R]]()
    try:
        for i, job in enumerate(jobs):
            with suppress(RuntimeError):  # as above
                for later in jobs[i + len(futures) : i + JOBS_AHEAD]:
                    futures.append(pool.submit(later))
            # Rather than wait, this thread takes over jobs that no other has begun.
            for place in range(len(futures)):
                if not futures[0].done() and futures[place].cancel():
                    result, futures[place] = jobs[i + place](), Future()
                    futures[place].set_result(result)
            yield futures.popleft().result() if futures else job()
    finally:
        pool.shutdown(cancel_futures=True)
