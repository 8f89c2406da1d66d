"""A first look at the partitions: their sizes, their classes and the mean of their targets."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from distributed import Client

from .._base.supervised import Data, Supervised, require_some_weight, warn_if_light
from .._data.targets import (
    check_amounts,
    check_vector,
    check_weights,
    class_factors,
    encode_labels,
    find_classes,
)
from ._partitions import Batch, Partitions, shared


class Count(NamedTuple):
    """Of one partition. `rows` and `totals` are by label; a regression has a single one."""

    labels: np.ndarray
    rows: np.ndarray  # those of positive weight
    totals: np.ndarray  # of the weights
    moments: np.ndarray  # the weighted sums of the targets and of their squares
    n_stored: int | None  # in a sparse X


def count(batch: Batch, estimator: Supervised) -> Count:
    y = check_vector(batch.y, batch.X.shape[0])
    weights = np.ones(len(y)) if batch.weights is None else check_weights(batch.weights, len(y))
    labels, codes, moments = np.zeros(1), np.zeros(len(y), np.intp), np.zeros(2)
    if estimator._classifies():
        try:
            is_one_class = (y == y[0]).all()
        except TypeError:  # a gap, which `find_classes` explains
            is_one_class = False
        labels = y[:1]
        if not is_one_class:
            labels = find_classes(y, estimator._regression_hint())
            codes = encode_labels(y, labels).astype(np.intp)
    else:
        y = check_amounts(y, estimator._new_objective().name)
        moments[:] = (weights * y).sum(), (weights * y**2).sum()
    rows = np.bincount(codes, weights > 0).astype(np.int64)
    n_stored = batch.X.nnz if sp.issparse(batch.X) else None
    return Count(labels, rows, np.bincount(codes, weights), moments, n_stored)


def count_all(estimator: Supervised, client: Client, partitions: Partitions) -> list[Count | None]:
    return client.compute(partitions.tasks(count, shared(unfitted_copy(estimator))), sync=True)


def find_all_classes(estimator: Supervised, counts: list[Count | None]) -> None:
    """Record them, unless they are known."""
    if not any(counts):
        raise ValueError("X has no rows.")
    if estimator._classifies() and not hasattr(estimator, "classes_"):
        labels = np.concatenate([count.labels for count in counts if count])
        n_rows = sum(count.rows.sum() for count in counts if count)
        labels = np.resize(labels, max(len(labels), min(n_rows, 1000)))  # for a fair warning
        estimator._check_data(labels, labels, None)


def unfitted_copy(estimator: Any) -> Any:
    """Without callbacks, which belong to the client."""
    return type(estimator)(**estimator.get_params(deep=False))


def learned_by(estimator: Supervised) -> dict[str, Any]:
    attributes = vars(estimator).items()
    return {name: value for name, value in attributes if name.endswith("_") or name == "_model"}


@dataclass(frozen=True)
class Census:
    """The partitions that have any weight. `class_weight` is a dict or None, and is counted in."""

    partitions: Partitions
    rows: np.ndarray  # by partition, those of positive weight
    totals: np.ndarray  # of the weights, by class
    moments: np.ndarray
    class_weight: dict[Any, float] | None

    @classmethod
    def of(
        cls,
        estimator: Any,
        partitions: Partitions,
        counts: list[Count | None],
        training: "Census | None" = None,
    ) -> "Census":
        """Validation rows take their class weights from `training`."""
        classes = getattr(estimator, "classes_", np.zeros(1))
        rows, totals = np.zeros((2, len(counts), len(classes)))
        moments = np.zeros(2)
        for index, count in enumerate(counts):
            if count:
                codes = encode_labels(count.labels, classes).astype(np.intp)
                rows[index, codes], totals[index, codes] = count.rows, count.totals
                moments += count.moments
        totals = totals.sum(axis=0)
        name = "sample_weight_val" if training else "sample_weight"
        require_some_weight(Data(None, classes, totals), name)
        if not training and totals.sum() < (n_rows := int(rows.sum())) / 2:
            warn_if_light(Data(None, classes, np.broadcast_to(totals.sum() / n_rows, n_rows)))
        class_weight = getattr(training or estimator, "class_weight", None)
        if class_weight is not None:
            if not estimator._classifies():
                raise ValueError("class_weight is for classification. Use sample_weight instead.")
            factors = class_factors(class_weight, classes, np.arange(len(classes)), totals)
            class_weight = dict(zip(classes.tolist(), factors.tolist(), strict=True))
            rows, totals = rows * (factors > 0), totals * factors
            require_some_weight(Data(None, classes, totals), name)
        rows = rows.sum(axis=1).astype(np.int64)
        kept = np.flatnonzero(rows)
        return cls(partitions.take(kept), rows[kept], totals, moments, class_weight)

    def of_validation(self, estimator: Any, client: Client, partitions: Partitions) -> "Census":
        return Census.of(estimator, partitions, count_all(estimator, client, partitions), self)

    def reader(self, estimator: Supervised) -> Any:
        """A copy for the workers, which could not work out "balanced" from one partition."""
        reader = unfitted_copy(estimator)
        vars(reader).update(learned_by(estimator))
        if self.class_weight:
            reader.class_weight = self.class_weight
        return reader

    @property
    def n_rows(self) -> int:
        return int(self.rows.sum())

    @property
    def mean(self) -> float:
        """Of the targets, which for classes are their indices."""
        total = float(self.moments[0] + self.totals @ np.arange(len(self.totals)))
        return total / self.totals.sum()

    def shares(self, fraction: float, seed: int) -> list["Share"]:
        """Hold out `fraction` of each partition. Remainders carry over, so tiny ones count too."""
        n_held = 0
        if fraction:
            if self.n_rows < 2:
                raise ValueError("Early stopping needs two rows or more. Set early_stopping=False.")
            n_held = min(max(round(fraction * self.n_rows), 1), self.n_rows - 1)
        ends = [end * n_held // self.n_rows for end in np.cumsum(self.rows).tolist()]
        sizes = zip(self.rows.tolist(), np.diff(ends, prepend=0).tolist(), strict=True)
        return [Share(*pair, (seed, index)) for index, pair in enumerate(sizes)]

    def all_held(self) -> list["Share"]:
        return [Share(n_rows, n_rows, (0, 0)) for n_rows in self.rows.tolist()]


class Share(NamedTuple):
    """How the weighted rows of a partition divide into training rows and held-out ones."""

    n_rows: int
    n_held: int
    seed: tuple[int, int]

    @property
    def n_training(self) -> int:
        return self.n_rows - self.n_held

    def divide(self, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """A mask of the training rows, and the positions of the held-out ones."""
        rows = np.ones(len(data.targets), bool) if data.weights is None else data.weights > 0
        if np.count_nonzero(rows) != self.n_rows:
            raise ValueError(
                "A partition changed size between two readings. Persist the data, or seed "
                "whatever samples it."
            )
        if not self.n_held:
            return rows, np.empty(0, np.intp)
        bounds = np.arange(self.n_held + 1) * self.n_rows // self.n_held
        picks = np.random.default_rng(self.seed).integers(bounds[:-1], bounds[1:])
        held = np.flatnonzero(rows)[picks]
        rows[held] = False
        return rows, held
