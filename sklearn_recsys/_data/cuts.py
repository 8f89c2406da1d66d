"""Quantile bins for the models that give each bin of a column a feature."""

import numpy as np


def quantile_cuts(numbers: np.ndarray, weights: np.ndarray | None, n_bins: int) -> np.ndarray:
    """Between values, at quantiles if there are too many values for a bin each."""
    known = np.isfinite(numbers)
    values, codes = np.unique(numbers[known], return_inverse=True)
    below = np.arange(len(values) - 1)
    if len(values) > n_bins:
        totals = np.bincount(codes, None if weights is None else weights[known]).cumsum()
        below = np.searchsorted(totals, totals[-1] * np.arange(1, n_bins) / n_bins)
        below = np.unique(np.minimum(below, len(values) - 2))
    return np.unique(values[below] / 2 + values[below + 1] / 2)
