"""Chooses the columns, and the combinations of columns, that get a target encoding."""

import heapq
from collections.abc import Container, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri

from ..._core.threads import map_in_threads, run_ahead
from ..._data.observations import design_effect
from .combinations import means_of_others, means_outside_runs
from .out_of_fold import PRIOR_ROWS, Codes
from .tables import ColumnSet

FEW_CATEGORIES = 16  # up to it, sets of categories do better than target encoding
LEAST_EVIDENCE = 2.0  # for a column's own encoding, in standard errors
# For each candidate. Where real crosses abound, a weak one is likelier to be real, so each one that
# is taken adds as much again, up to the second figure.
CHANCE_OF_FALSE_CROSS, MOST_CHANCE = 0.02, 0.3
LONGEST_CROSS = 4
ROOM_STEP = 32  # rows by which a basis grows


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,i", a, b)  # BLAS would start threads of its own


class Others:
    """The rows that may inform a row: those of earlier periods, of other groups, or all but it."""

    def __init__(self, groups: np.ndarray | None, periods: np.ndarray | None) -> None:
        self.groups, self.only_earlier = groups, periods is not None
        self.n_uses = 1 if self.only_earlier else 2  # of each pair of rows, in a sum over rows
        self._runs = runs = groups if periods is None else periods
        if runs is not None:
            self._order = np.argsort(runs, kind="stable")
            in_order = runs[self._order].astype(int)
            self._starts = np.flatnonzero(np.diff(in_order, prepend=-1, append=-1))

    def means(self, codes: Codes, pairs: np.ndarray) -> np.ndarray:
        if self._runs is None:
            return means_of_others(*codes, pairs, PRIOR_ROWS)
        runs: Any = self._order, self._starts, len(self._starts) - 1, self.only_earlier
        return means_outside_runs(*codes, pairs[:, 0], pairs[:, 1], PRIOR_ROWS, *runs)[0]


def is_informative(codes: Codes, outcomes: np.ndarray, others: Others) -> bool:
    """Whether rows of one category agree more than by chance. `outcomes` has the kernel's pairs."""
    agreement = variance = 0.0
    for pairs in outcomes:
        products = pairs[:, 0] * others.means(codes, pairs)
        spread = _dot(products, products)
        if others.groups is not None:  # centered, or a few groups could never be evidence enough
            sums = np.bincount(others.groups, products - products.mean())
            spread = max(spread, _dot(sums, sums))
        agreement += products.sum()
        variance += others.n_uses * spread
    return agreement > LEAST_EVIDENCE * np.sqrt(variance)


class Regression:
    """Forward selection of target encodings for one Newton step from a pilot model's scores."""

    def __init__(
        self, others: Others, pairs: np.ndarray, scores: np.ndarray, derivatives: np.ndarray
    ) -> None:
        self.others, self.pairs = others, pairs
        gradients, hessians = derivatives.T
        roots = np.sqrt(hessians + 0.01 * hessians.mean())
        self.scale = (roots / roots.max()).astype(np.float32)
        residuals = -gradients / roots
        self.residuals = (residuals / (residuals.std() or 1)).astype(np.float32)
        self.inflation: float = others.n_uses
        if others.groups is not None:
            self.inflation *= design_effect(self.residuals, others.groups)
        self._room = np.empty((ROOM_STEP, len(scores)), np.float32)
        self.basis = self._room[:0]
        self.absorb(self.scale)
        self.absorb(self.scale * scores.astype(np.float32))

    def feature(self, codes: Codes) -> np.ndarray:
        return self.scale * self.others.means(codes, self.pairs)

    def absorb(self, feature: np.ndarray) -> None:
        new = feature - np.einsum("k,ki", _dot(self.basis, feature), self.basis)
        if _dot(new, new) > 1e-3 * _dot(feature, feature):
            new /= np.sqrt(_dot(new, new))
            if (n := len(self.basis)) == len(self._room):
                self._room = np.pad(self._room, ((0, ROOM_STEP), (0, 0)))
            self._room[n], self.basis = new, self._room[: n + 1]
            self.residuals -= _dot(self.residuals, new) * new

    def gain(self, codes: Codes) -> float:
        """The fall in the squared residuals, in units in which chance gives a chi-square."""
        feature = self.feature(codes)
        if (agreement := float(_dot(self.residuals, feature))) <= 0:
            return 0.0
        size, explained = _dot(feature, feature), _dot(self.basis, feature)
        return agreement**2 / self.inflation / max(size - _dot(explained, explained), 0.01 * size)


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
        self._take([(j,) for j in self.columns if j in categorical])
        self._offer([(), *((j,) for j in self.columns)])
        chosen: list[ColumnSet] = []
        while self.waiting and len(chosen) < most:
            cross = heapq.heappop(self.waiting)[1]
            gain = self._gain(self._codes(cross))  # it has usually fallen since it was queued
            if self.waiting and gain < -self.waiting[0][0]:
                self._queue(cross, gain)
            elif gain > self._least_gain(CHANCE_OF_FALSE_CROSS * (1 + len(chosen))):
                chosen.append(cross)
                self._take([cross])
                if len(cross) < LONGEST_CROSS:
                    self._offer([cross])
            else:
                break
        return chosen

    def _least_gain(self, chance: float) -> float:
        return chdtri(len(self.regressions), min(chance, MOST_CHANCE))

    def _codes(self, cross: ColumnSet) -> Codes:
        return Codes.crossing([self.columns[j] for j in cross])

    def _gain(self, codes: Codes) -> float:
        return sum(r.gain(codes) for r in self.regressions) if codes.n > FEW_CATEGORIES else 0.0

    def _take(self, crosses: list[ColumnSet]) -> None:
        self.seen.update(crosses)
        codes = list(map(self._codes, crosses))
        for regression in self.regressions:
            jobs = [partial(regression.feature, own) for own in codes]
            with closing(run_ahead(jobs, self.n_threads)) as features:
                for feature in features:
                    regression.absorb(feature)

    def _queue(self, cross: ColumnSet, gain: float) -> None:
        self.seen.add(cross)
        if gain > self._least_gain(MOST_CHANCE):
            heapq.heappush(self.waiting, (-gain, cross))

    def _offer(self, bases: list[ColumnSet]) -> None:
        """Queue each base with each further column."""
        starts = {base: [self._codes(base)] if base else [] for base in bases}
        crosses = {
            tuple(sorted({*base, j})): [*starts[base], self.columns[j]]
            for base in bases
            for j in self.columns
            if j not in base
        }
        fresh = [cross for cross in crosses if cross not in self.seen]
        gains = map_in_threads(
            lambda cross: self._gain(Codes.crossing(crosses[cross])), fresh, self.n_threads
        )
        for cross, gain in zip(fresh, gains, strict=True):
            self._queue(cross, gain)
