"""Allocation of model tables, refused with their size when they cannot fit."""

import math
import os

import numpy as np
from numpy.typing import DTypeLike

from .cgroups import memory_limit
from .threads import map_in_threads

CACHE_LINE, PAGE = 64, 4096


def check_fits_in_memory(n_bytes: int, what: str, cure: str) -> None:
    """The system hands out zeroed memory lazily, and would kill the process later instead."""
    if not hasattr(os, "sysconf"):  # Windows commits memory at once, so NumPy's refusal will do
        return
    available = min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), memory_limit())
    if n_bytes > available:
        raise MemoryError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, and this process may use "
            f"{available / 2**30:,.1f} GiB. {cure}"
        )


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Zeros that start on a cache line."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE
    return buffer[start : start + n_bytes].view(dtype).reshape(shape)


def claim_pages(zeros: np.ndarray, n_threads: int) -> None:
    """Have the system clear the pages of new zeros on several threads, and not at first use."""
    firsts = zeros.reshape(-1)[:: PAGE // zeros.itemsize]
    map_in_threads(lambda part: np.copyto(part, 0), np.array_split(firsts, n_threads), n_threads)
