"""Work in fixed blocks of rows, so that the number of threads changes no bit."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from .._core.threads import map_in_threads

R = TypeVar("R")

_controller = cache(ThreadpoolController)  # it searches the loaded libraries
_lock, _limit, _n_callers = Lock(), ExitStack(), 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS would divide its sums by its own threads. The last caller to leave lifts the limit."""
    global _n_callers
    with _lock:
        if not _n_callers:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_callers += 1
    try:
        yield
    finally:
        with _lock:
            _n_callers -= 1
            if not _n_callers:
                _limit.close()


def in_blocks(function: Callable[[slice], R], n_rows: int, size: float, n_threads: int) -> list[R]:
    step = max(1, int(size))
    parts = [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
    if len(parts) < 2:
        return [function(part) for part in parts]
    with serial_blas():
        return map_in_threads(function, parts, n_threads)
