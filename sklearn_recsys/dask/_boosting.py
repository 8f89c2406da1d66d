"""The boosters' `Source` on a cluster, and rounds that outlive a lost worker."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from distributed import Client, get_worker

from .._core.threads import count_threads
from .._data.dataset import Dataset, Summary
from .._data.encoded import as_matrix
from ..boosting._booster import Booster
from ..boosting._encoding.encoder import would_encode
from ..boosting._sharded import Piece, RoundParams, Setup, WorkerShard, coordinated_rounds
from ..tree._layout import Layout
from ..tree._schema import Schema
from ._actors import ActorTree, WorkerLostError
from ._bins import BinFinder
from ._partitions import Partitions
from ._schema import learn_schema
from ._source import (
    CountedPartitions,
)
from ._split import Share, split_partition
from ._tasks import shared

MAX_BINS = 4096
MAX_LEAVES = 2**20
MOST_LOST_WORKERS = 3  # without a finished round in between


class BoosterSource:
    def __init__(
        self, booster: Booster, client: Client, training: Partitions, validation: Partitions | None
    ) -> None:
        _refuse_options(booster)
        self.booster, self.client, self._given = booster, client, (training, validation)
        self.has_validation = validation is not None
        self.has_time = training.has("time")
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
        self.lightest = min((c.lightest for c in counts if c and c.lightest), default=None)
        stored = [count.n_stored for count in counts if count and count.n_stored is not None]
        if 0 < len(stored) < sum(map(bool, counts)):
            raise ValueError(
                "Some partitions of X are sparse and some are not. Make them all alike."
            )
        self.n_stored = sum(stored) if stored else None
        return schema

    def find_observations(self) -> None:
        """Copies may lie in different partitions, so only `groups` can keep them together."""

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
        shares = training.shares(
            self.client, booster, self.fraction if validates else None, model.seed
        )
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

    def scorer(self, rounds: Any) -> None:
        """`fit` has refused any but the loss."""


def _refuse_options(booster: Booster) -> None:
    if hasattr(booster.init, "fit") or (booster.warm_start and hasattr(booster, "init_")):
        raise ValueError(
            "init=<an estimator> cannot be distributed, because it expects all rows at once. "
            "Leave it at None."
        )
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
    data, rows, validation = split_partition(batch, reader, share)
    scores = reader._model.scores(data.X, 1) if reader._model.n_rounds else None
    return Piece(
        first_row,
        data.take(rows).replace(X=layout.bin(data.X, rows) if share.n_training else None),
        data.take(validation).replace(X=as_matrix(data.X, validation)),
        () if scores is None else (scores[rows], scores[validation]),
    )


def _shard(setup: Setup, n_jobs: int | None, pieces: list[Piece]) -> WorkerShard:
    """`n_jobs` counts back from the worker's threads, not from its machine's cores."""
    if n_jobs is None or n_jobs < 0:
        n_jobs = max(get_worker().state.nthreads + 1 + (n_jobs or -1), 1)
    return WorkerShard(setup, pieces, count_threads(n_jobs))
