"""Interactions by the codes of their ids, and the ways to weigh and to split them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.stored import require, stored_array
from ._csr import with_values

MICROSECONDS_PER_DAY = 86_400e6
N_FOLDS = 8
RECENT_SHARE = 1 / 16  # of the interactions; they show what is popular now


def in_days(time: np.ndarray) -> np.ndarray:
    """From what `read_time` gives. Numbers keep their own unit."""
    if time.dtype.kind in "mM":
        return time.view(np.int64) / MICROSECONDS_PER_DAY
    if not np.abs(numbers := time.astype(np.float64)).max() < 1e100:
        raise ValueError("time holds infinity or a huge value. Drop those rows.")
    return numbers


def decay(ages: np.ndarray, half_life: float) -> np.ndarray:
    """It stops short of 0, so that an old interaction still counts as seen."""
    return np.exp2(-np.minimum(ages, 20 * half_life) / half_life)


@dataclass(frozen=True, eq=False)
class Log:
    """Distinct rows, sorted by user, item and time. So copies of a row equal a weight."""

    shape: tuple[int, int]
    users: np.ndarray
    items: np.ndarray
    weights: np.ndarray
    time: np.ndarray | None = None
    contexts: np.ndarray | None = None  # a code for each row's context, during a fit

    def merged(self) -> "Log":
        """Bring rows in any order into that form."""
        if self.time is None and self.contexts is None:
            pairs = sp.csr_array((self.weights, (self.users, self.items)), self.shape).tocoo()
            return Log(
                self.shape, pairs.row.astype(np.int32), pairs.col.astype(np.int32), pairs.data
            )
        keys = [key for key in (self.contexts, self.time, self.keys) if key is not None]
        order = np.lexsort(keys)
        is_new = np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0))
        weights = np.add.reduceat(self.weights[order], np.flatnonzero(is_new))
        return replace(self.take(order[is_new]), weights=weights)

    def joined(self, new: "Log") -> "Log":
        columns = [
            None if old is None else np.append(old, more)
            for old, more in zip(self._columns[:4], new._columns, strict=False)
        ]
        return Log(new.shape, *columns).merged()  # type: ignore[arg-type]

    def take(self, rows: np.ndarray) -> "Log":
        columns: list[Any] = [None if column is None else column[rows] for column in self._columns]
        return Log(self.shape, *columns)

    @property
    def _columns(self) -> tuple[Any, ...]:
        return self.users, self.items, self.weights, self.time, self.contexts

    @property
    def keys(self) -> np.ndarray:
        return self.users.astype(np.int64) * self.shape[1] + self.items

    @cached_property
    def firsts(self) -> np.ndarray:
        """The first row of each pair of a user and an item."""
        return np.flatnonzero(np.diff(self.keys, prepend=-1))

    @cached_property
    def counts(self) -> np.ndarray:
        """Each pair's weight, in units of the typical pair's, and bounded for float32."""
        totals = np.add.reduceat(self.weights, self.firsts)
        unit = np.median(totals[:: 1 + len(totals) // 10_000])
        return (totals.clip(unit / 1e4, unit * 1e4) / unit).astype(np.float32)

    @cached_property
    def seen(self) -> Any:
        starts = np.searchsorted(self.users[self.firsts], np.arange(self.shape[0] + 1))
        ones = np.ones(len(self.firsts), np.float32)
        return sp.csr_array((ones, self.items[self.firsts], starts), self.shape)

    @cached_property
    def support(self) -> np.ndarray:
        return np.bincount(self.items, self.weights, self.shape[1])

    @cached_property
    def ages(self) -> np.ndarray:
        """How long before its user's latest interaction each pair last occurred."""
        assert self.time is not None
        latest = np.maximum.reduceat(self.time, self.firsts)
        return self.latest_of(self.users, self.shape[0])[self.users[self.firsts]] - latest

    def latest_of(self, codes: np.ndarray, n_codes: int) -> np.ndarray:
        assert self.time is not None
        latest = np.full(n_codes, self.time.min())
        np.maximum.at(latest, codes, self.time)
        return latest

    def matrix(self, count_power: float = 0, half_life: float | None = None) -> Any:
        """Users by items, in float32."""
        values = self.counts ** np.float32(count_power)
        if half_life is not None and self.time is not None:
            values *= decay(self.ages, half_life).astype(np.float32)
        return with_values(self.seen, values)

    def popularity(self, share: float = 1) -> np.ndarray:
        """Each item's part of the latest interactions, or of all if there are no times."""
        counts = np.bincount(self.seen.indices, np.sqrt(self.counts), self.shape[1])
        overall = counts / counts.sum()
        if self.time is None or share == 1:
            return overall
        recent = self.items[self.time >= np.quantile(self.time, 1 - share, method="lower")]
        return (np.bincount(recent, minlength=self.shape[1]) + overall) / (len(recent) + 1)

    def trend(self, share: float = RECENT_SHARE) -> np.ndarray:
        """How many times its usual popularity each item has now. Few rows leave it near 1."""
        prior = 2 / (share * len(self.users))
        usual = np.bincount(self.items, minlength=self.shape[1]) / len(self.users)
        return (self.popularity(share) + prior) / (usual + prior)

    def split(self, fold: int, seed: int) -> tuple["Log", "Log"]:
        """What is known, and an eighth that is to be found: the latest, or else random pairs.

        With times, each further fold lies before the last one, and knows only its own past.
        """
        if self.time is not None and np.ptp(self.time) > 0:
            known = self
            for _ in range(fold + 1):
                is_late = known._is_late(len(self.users) / N_FOLDS)
                known, wanted = known.take(~is_late), known.take(is_late)
            return known, wanted
        folds = np.random.default_rng(seed).permutation(len(self.firsts)) % N_FOLDS
        is_wanted = np.repeat(folds == fold + 1, np.diff(self.firsts, append=len(self.users)))
        return self.take(~is_wanted), self.take(is_wanted)

    def _is_late(self, n_rows: float) -> np.ndarray:
        """About so many rows, but never all. Equal times stay together."""
        assert self.time is not None
        moments, counts = np.unique(self.time, return_counts=True)
        if len(moments) < 2:
            return np.zeros(len(self.time), bool)
        n_later = len(self.time) - counts.cumsum()[:-1]
        return self.time > moments[np.abs(n_later - n_rows).argmin()]

    def to_state(self) -> dict[str, Any]:
        return {
            "users": self.users.astype(np.int32),
            "items": self.items.astype(np.int32),
            "weights": self.weights.copy(),
            "time": None if self.time is None else self.time.copy(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], shape: tuple[int, int]) -> "Log":
        weights = stored_array(state, "weights", np.float64, (None,))
        require(len(weights) and weights.min() > 0, "a weight is not positive")
        users, items = (stored_array(state, n, np.int32, weights.shape) for n in ("users", "items"))
        for codes, size in zip((users, items), shape, strict=True):
            require(0 <= codes.min() <= codes.max() < size, "a code is out of range")
        time = state["time"]
        time = None if time is None else stored_array(state, "time", np.float64, weights.shape)
        log = cls(shape, users, items, weights, time)
        require((np.diff(log.keys) >= 0).all(), "the interactions are out of order")
        return log
