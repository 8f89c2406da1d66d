"""The validation rows of each partition, by the rules of `_data/split.py`."""

from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from distributed import Client

from .._core.warn import warn
from .._data.dataset import Dataset
from .._data.split import (
    FEWEST_GROUPS,
    first_validation_time,
    strata_of,
    stratified_sample,
    validation_size,
)
from .._data.values import as_array, key_of
from ..boosting._booster import Booster
from ..boosting._queries import number_queries
from ._partitions import Partitions
from ._tasks import Lazy, compute, lazy, persist, reduced

MOST_TIMES = 4096  # that a partition reports; past it, neighbouring times count as one


class Share(NamedTuple):
    """How many of a partition's rows of positive weight are validation rows, and which.

    `rule` is the first validation time, or an array of the validation groups' keys. Without one,
    `seed` draws a sample.
    """

    n_rows: int
    n_validation: int
    seed: tuple[int, int] = (0, 0)
    rule: Any = None

    @property
    def n_training(self) -> int:
        return self.n_rows - self.n_validation


class Units(NamedTuple):
    """Groups or else times, by rising key, each with its latest time, rows and largest stratum."""

    keys: np.ndarray
    times: np.ndarray
    counts: np.ndarray
    strata: np.ndarray


def shares_of(
    client: Client,
    partitions: Partitions,
    sizes: list[int],
    reader: Lazy,
    fraction: float | None,
    seed: int,
) -> list[Share]:
    if not fraction:
        return [Share(size, 0) for size in sizes]
    if partitions.has("groups") or partitions.has("time"):
        vectors, units = partitions.without_X(), all_units(partitions, reader)
        (rule,) = persist(client, lazy(_rule, units, partitions.has("groups"), fraction, seed))
        size, *counts = compute(client, lazy(np.size, rule), *vectors.tasks(_count, reader, rule))
        if partitions.has("groups"):
            _warn_if_few(size, sum(counts))
        if any(counts):  # unless all rows have one time
            return [Share(size, n, rule=rule) for size, n in zip(sizes, counts, strict=True)]
    # Remainders carry over, so that tiny partitions count too.
    ends = (
        np.cumsum(sizes, dtype=object) * validation_size(fraction, sum(sizes), "rows") // sum(sizes)
    )
    counts = np.diff(ends, prepend=0).tolist()
    return [Share(size, counts[index], (seed, index)) for index, size in enumerate(sizes)]


def _warn_if_few(n_groups: int, n_rows: int) -> None:
    if n_groups < FEWEST_GROUPS and n_rows >= 2 * n_groups:
        warn(
            f"The validation rows come from only {n_groups} of the groups, so early stopping may "
            "be misled. Raise validation_fraction, or pass finer groups= or X_val."
        )


def all_units(partitions: Partitions, reader: Lazy) -> Lazy:
    return reduced(joined_units, partitions.without_X().tasks(_units_of, reader))


def split_partition(
    batch: Dataset, reader: Any, share: Share, reads_X: bool = True
) -> tuple[Dataset, np.ndarray, np.ndarray]:
    """The checked rows, a mask of the training rows, and the positions of the validation rows."""
    data = reader._checked(batch) if reads_X else _vectors(batch, reader)
    is_training = data.has_weight()
    rows = np.flatnonzero(is_training)
    if share.rule is not None:
        validation = rows[_follows(share.rule, batch, data)[rows]]
    elif share.n_validation in (0, share.n_rows):
        validation = rows[: share.n_validation]
    else:
        strata = strata_of(data.y[rows], reader._classifies())
        rng = np.random.default_rng(share.seed)
        validation = rows[stratified_sample(share.n_validation, strata, rng)]
    if (len(rows), len(validation)) != share[:2]:
        raise ValueError(
            "A partition changed size between two readings. Persist the data, or seed whatever "
            "samples it."
        )
    is_training[validation] = False
    return data, is_training, validation


def _vectors(batch: Dataset, reader: Any) -> Dataset:
    if batch.queries is None:
        data = reader._check_data(batch)
    else:  # the ranker's own checks need whole queries
        number_queries(batch.queries)  # they may stand in for groups, but an error should name them
        data = Booster._check_data(reader, batch)
    return reader._weigh_classes(data, data)


def keys_of(ids: Any, numbers: np.ndarray) -> np.ndarray:
    """Of ids that a partition has numbered. An id has the same key in every process."""
    _, first, places = np.unique(numbers, return_index=True, return_inverse=True)
    texts = (repr(key_of(value)).encode() for value in as_array(ids)[first].tolist())
    digests = b"".join(blake2b(text, digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, np.uint64)[places]


def _units_of(batch: Dataset, reader: Any) -> Units:
    data = _vectors(batch, reader)
    times = np.zeros(len(data.y)) if data.time is None else data.time
    if data.groups is None:
        marks = np.unique(np.sort(times)[:: 1 + len(times) // MOST_TIMES])
        keys = times = marks[np.searchsorted(marks, times, "right") - 1]
    else:
        keys = keys_of(batch.groups, data.groups)
    rows = data.has_weight()
    return joined_units([Units(keys[rows], times[rows], np.ones(rows.sum()), data.y[rows] > 0)])


def joined_units(parts: list[Units]) -> Units:
    keys, times, counts, strata = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(keys)
    distinct, starts = np.unique(keys[order], return_index=True)
    latest, strata = (np.maximum.reduceat(vector[order], starts) for vector in (times, strata))
    return Units(distinct, latest, np.add.reduceat(counts[order], starts), strata)


def _rule(units: Units, has_groups: bool, fraction: float, seed: int) -> Any:
    times, places = np.unique(units.times, return_inverse=True)
    if len(times) > 1:
        first = first_validation_time(times, np.bincount(places, units.counts), fraction)
        return units.keys[units.times >= first] if has_groups else first
    if not has_groups:
        return np.inf
    size = validation_size(fraction, len(units.keys), "groups")
    return units.keys[stratified_sample(size, units.strata, np.random.default_rng(seed))]


def _follows(rule: Any, batch: Dataset, data: Dataset) -> np.ndarray:
    if data.groups is None:
        return data.time >= rule
    return np.isin(keys_of(batch.groups, data.groups), rule)


def _count(batch: Dataset, reader: Any, rule: Any) -> int:
    data = _vectors(batch, reader)
    return int(np.count_nonzero(_follows(rule, batch, data) & data.has_weight()))
