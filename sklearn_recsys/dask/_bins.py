"""The tasks that place the bins of rows on many workers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np

from ..boosting._clocks import CLOCK_BINS, with_ends_joined
from ..tree._binning import FEATURE, sample_of
from ..tree._layout import Layout, count_values, cut, finished_layout, merged
from ._blocks import Block, Blocks
from ._tasks import compute, lazy, reduced, shared

CELLS_PER_GROUP = 2**21  # of the sample; a task places the bins of one group of columns

Cuts = tuple[np.ndarray, np.ndarray]  # some features, and their bounds
NO_CUTS: Cuts = np.zeros(0, FEATURE), np.empty(0)


def _count(block: Block, validates: bool, sample: np.ndarray | None, *which: Any) -> list[Any]:
    rows = np.flatnonzero(block.trains(validates))[slice(None) if sample is None else sample]
    return count_values(block.data.X, rows, block.data.take(rows).weights, *which)


def cut_clocks(sample: Block, validates: bool, clocks: list[int], max_bins: int) -> Cuts:
    """Numeric clocks get coarse bins, for which a sample is enough."""
    data = sample.data
    if data.time is None:
        sample = sample._replace(data=data.replace(X=with_ends_joined(data.X, clocks)))
    else:
        max_bins = min(max_bins, CLOCK_BINS)
    others = np.setdiff1d(np.arange(data.X.shape[1]), clocks)
    features, bounds = cut(_count(sample, validates, None, (), others, 1)[0], max_bins, None)
    features["has_missing"] = True
    return features, bounds


def _together(*cuts: Cuts) -> Cuts:
    features, bounds = zip(*cuts, strict=True)
    return np.concatenate(features), np.concatenate(bounds)


@dataclass(frozen=True)
class BinFinder:
    """Places the bins of the training rows. `n_per_row` counts the values that a row stores."""

    blocks: Blocks
    validates: bool
    max_bins: int
    n_columns: int
    n_categories: Mapping[int, int]
    is_sparse: bool
    n_per_row: float

    def layout(self, settled: Cuts) -> Layout:
        ends = np.cumsum(self.blocks.n_training if self.validates else self.blocks.n_rows)
        if (sample := sample_of(int(ends[-1]))) is not None:
            parts = np.split(sample, np.searchsorted(sample, ends[:-1]))
            samples = [part - start for part, start in zip(parts, [0, *ends[:-1]], strict=True)]
            features, bounds = self._place(samples, settled, len(sample))
            # With few distinct values, the sample may have missed rare ones. It may miss NaNs too.
            is_full = features["n_values"] == self.max_bins
            features, bounds = features[is_full], bounds[is_full.repeat(features["n_values"])]
            features["has_missing"] = True
            settled = _together(settled, (features, bounds))
        if len(settled[0]) < self.n_columns:
            n_rows = int(ends[-1]) if sample is None else len(sample)
            settled = _together(settled, self._place([None] * len(ends), settled, n_rows))
        return finished_layout(*settled, self.n_categories, self.is_sparse)

    def _place(self, samples: list[Any], settled: Cuts, n_rows: int) -> Cuts:
        n_groups = math.ceil(max(n_rows * self.n_per_row, 1) / CELLS_PER_GROUP)
        which = shared(set(self.n_categories)), shared(settled[0]["column"]), n_groups
        counts = [
            lazy(_count, part, self.validates, sample, *which)
            for part, sample in zip(self.blocks.parts, samples, strict=True)
        ]
        weights, *groups = ([lazy(getitem, c, k) for c in counts] for k in range(-1, n_groups))
        total_weight = reduced(sum, weights) if self.is_sparse else None
        cuts = [lazy(cut, reduced(merged, own), self.max_bins, total_weight) for own in groups]
        return _together(*compute(self.blocks.client, *cuts))
