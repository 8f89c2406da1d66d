"""How a retrieval model chooses its "auto" parameters, on held-out interactions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._log import Log
from ._scorer import Asked, Scorer, Settings
from ._threads import in_blocks

MIN_USERS, MAX_USERS = 100, 4000  # whose lists judge a trial
K = 20
# The gain that a step must bring. The future is less like the past than held-out rows are.
MARGIN, MARGIN_TO_LOOSEN = 0.002, 0.01
ASKING = "half_life", "trend"  # a trial of these needs no learning
DISCOUNTS = 1 / np.log2(np.arange(K) + 2)


class Grid(NamedTuple):
    """The values of one parameter, and the position at which the search starts."""

    values: Sequence[Any]
    start: int

    @classmethod
    def near(cls, value: float, values: Sequence[Any]) -> "Grid":
        return cls(values, int(np.abs(np.log(np.divide(values, value))).argmin()))


def shared_grids(log: Log) -> dict[str, Grid]:
    grids = {
        "count_power": Grid([0.1, 0.5, 1.0], 1) if np.ptp(log.counts) else Grid([0.5], 0),
        "half_life": Grid([None], 0),
        "trend": Grid([0.0], 0),
    }
    if log.time is not None and np.ptp(log.time):
        grids["trend"] = Grid([0.0, 0.5, 1.0, 1.5], 0)
        if log.ages.any():
            typical = np.median(log.ages[log.ages > 0])
            spans = [float(f"{typical * 2.0**power:.3g}") for power in (1, 0, -1, -2, -3, -5, -7)]
            grids["half_life"] = Grid([None, *spans], 0)
    return grids


class Validation:
    """The NDCG of a scorer's lists for the held-out pairs that are new to their users."""

    def __init__(self, log: Log, n_threads: int) -> None:
        self.known, wanted = log.split(0, seed=0)
        is_active = np.diff(self.known.seen.indptr) > 0
        wanted = wanted.take(is_active[wanted.users] & ~np.isin(wanted.keys, self.known.keys))
        self.users = np.unique(wanted.users)
        self.users = np.sort(np.random.default_rng(0).permutation(self.users)[:MAX_USERS])
        self.wanted, self.n_threads = wanted.seen[self.users], n_threads

    def ndcg(self, scorer: Scorer) -> float:
        everything = np.arange(self.known.shape[1])

        def gains(rows: slice) -> np.ndarray:
            users, wanted = self.users[rows], self.wanted[rows]
            items = scorer.top_k(Asked(users), K, everything, self.known.seen[users]).items
            hits = wanted[np.arange(len(users))[:, None], items].toarray() * (items >= 0)
            ideal = DISCOUNTS.cumsum()[np.minimum(np.diff(wanted.indptr), K) - 1]
            return (hits * DISCOUNTS[: items.shape[1]]).sum(axis=1) / ideal

        return float(np.hstack(in_blocks(gains, len(self.users), 256, self.n_threads)).mean())


def choose(
    kind: type[Scorer], log: Log, fixed: Settings, grids: dict[str, Grid], n_threads: int
) -> Settings:
    """Move one parameter at a time along its grid, for as long as that helps."""
    position = {name: grid.start for name, grid in grids.items()}

    def values_at(position: dict[str, int]) -> Settings:
        return {name: grids[name].values[index] for name, index in position.items()}

    if all(len(grid.values) == 1 for grid in grids.values()):
        return values_at(position)
    validation = Validation(log, n_threads)
    if len(validation.users) < MIN_USERS:
        return values_at(position)
    fixed = fixed | {"only_for": validation.users}  # a scorer may skip what no such user needs
    scorer = kind.learn(validation.known, fixed | values_at(position), n_threads)
    best, tried = validation.ndcg(scorer), [position]
    for name in [*grids, *grids]:
        is_ordered = not isinstance(grids[name].values[0], str)
        for step in (1, -1) if is_ordered else (1, -1, 2, -2):
            while (trial := position | {name: position[name] + step}) not in tried:
                if trial[name] not in range(len(grids[name].values)):
                    break
                tried.append(trial)
                if name in ASKING:
                    rival = scorer.asking(**values_at(trial))
                else:
                    rival = kind.learn(validation.known, fixed | values_at(trial), n_threads)
                margin = MARGIN_TO_LOOSEN if (name, step) == ("l2", -1) else MARGIN
                if (quality := validation.ndcg(rival)) <= best * (1 + margin):
                    break
                position, scorer, best = trial, rival, quality
    return values_at(position)
