"""Every validation split and every fold."""

from typing import Any

import numpy as np

from .._core.warn import warn
from .dataset import Dataset
from .encoded import take_rows

FEWEST_GROUPS = 10  # with a rarer target; on fewer, the validation loss is mostly chance


def validation_size(fraction: float, n_units: int, units: str) -> int:
    """At least one unit goes to each side."""
    if n_units < 2:
        raise ValueError(
            f"Early stopping needs two distinct {units} or more. Pass X_val, or set "
            "early_stopping=False."
        )
    return min(max(round(fraction * n_units), 1), n_units - 1)


def strata_of(y: np.ndarray, classifies: bool) -> np.ndarray:
    """The classes, with the rarest last. In a regression, events are what can be rare."""
    if not classifies:
        return (y > y.min()).reshape(len(y), -1).any(axis=1).astype(np.uint16)
    labels = y.astype(np.intp)
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable")).astype(np.uint16)[labels]


def stratified_sample(size: int, strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rising positions, of which each stratum gets its share to within one."""
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    return np.sort(order[(np.arange(size) * len(order) + rng.integers(len(order))) // max(size, 1)])


def latest_times(data: Dataset) -> np.ndarray:
    """Each row's time or, with groups, that of its group's last row."""
    if data.groups is None:
        return data.time
    latest = np.full(data.groups.max() + 1, data.time.min())
    np.maximum.at(latest, data.groups, data.time)
    return latest[data.groups]


def first_validation_time(times: np.ndarray, counts: np.ndarray, fraction: float) -> Any:
    """Of rising times, the one that starts a last stretch nearest to this share of the rows."""
    n_from = np.cumsum(counts[::-1])[::-1]
    return times[1 + np.abs(n_from[1:] - fraction * n_from[0]).argmin()]


def validation_rows(data: Dataset, fraction: float, seed: int, classifies: bool) -> np.ndarray:
    """The rising positions of the latest rows, or of a stratified sample. Groups stay whole."""
    rows = _choose_rows(data, fraction, seed, classifies)
    if data.groups is not None:
        groups, strata = data.groups[rows], strata_of(data.y, classifies)
        n_rare = len(np.unique(groups[strata[rows] > 0]))
        if n_rare < FEWEST_GROUPS and len(rows) >= 2 * len(np.unique(groups)):
            warn(
                f"Only {n_rare} validation groups hold a rarer target, so early stopping may "
                "be misled. Raise validation_fraction, or pass finer groups= or X_val."
            )
    return rows


def _choose_rows(data: Dataset, fraction: float, seed: int, classifies: bool) -> np.ndarray:
    rows = np.flatnonzero(data.has_weight())
    data, rng = data if len(rows) == len(data.y) else data.take(rows), np.random.default_rng(seed)
    if data.time is not None and (times := latest_times(data)).min() < times.max():
        return rows[times >= first_validation_time(*np.unique(times, return_counts=True), fraction)]
    strata = strata_of(data.y, classifies)
    if data.groups is None:
        return rows[stratified_sample(validation_size(fraction, len(rows), "rows"), strata, rng)]
    present, groups = np.unique(data.groups, return_inverse=True)
    rarest = np.zeros(len(present), strata.dtype)
    np.maximum.at(rarest, groups, strata)
    chosen = stratified_sample(validation_size(fraction, len(present), "groups"), rarest, rng)
    return rows[np.isin(groups, chosen)]


def fold_numbers(
    n_folds: int, rng: np.random.Generator, strata: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """A group stays together. Each fold gets its share of those where `strata` holds."""
    if groups is not None:
        return fold_numbers(n_folds, rng, np.bincount(groups, strata) > 0, None)[groups]
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    folds = np.empty(len(order), np.uint8)
    folds[order] = np.arange(len(order)) % n_folds
    return folds


def period_numbers(n_periods: int, times: np.ndarray) -> np.ndarray:
    """Folds in order of time, of about equal size. Rows of one time share theirs."""
    n_earlier = np.searchsorted(np.sort(times), times)
    return (n_earlier * n_periods // len(times)).astype(np.uint8)


def folds_by_content(keys: np.ndarray, n_folds: int) -> np.ndarray:
    """From `row_keys_of`, so that a row has the same fold whenever it comes."""
    return (keys % np.uint64(n_folds)).astype(np.intp)


class Split:
    """`training` has the whole X, beside the vectors of the training rows alone.

    `held_out` lists the rows to validate on, in order, and `given` is from X_val. To save memory,
    the vectors of all rows are not kept, but put together again when they are needed.
    """

    def __init__(self, data: Dataset, held_out: np.ndarray | None, given: Dataset | None) -> None:
        self.held_out, self._n_rows = held_out, len(data.y)
        self._weightless = np.flatnonzero(~data.has_weight())
        self._validation: Any = given if held_out is None else data.take(held_out)
        rows = self.rows()
        self.training = data if rows is None else data.take(rows)

    def rows(self) -> np.ndarray | None:
        """A mask of the training rows, or None for all."""
        rows = np.ones(self._n_rows, bool)
        rows[self._weightless] = False
        if self.held_out is not None:
            rows[self.held_out] = False
        return None if rows.all() else rows

    def validation(self) -> Dataset | None:
        """Its X has these rows alone."""
        data, rows = self._validation, self.held_out
        return data if rows is None else data.replace(X=take_rows(data.X, rows))

    def rejoin(self) -> None:
        """Make training rows of the validation rows."""
        if self.held_out is not None:
            n_absent = np.searchsorted(self._weightless, self.held_out)
            places = self.held_out - n_absent - np.arange(len(n_absent))
            vectors = {
                name: np.insert(own, places, getattr(self._validation, name), axis=0)
                for name, own in self.training.vectors().items()
            }
            self.training = self.training.replace(**vectors)
        self.held_out = self._validation = None
