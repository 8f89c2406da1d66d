"""The first pass of every fit, which counts each partition's rows, weights and classes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from distributed import Client

from .._base.supervised import Supervised
from .._core.quantiles import group_quantiles
from .._data.dataset import Dataset, Summary
from .._data.targets import (
    check_numeric_target,
    check_vector,
    check_weights,
    class_factors,
    encode_labels,
    find_classes,
    require_weight,
    warn_if_light,
)
from ..tree._estimator import TreeEstimator
from ..tree._sizes import lightest_of
from ._partitions import Partitions
from ._split import Share, shares_of
from ._tasks import compute, shared


class Count(NamedTuple):
    """Of one partition. The arrays go by label; a regression has a single one."""

    labels: np.ndarray
    rows: np.ndarray  # those of positive weight
    totals: np.ndarray  # of the weights
    medians: np.ndarray  # of the positive weights
    target_sum: float  # weighted
    n_stored: int | None  # in a sparse X
    lightest: float | None  # of the weights, if any were given


def count(batch: Dataset, estimator: Supervised) -> Count:
    y = check_vector(batch.y, batch.X.shape[0])
    weights = np.ones(len(y)) if batch.weights is None else check_weights(batch.weights, len(y))
    labels, codes, total = np.zeros(1), np.zeros(len(y), np.intp), 0.0
    if estimator._classifies():
        try:
            is_one_class = (y == y[0]).all()
        except TypeError:  # a missing label, which `find_classes` explains
            is_one_class = False
        labels = y[:1]
        if not is_one_class:
            labels = find_classes(y, estimator._regression_hint())
            codes = encode_labels(y, labels).astype(np.intp)
    else:
        y = check_numeric_target(y)
        estimator._new_objective().check_targets(y)
        total = (weights * y).sum()
    rows = np.bincount(codes, weights > 0).astype(np.int64)
    n_stored = batch.X.nnz if sp.issparse(batch.X) else None
    lightest = lightest_of(None if batch.weights is None else weights)
    medians, kept = np.ones(len(labels)), weights > 0
    if batch.weights is not None and kept.any():
        medians = group_quantiles(
            weights[kept], None, codes[kept].astype(np.int32), len(labels), 0.5
        )
    return Count(labels, rows, np.bincount(codes, weights), medians, total, n_stored, lightest)


def count_all(estimator: Supervised, client: Client, partitions: Partitions) -> list[Count | None]:
    return compute(client, *partitions.tasks(count, shared(unfitted_copy(estimator))))


def find_all_classes(estimator: Supervised, counts: list[Count | None]) -> None:
    """Record them, unless they are known."""
    if not any(counts):
        raise ValueError("X has no rows.")
    if estimator._classifies() and not hasattr(estimator, "classes_"):
        labels = np.concatenate([count.labels for count in counts if count])
        n_rows = sum(count.rows.sum() for count in counts if count)
        labels = np.resize(labels, max(len(labels), min(n_rows, 1000)))  # for a fair warning
        estimator._check_data(Dataset(labels, labels))


def unfitted_copy(estimator: Any) -> Any:
    """Without callbacks, which belong to the client."""
    return type(estimator)(**estimator.get_params(deep=False))


def learned_by(estimator: Supervised) -> dict[str, Any]:
    attributes = vars(estimator).items()
    return {name: value for name, value in attributes if name.endswith("_") or name == "_model"}


@dataclass(frozen=True)
class CountedPartitions:
    """The partitions that have any weight. `class_weight` is a dict or None, and is counted in."""

    partitions: Partitions
    rows: np.ndarray  # by partition, those of positive weight
    totals: np.ndarray  # of the weights, by class
    usual_weights: np.ndarray  # by class, the median of the partitions' medians
    target_sum: float
    class_weight: dict[Any, float] | None

    @classmethod
    def of(
        cls,
        estimator: Any,
        partitions: Partitions,
        counts: list[Count | None],
        training: "CountedPartitions | None" = None,
    ) -> "CountedPartitions":
        """Validation rows take their class weights from `training`."""
        classes = getattr(estimator, "classes_", np.zeros(1))
        rows, totals, medians = np.zeros((3, len(counts), len(classes)))
        target_sum = 0.0
        for index, count in enumerate(counts):
            if count:
                codes = encode_labels(count.labels, classes).astype(np.intp)
                rows[index, codes], totals[index, codes] = count.rows, count.totals
                medians[index, codes] = count.medians
                target_sum += count.target_sum
        totals, labels = totals.sum(axis=0), np.nonzero(rows)[1].astype(np.int32)
        name = "sample_weight_val" if training else "sample_weight"
        require_weight(totals, name)
        usual = group_quantiles(medians[rows > 0], rows[rows > 0], labels, len(classes), 0.5)
        if not training and not isinstance(estimator, TreeEstimator):
            warn_if_light(totals.sum(), int(rows.sum()))
        class_weight = getattr(training or estimator, "class_weight", None)
        if class_weight is not None:
            if not estimator._classifies():
                raise ValueError("class_weight is for classification. Use sample_weight instead.")
            factors = class_factors(class_weight, classes, np.arange(len(classes)), totals)
            class_weight = dict(zip(classes.tolist(), factors.tolist(), strict=True))
            rows, totals, usual = rows * (factors > 0), totals * factors, usual * factors
            require_weight(totals, name)
        rows = rows.sum(axis=1).astype(np.int64)
        kept = np.flatnonzero(rows)
        return cls(partitions.take(kept), rows[kept], totals, usual, target_sum, class_weight)

    def of_validation(
        self, estimator: Any, client: Client, partitions: Partitions
    ) -> "CountedPartitions":
        return CountedPartitions.of(
            estimator, partitions, count_all(estimator, client, partitions), self
        )

    def reader(self, estimator: Supervised) -> Any:
        """A copy for the workers, which could not work out "balanced" from one partition."""
        reader = unfitted_copy(estimator)
        vars(reader).update(learned_by(estimator))
        if self.class_weight:
            reader.class_weight = self.class_weight
        return reader

    def vector_reader(self, estimator: Supervised) -> Any:
        """One that reads all but X, and so needs no model."""
        reader = self.reader(estimator)
        vars(reader).pop("_model", None)
        return reader

    @property
    def n_rows(self) -> int:
        return int(self.rows.sum())

    def summary(self) -> Summary:
        total = float(self.totals.sum())
        of_classes = self.totals @ np.arange(len(self.totals))
        return Summary(self.n_rows, total, float(self.target_sum + of_classes) / total)

    def shares(
        self, client: Client, estimator: Supervised, fraction: float | None, seed: int
    ) -> list[Share]:
        reader, sizes = shared(self.vector_reader(estimator)), self.rows.tolist()
        return shares_of(client, self.partitions, sizes, reader, fraction, seed)

    def all_validation(self) -> list[Share]:
        return [Share(n_rows, n_rows) for n_rows in self.rows.tolist()]
