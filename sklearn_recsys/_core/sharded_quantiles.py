"""Exact weighted quantiles of values that lie on many workers, found a byte at a time.

They are defined as in `quantiles.pyx`.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

SIGN = np.uint64(2**63)


class Workers(Protocol):
    """Calls a method of every worker's shard by its name."""

    def broadcast(self, name: str, *args: Any) -> None: ...

    def reduce(self, name: str, *args: Any, op: Callable[..., Any] = np.add) -> Any: ...


class Candidates:
    """One worker's values, narrowed to those that begin as the quantile of their group does."""

    def __init__(self, values: np.ndarray, weights: np.ndarray | None, groups: np.ndarray) -> None:
        bits = values.view(np.uint64)
        self.keys = np.where(bits >= SIGN, ~bits, bits | SIGN)  # they sort as the values do
        self.weights, self.groups = weights, groups

    def next_digits(self, chosen: np.ndarray | None, n_groups: int) -> np.ndarray:
        """Keep the keys whose first byte was chosen. Weigh them by group and by the next byte."""
        if chosen is not None:
            kept = self._digits() == chosen[self.groups]
            self.keys, self.groups = self.keys[kept] << np.uint64(8), self.groups[kept]
            self.weights = None if self.weights is None else self.weights[kept]
        cells = 256 * self.groups + self._digits()
        return np.bincount(cells, self.weights, 256 * n_groups).reshape(-1, 256).astype(float)

    def _digits(self) -> np.ndarray:
        return (self.keys >> np.uint64(56)).astype(np.uint8)


def find_quantiles(workers: Workers, n_groups: int, quantile: float) -> np.ndarray:
    """Of the values that the shards offered, by group. An empty group has 0."""
    keys, chosen, groups = np.zeros(n_groups, np.uint64), None, np.arange(n_groups)
    for _ in range(8):
        weights = workers.reduce("next_digits", chosen, n_groups)
        running = weights.cumsum(axis=1)
        if chosen is None:
            wanted = running[:, -1] * (quantile * (1 - 1e-12))
        wanted = np.minimum(wanted, running[:, -1])  # against rounding
        chosen = ((running >= wanted[:, None]) & (weights > 0)).argmax(axis=1)
        wanted -= (running - weights)[groups, chosen]
        keys = keys << np.uint64(8) | chosen.astype(np.uint64)
    values = np.where(keys >= SIGN, keys ^ SIGN, ~keys).view(np.float64)
    return np.where(running[:, -1] > 0, values, 0.0)
