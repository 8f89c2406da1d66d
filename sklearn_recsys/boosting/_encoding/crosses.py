"""Chooses the columns, and the combinations of columns, that get target statistics."""

import heapq
from collections.abc import Container, Mapping, Sequence

import numpy as np
from scipy.special import chdtri

from ..._core.threads import map_in_threads
from .combinations import means_of_others
from .out_of_fold import PRIOR_ROWS, Codes
from .tables import ColumnSet

FEW_CATEGORIES = 16  # up to it, sets of categories do better than statistics
LEAST_EVIDENCE = 2.0  # for a column's own statistics, in standard errors
# For each candidate. Where real crosses abound, a weak one is likelier to be real, so each one that
# is taken adds as much again, up to the second figure.
CHANCE_OF_FALSE_CROSS, MOST_CHANCE = 0.02, 0.3
LONGEST_CROSS = 4


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,i", a, b)  # BLAS would start threads of its own


def is_informative(cells: Codes, outcomes: np.ndarray) -> bool:
    """Whether rows in one cell agree more than by chance. `outcomes` has pairs for the kernel."""
    agreement = variance = 0.0
    for pairs in outcomes:
        products = pairs[:, 0] * means_of_others(*cells, pairs, PRIOR_ROWS)
        agreement += products.sum()
        variance += 2 * _dot(products, products)  # each pair of rows is in the sum twice
    return agreement > LEAST_EVIDENCE * np.sqrt(variance)


class Regression:
    """Forward selection of cell means for one Newton step from a pilot model's scores."""

    def __init__(self, pairs: np.ndarray, scores: np.ndarray, derivatives: np.ndarray) -> None:
        self.pairs = pairs
        gradients, hessians = derivatives.T
        roots = np.sqrt(hessians + 0.01 * hessians.mean())
        self.scale = (roots / roots.max()).astype(np.float32)
        residuals = -gradients / roots
        self.residuals = (residuals / (residuals.std() or 1)).astype(np.float32)
        self.basis = np.empty((0, len(scores)), np.float32)
        self._absorb(self.scale)
        self._absorb(self.scale * scores.astype(np.float32))

    def _feature(self, cells: Codes) -> np.ndarray:
        return self.scale * means_of_others(*cells, self.pairs, PRIOR_ROWS)

    def _absorb(self, feature: np.ndarray) -> None:
        new = feature - np.einsum("k,ki", _dot(self.basis, feature), self.basis)
        if _dot(new, new) > 1e-3 * _dot(feature, feature):
            new /= np.sqrt(_dot(new, new))
            self.basis = np.vstack([self.basis, new])
            self.residuals -= _dot(self.residuals, new) * new

    def take(self, cells: Codes) -> None:
        self._absorb(self._feature(cells))

    def gain(self, cells: Codes) -> float:
        """The fall in the squared residuals, in units in which chance gives a chi-square."""
        feature = self._feature(cells)
        if (agreement := float(_dot(self.residuals, feature))) <= 0:
            return 0.0
        size, explained = _dot(feature, feature), _dot(self.basis, feature)
        return agreement**2 / 2 / max(size - _dot(explained, explained), 0.01 * size)


class CrossSearch:
    """Takes the best cross, offers its extensions by one more column, and so on."""

    def __init__(
        self, columns: Mapping[int, Codes], regressions: Sequence[Regression], n_threads: int
    ) -> None:
        self.columns = columns
        self.regressions = regressions
        self.n_threads = n_threads
        self.seen: set[ColumnSet] = set()
        self.waiting: list[tuple[float, ColumnSet]] = []

    def run(self, categorical: Container[int], most: int) -> list[ColumnSet]:
        """A numeric column alone is a candidate too, as it may hold ids."""
        for j in filter(categorical.__contains__, self.columns):
            self._take((j,))
        self._offer(())
        for j in self.columns:
            self._offer((j,))
        chosen: list[ColumnSet] = []
        while self.waiting and len(chosen) < most:
            group = heapq.heappop(self.waiting)[1]
            gain = self._gain(self._cells(group))  # it has usually fallen since it was queued
            if self.waiting and gain < -self.waiting[0][0]:
                self._queue(group, gain)
            elif gain > self._least_gain(CHANCE_OF_FALSE_CROSS * (1 + len(chosen))):
                chosen.append(group)
                self._take(group)
                if len(group) < LONGEST_CROSS:
                    self._offer(group)
            else:
                break
        return chosen

    def _least_gain(self, chance: float) -> float:
        return chdtri(len(self.regressions), min(chance, MOST_CHANCE))

    def _cells(self, group: ColumnSet) -> Codes:
        return Codes.crossing([self.columns[j] for j in group])

    def _gain(self, cells: Codes) -> float:
        return sum(r.gain(cells) for r in self.regressions) if cells.n > FEW_CATEGORIES else 0.0

    def _take(self, group: ColumnSet) -> None:
        self.seen.add(group)
        for regression in self.regressions:
            regression.take(self._cells(group))

    def _queue(self, group: ColumnSet, gain: float) -> None:
        self.seen.add(group)
        if gain > self._least_gain(MOST_CHANCE):
            heapq.heappush(self.waiting, (-gain, group))

    def _offer(self, base: ColumnSet) -> None:
        start = [self._cells(base)] if base else []
        groups = {j: tuple(sorted({*base, j})) for j in self.columns if j not in base}
        fresh = [j for j, group in groups.items() if group not in self.seen]
        gains = map_in_threads(
            lambda j: self._gain(Codes.crossing([*start, self.columns[j]])), fresh, self.n_threads
        )
        for j, gain in zip(fresh, gains, strict=True):
            self._queue(groups[j], gain)
