"""The order in which a shuffled `fit` shows its rows to a model."""

import numpy as np

from .._data.duplicates import WeightedRows

# Splitting may make an epoch this many times longer than the data, or this long outright.
MAX_GROWTH = 4
FREE_UPDATES = 25_000


def split_into_updates(data: WeightedRows) -> WeightedRows:
    """Turn a row of weight W into about W updates.

    One step of weight W teaches an online model far less than W steps of weight one.
    """
    budget = max(MAX_GROWTH * len(data.rows), FREE_UPDATES)
    weight_per_update = max(1.0, data.weights.sum() / budget)
    counts = np.maximum(np.rint(data.weights / weight_per_update), 1).astype(np.int64)
    shares = data._replace(weights=data.weights / counts)
    return shares.take(np.repeat(np.arange(len(counts)), counts))


def shuffled(updates: WeightedRows, seed: int, n_epochs_done: int) -> WeightedRows:
    """The order depends on the epoch alone, so a resumed fit continues an unbroken one."""
    return updates.take(np.random.default_rng([seed, n_epochs_done]).permutation(len(updates.rows)))
