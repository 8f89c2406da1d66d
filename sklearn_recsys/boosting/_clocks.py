"""Columns that follow the time, and whose future values training has therefore never seen.

Trees score all of the future as they score the last bin. If that were one day, the forecast would
rest on that day's chance. So a numeric clock gets few bins, and a categorical one is hidden.
"""

from collections.abc import Container
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata

from .._data.encoded import ColumnTable

CLOCK_BINS = 16
SAMPLE_SIZE = 2**12
LEAST_CORRELATION = 0.98  # of ranks, with the time


def find_clocks(X: Any, time: np.ndarray, categorical: Container[int]) -> list[int]:
    if sp.issparse(X) or time.min() == time.max():
        return []
    rows = np.argsort(time, kind="stable")[:: 1 + len(time) // SAMPLE_SIZE]
    times, clocks = time[rows], []
    for j in range(X.shape[1]):
        values = X.columns[j][rows] if isinstance(X, ColumnTable) else X[rows, j]
        is_known = values == values
        values, n_values = values[is_known], len(np.unique(values[is_known]))
        if j in categorical:  # no value returns once another has come
            is_clock = 2 < n_values == 1 + np.count_nonzero(np.diff(values)) < len(values) / 2
        else:
            is_clock = (
                n_values > 2
                and len(values) > len(rows) / 2
                and _correlation(rankdata(values), rankdata(times[is_known])) > LEAST_CORRELATION
            )
        clocks += [j] if is_clock else []
    return clocks


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return abs(np.corrcoef(a, b)[0, 1]) if np.ptp(a) > 0 and np.ptp(b) > 0 else 0


def with_ends_joined(X: Any, clocks: list[int]) -> Any:
    """For binning: each clock's first and last values fall into one bin.

    This is for a column that only seems a clock. If it is none, the other bins keep its detail.
    """
    if not clocks or sp.issparse(X):
        return X
    is_table = isinstance(X, ColumnTable)
    columns = list(X.columns if is_table else X.T)
    for j in clocks:
        columns[j] = columns[j].clip(
            *np.nanquantile(columns[j], [1 / CLOCK_BINS, 1 - 1 / CLOCK_BINS], method="nearest")
        )
    return ColumnTable(columns, list(range(len(columns))), X.shape)
