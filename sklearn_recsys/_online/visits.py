"""The order in which a shuffled `fit` shows its rows to a model."""

import numpy as np

from .._data.duplicates import Groups

# Splitting may make a pass this many times longer than the groups, or this long outright.
MAX_GROWTH = 4
FREE_VISITS = 25_000


def split_into_visits(groups: Groups) -> Groups:
    """Turn a group of weight W into about W visits.

    One step of weight W teaches an online model far less than W steps of weight one.
    """
    budget = max(MAX_GROWTH * len(groups.rows), FREE_VISITS)
    weight_per_visit = max(1.0, groups.weights.sum() / budget)
    counts = np.maximum(np.rint(groups.weights / weight_per_visit), 1).astype(np.int64)
    shares = groups._replace(weights=groups.weights / counts)
    return shares.take(np.repeat(np.arange(len(counts)), counts))


def shuffled(visits: Groups, seed: int, n_passes_done: int) -> Groups:
    """The order depends on the pass alone, so a resumed fit continues an unbroken one."""
    return visits.take(np.random.default_rng([seed, n_passes_done]).permutation(len(visits.rows)))
