"""The boosters' `Source` on a cluster: its schema, bins, and rounds that outlive a lost worker."""

import math
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed, delayed
from distributed import Client, get_worker

from .._core.threads import count_threads
from .._data.dataset import Dataset, Summary
from .._data.encoded import as_matrix
from .._data.values import Category
from ..boosting._booster import Booster
from ..boosting._encoding.encoder import would_encode
from ..boosting._sharded import Piece, RoundParams, Setup, WorkerShard, coordinated_rounds
from ..tree._binning import FEATURE, sample_of
from ..tree._layout import Layout, count_values, cut, finished_layout, merged
from ..tree._schema import Schema
from ._actors import ActorTree, WorkerLostError
from ._partitions import Partitions, reduced, shared
from ._source import (
    Count,
    CountedPartitions,
    Share,
    count,
    find_all_classes,
    split_partition,
    unfitted_copy,
)

MAX_BINS = 4096
MAX_LEAVES = 2**20
MOST_LOST_WORKERS = 3  # without a finished round in between
CELLS_PER_GROUP = 2**21  # of the sample; a task places the bins of one group of columns


class BoosterSource:
    def __init__(
        self, booster: Booster, client: Client, training: Partitions, validation: Partitions | None
    ) -> None:
        _refuse_options(booster)
        self.booster, self.client, self._given = booster, client, (training, validation)
        self.has_validation = validation is not None
        self.fraction: float | None = None

    def read(self, known: Schema | None) -> Schema:
        booster, partitions = self.booster, self._given[0]
        if known and (booster._model.encoding.tables or booster._model.encoding.hidden):
            raise ValueError(
                "warm_start cannot be distributed for a model that has target statistics. Fit "
                "anew, with target_statistics=False."
            )
        schema, counts = learn_schema(booster, self.client, partitions)
        self.training = CountedPartitions.of(booster, partitions, counts)
        stored = [count.n_stored for count in counts if count and count.n_stored is not None]
        if 0 < len(stored) < sum(map(bool, counts)):
            raise ValueError(
                "Some partitions of X are sparse and some are not. Make them all alike."
            )
        self.n_stored = sum(stored) if stored else None
        return schema

    def merge_duplicates(self) -> None:
        """They may lie in different partitions, so they stay."""

    def summary(self) -> Summary:
        return self.training.summary()

    def split(self, fraction: float, seed: int) -> bool:
        self.fraction = fraction
        return True

    def encode_targets(self, is_resumed: bool) -> None:
        booster, validation = self.booster, self._given[1]
        if not is_resumed and would_encode(booster, self.training.n_rows):
            raise ValueError(
                "target_statistics=True cannot be distributed, and X has categorical columns that "
                "it would apply to, alone or in crosses (max_crosses). Set "
                "target_statistics=False: the trees then split categories into sets."
            )
        self.validation = validation and self.training.of_validation(
            booster, self.client, validation
        )

    def start(self, params: RoundParams, validates: bool) -> "RemoteRounds":
        booster, model, training = self.booster, self.booster._model, self.training
        shares = training.shares(self.fraction if validates else None, model.seed)
        n_rows = sum(share.n_training for share in shares)
        if params.rules.shape_for(n_rows)[1] > MAX_LEAVES:
            raise ValueError(
                f"max_depth and max_leaf_nodes allow more than {MAX_LEAVES:,} leaves a tree, "
                "which cannot be distributed. Lower one of them."
            )
        reader, width = training.reader(booster), booster.n_features_in_
        layout = BinFinder(
            self.client,
            training.partitions,
            shared(reader),
            int(booster.max_bins or 0),
            width,
            model.schema.sizes,
            self.n_stored is not None,
            width if self.n_stored is None else self.n_stored / training.n_rows,
        ).layout(shares)
        parts = [(training.partitions, shares)]
        if self.validation:
            parts.append((self.validation.partitions, self.validation.all_validation()))
        return RemoteRounds(
            self.client, reader, Setup(layout, model.objective, params, n_rows), parts
        )


def _refuse_options(booster: Booster) -> None:
    if callable(booster.loss):
        raise ValueError(
            "loss=<a function> cannot be distributed, because it expects all rows at once. Name "
            "a built-in loss."
        )
    if booster.max_bins is None or booster.max_bins > MAX_BINS:
        raise ValueError(
            f"max_bins={booster.max_bins} cannot be distributed, because its bins are placed on "
            f"all rows at once. Use at most {MAX_BINS}; up to 255 is fastest."
        )


class RemoteRounds:
    """`Rounds` that run on the root actor. After a worker is lost, new actors start over."""

    def __init__(
        self, client: Client, reader: Any, setup: Setup, parts: list[tuple[Partitions, list[Share]]]
    ) -> None:
        self.reader, self.setup, self.parts = reader, setup, parts
        self.trees, self.actors = reader._model.trees(), ActorTree(client)
        self.baseline: np.ndarray | None = None
        self._is_running = False

    def best_constant(self) -> np.ndarray:
        return self._call("best_constant")

    def begin(self, baseline: np.ndarray) -> list[float]:
        losses = self._call("begin", baseline)
        self.baseline = baseline
        return losses

    def grow(self, index: int) -> tuple[list[Any], list[float]]:
        trees, losses = self._call("grow", index)
        self.trees.extend(trees)
        return trees, losses

    def close(self) -> None:
        self.actors.close()
        self._is_running = False

    def _call(self, name: str, *args: Any) -> Any:
        for _ in range(MOST_LOST_WORKERS):
            try:
                if not self._is_running:
                    self._start()
                return self.actors.call(name, *args)
            except WorkerLostError as error:
                self.close()
                cause = str(error)
        raise RuntimeError(
            f"Workers keep dying, most likely for lack of memory. {cause} Add workers, or raise "
            "their memory limit."
        )

    def _start(self) -> None:
        reader = copy(self.reader)
        if self.baseline is not None:
            reader._model = replace(reader._model, baseline=self.baseline).with_trees(self.trees)
        common, pieces, sizes = (shared(reader), shared(self.setup.layout)), [], []
        first_row = 0
        for partitions, shares in self.parts:
            for index, share in enumerate(shares):
                pieces.append(partitions.task(index, _bin_partition, *common, share, first_row))
                sizes.append(share.n_training)
                first_row += share.n_training
        self.actors.start(
            pieces, sizes, partial(_shard, self.setup, reader.n_jobs), coordinated_rounds
        )
        if self.baseline is not None:
            self.actors.call("begin", self.baseline)
        self._is_running = True


def _bin_partition(
    batch: Dataset, reader: Any, layout: Layout, share: Share, first_row: int
) -> Piece:
    data = reader._checked(batch)
    rows, validation = split_partition(data, share)
    scores = reader._model.scores(data.X, 1) if reader._model.n_rounds else None
    return Piece(
        first_row,
        data.take(rows).replace(X=layout.bin(data.X, rows) if share.n_training else None),
        data.take(validation).replace(X=as_matrix(data.X, validation)),
        () if scores is None else (scores[rows], scores[validation]),
    )


def _shard(setup: Setup, n_jobs: int | None, pieces: list[Piece]) -> WorkerShard:
    return WorkerShard(setup, pieces, count_threads(n_jobs or get_worker().state.nthreads))


class Columns(NamedTuple):
    attributes: dict[str, Any]
    categories: dict[int, set[Category]]
    always_categorical: set[int]


def _look(batch: Dataset, booster: Booster, known: list[int] | None) -> tuple[Count, Columns]:
    """`known` lists the categorical columns, or is None to find them."""
    booster = copy(booster)
    table = booster._read(batch.X, reset=not hasattr(booster, "n_features_in_"))
    schema = booster._new_schema(table) if known is None else Schema({j: [] for j in known})
    categories = {j: set(values) for j, values in schema.extended(table).categories.items()}
    columns = Columns(_column_attributes(booster), categories, set(categories))
    return count(batch.replace(X=table), booster), columns


def _column_attributes(booster: Booster) -> dict[str, Any]:
    names = ("n_features_in_", "feature_names_in_")
    return {name: getattr(booster, name) for name in names if hasattr(booster, name)}


def _part(look: tuple[Count, Columns] | None, index: int) -> Any:
    return look and look[index]


def _union(parts: list[Columns | None]) -> Columns | None:
    found = [part for part in parts if part]
    if not found:
        return None
    categories: dict[int, set[Category]] = {}
    for part in found:
        for j, values in part.categories.items():
            categories.setdefault(j, set()).update(values)
    always = set.intersection(*(part.always_categorical for part in found))
    return Columns(found[0].attributes, categories, always)


def learn_schema(
    booster: Booster, client: Client, partitions: Partitions
) -> tuple[Schema, list[Count | None]]:
    """Record the columns and the classes, unless the booster is resumed. Count the rows too."""
    is_resumed = booster.__sklearn_is_fitted__()
    known = list(booster._model.schema.categories) if is_resumed else None
    blank = unfitted_copy(booster)
    vars(blank).update(_column_attributes(booster))
    while True:
        looks = partitions.tasks(_look, shared(blank), known)
        counts, parts = ([delayed(_part)(look, index) for look in looks] for index in range(2))
        columns, *counts = client.compute([reduced(_union, parts), *counts], sync=True)
        find_all_classes(booster, counts)
        known = sorted(columns.categories)
        if columns.always_categorical == set(known):  # or some partitions had no text there
            break
    if is_resumed:
        schema = booster._model.schema
    else:
        booster.__dict__.update(columns.attributes)
        schema = Schema({j: [] for j in known})
    return schema.including(columns.categories), counts


def _count(
    batch: Dataset,
    reader: Any,
    share: Share,
    sample: np.ndarray | None,
    settled: np.ndarray,
    n_groups: int,
) -> list[Any]:
    data = reader._checked(batch)
    rows = np.flatnonzero(split_partition(data, share)[0])[
        slice(None) if sample is None else sample
    ]
    categorical = reader._model.schema.categories
    return count_values(data.X, rows, data.take(rows).weights, categorical, settled, n_groups)


@dataclass(frozen=True)
class BinFinder:
    """Places the bins of rows on many workers. `n_per_row` counts the values that a row stores."""

    client: Client
    partitions: Partitions
    reader: Delayed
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
        total_weight = reduced(sum, [part[-1] for part in counts]) if self.is_sparse else None
        groups = [reduced(merged, [part[group] for part in counts]) for group in range(n_groups)]
        cuts = [delayed(cut)(group, self.max_bins, total_weight) for group in groups]
        features, bounds = zip(*self.client.compute(cuts, sync=True), strict=True)
        return np.concatenate(features), np.concatenate(bounds)
