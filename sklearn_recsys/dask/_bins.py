"""The tasks that place the bins of rows on many workers."""

import math
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
from distributed import Client

from .._data.dataset import Dataset
from ..tree._binning import FEATURE, sample_of
from ..tree._layout import Layout, count_values, cut, finished_layout, merged
from ._partitions import Partitions
from ._split import Share, split_partition
from ._tasks import Lazy, compute, lazy, reduced, shared

CELLS_PER_GROUP = 2**21  # of the sample; a task places the bins of one group of columns


def _count(
    batch: Dataset,
    reader: Any,
    share: Share,
    sample: np.ndarray | None,
    settled: np.ndarray,
    n_groups: int,
) -> list[Any]:
    data, is_training, _ = split_partition(batch, reader, share)
    rows = np.flatnonzero(is_training)[slice(None) if sample is None else sample]
    categorical = reader._model.schema.categories
    return count_values(data.X, rows, data.take(rows).weights, categorical, settled, n_groups)


@dataclass(frozen=True)
class BinFinder:
    """Places the bins of rows on many workers. `n_per_row` counts the values that a row stores."""

    client: Client
    partitions: Partitions
    reader: Lazy
    max_bins: int
    n_columns: int
    n_categories: dict[int, int]
    is_sparse: bool
    n_per_row: float

    def layout(self, shares: list[Share]) -> Layout:
        ends = np.cumsum([share.n_training for share in shares])
        features, bounds = np.zeros(0, FEATURE), np.empty(0)
        if (sample := sample_of(int(ends[-1]))) is not None:
            parts = np.split(sample, np.searchsorted(sample, ends[:-1]))
            samples = [part - start for part, start in zip(parts, [0, *ends[:-1]], strict=True)]
            features, bounds = self._place(shares, samples, features["column"], len(sample))
            # With few distinct values, the sample may have missed rare ones. It may miss NaNs too.
            is_settled = features["n_values"] == self.max_bins
            features, bounds = features[is_settled], bounds[is_settled.repeat(features["n_values"])]
            features["has_missing"] = True
        if len(features) < self.n_columns:
            n_rows = int(ends[-1]) if sample is None else len(sample)
            more = self._place(shares, [None] * len(shares), features["column"], n_rows)
            features, bounds = np.append(features, more[0]), np.append(bounds, more[1])
        return finished_layout(features, bounds, self.n_categories, self.is_sparse)

    def _place(
        self, shares: list[Share], samples: list[Any], settled: np.ndarray, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        n_groups = math.ceil(max(n_rows * self.n_per_row, 1) / CELLS_PER_GROUP)
        task, known = self.partitions.task, shared(settled)
        counts: list[Any] = [
            task(index, _count, self.reader, share, sample, known, n_groups)
            for index, (share, sample) in enumerate(zip(shares, samples, strict=True))
        ]
        total_weight = (
            reduced(sum, [lazy(getitem, part, -1) for part in counts]) if self.is_sparse else None
        )
        groups = [
            reduced(merged, [lazy(getitem, part, group) for part in counts])
            for group in range(n_groups)
        ]
        cuts = [lazy(cut, group, self.max_bins, total_weight) for group in groups]
        features, bounds = zip(*compute(self.client, *cuts), strict=True)
        return np.concatenate(features), np.concatenate(bounds)
