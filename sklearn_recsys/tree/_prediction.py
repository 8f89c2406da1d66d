"""Runs a predictor over an encoded table, in blocks and on as many threads as pay."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.blocks import blocks
from .._core.rows import Rows
from .._core.threads import count_threads
from .._data.encoded import ColumnTable

MIN_STEPS_FOR_THREADS = 100_000


def run_in_blocks(
    method: Callable[[Any, int, np.ndarray, int], None],
    steps_per_row: int,
    X: Any,
    out: np.ndarray,
    n_jobs: int | None,
    reads_columns: bool = True,
) -> np.ndarray:
    """`method` is `add_scores` or `find_leaves`, and `out` has a row for each row of X.

    Unless the method `reads_columns`, a `ColumnTable` is copied into `Rows` for it.
    """
    rows = Rows(X) if not isinstance(X, ColumnTable) else X if reads_columns else None
    if len(out) * steps_per_row < MIN_STEPS_FOR_THREADS:
        method(rows or Rows(X.matrix(slice(None))), 0, out, 1)
        return out
    n_threads = count_threads(n_jobs)
    for block in blocks(len(out), steps_per_row / 4 + (0 if rows else X.shape[1])):
        if rows:
            method(rows, block.start, out[block], n_threads)
        else:
            method(Rows(X.matrix(block)), 0, out[block], n_threads)
    return out
