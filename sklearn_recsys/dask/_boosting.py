"""The boosters' `Source` on a cluster. Its steps are those of `boosting/_local.py`."""

from dataclasses import replace
from typing import Any

import numpy as np
from distributed import Client

from .._core.warn import warn
from .._data.dataset import Summary
from .._data.dependence import clocks_in_order
from .._data.observations import class_units
from .._loss.objective import Objective
from ..boosting._booster import Booster
from ..boosting._clocks import find_clocks
from ..boosting._encoding.encoder import encoding_choices, would_encode
from ..boosting._encoding.sharded import GIVEN
from ..boosting._encoding.tables import EncodingTable
from ..boosting._linear_start import Term, linear_start
from ..boosting._resolved import SMALL
from ..boosting._round import RoundParams
from ..boosting._sharded import Ranking, Setup
from ..tree._layout import Layout
from ..tree._schema import Schema
from ._bins import NO_CUTS, BinFinder, cut_clocks
from ._blocks import Block, Blocks
from ._counts import CountedPartitions
from ._encoding import Encoder
from ._partitions import Partitions
from ._rounds import RemoteRounds, training_side
from ._schema import learn_schema
from ._tasks import compute, lazy, persist, shared

MAX_BINS = 4096
MAX_LEAVES = 2**20


class BoosterSource:
    def __init__(
        self, booster: Booster, client: Client, training: Partitions, validation: Partitions | None
    ) -> None:
        _refuse_options(booster)
        self.booster, self.client, self._given = booster, client, (training, validation)
        self.has_validation = validation is not None
        self.has_time, self.has_groups = training.has("time"), training.has("groups")
        self.fraction: float | None = None
        self.class_units: np.ndarray | None = None
        self.ranking: Ranking | None = None
        self.clocks: list[int] = []

    def read(self, known: Schema | None) -> Schema:
        booster, (partitions, validation) = self.booster, self._given
        if known and (booster._model.encoding.tables or booster._model.encoding.hidden):
            raise ValueError(
                "warm_start cannot be distributed for a model that has target statistics. Fit "
                "anew, or go on with a local fit."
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
        self.validation: CountedPartitions | None = None
        if validation:
            self.validation = self.training.of_validation(booster, self.client, validation)
        return schema

    def find_observations(self) -> None:
        """Copies may lie in different partitions, so only `groups` can keep them together."""
        training, n_classes = self.training, self.booster._model.objective.n_classes
        if n_classes and self.booster._finds_rounds and training.n_rows >= SMALL:
            units = class_units(np.arange(n_classes), training.usual_weights, n_classes)
            if np.ptp(units):
                self.class_units = units
                self.training = replace(training, totals=training.totals / units)

    def summary(self) -> Summary:
        return self.training.summary()

    def split(self, fraction: float, seed: int) -> bool:
        self.fraction = fraction
        return True

    def encode_targets(self, is_resumed: bool) -> None:
        booster, model, training = self.booster, self.booster._model, self.training
        client, reader = self.client, shared(training.reader(booster))
        encodes = not is_resumed and would_encode(booster, training.n_rows, self.has_time)
        shares = training.shares(client, booster, self.fraction, model.seed)
        blocks = Blocks.read(client, training.partitions, shares, reader, self.class_units)
        self.blocks, self.given = self._prepared(blocks, encodes), None
        if given := self.validation:
            blocks = Blocks.read(
                client, given.partitions, given.all_validation(), reader, None, GIVEN
            )
            self.given = self._prepared(blocks, encodes)
        if self.has_time:
            may_have_clocks = booster._finds_rounds
        else:
            may_have_clocks = (encodes or bool(self.fraction)) and not self.has_groups
        if encodes or (may_have_clocks and self.n_stored is None):
            (self.sample,) = persist(client, self.blocks.sample(booster.n_features_in_, model.seed))
            if may_have_clocks:
                self._find_clocks()
        if encodes:
            choices = encoding_choices(booster, training.n_rows, self.clocks, self.has_time)
            model.encoding, parts = Encoder(
                model.objective, model.schema.sizes, model.seed, choices
            ).encode(self.blocks, self.given, self.sample, self.has_groups, self.has_time)
            n_blocks = len(self.blocks.parts)
            self.blocks = self.blocks.with_parts(parts[:n_blocks])
            self.given = self.given and self.given.with_parts(parts[n_blocks:])

    def _prepared(self, blocks: Blocks, encodes: bool) -> Blocks:
        """Encoding passes over the rows many times, so it keeps them."""
        return blocks.joined().kept() if encodes else blocks

    def _find_clocks(self) -> None:
        booster, schema = self.booster, self.booster._model.schema
        names = getattr(booster, "feature_names_in_", None)
        known = set(schema.categories), schema.times, booster._classifies(), names
        ((self.clocks, warnings),) = compute(self.client, lazy(_clocks_in, self.sample, *known))
        for message in warnings:
            warn(message)

    def start(self, params: RoundParams, validates: bool) -> RemoteRounds:
        booster, model, blocks = self.booster, self.booster._model, self.blocks
        n_training = blocks.n_training if validates else blocks.n_rows
        n_rows = int(n_training.sum())
        if params.rules.shape_for(n_rows)[1] > MAX_LEAVES:
            raise ValueError(
                f"max_depth and max_leaf_nodes allow more than {MAX_LEAVES:,} leaves a tree, "
                "which cannot be distributed. Lower one of them."
            )
        is_new = booster._finds_rounds and not model.n_rounds
        setup = Setup(
            self._layout(validates),
            model.objective,
            params,
            n_rows,
            validates,
            self.class_units,
            self._linear_start(validates) if is_new and model.encoding.tables else [],
            self.clocks if is_new else [],
            self.ranking,
        )
        if self.given:
            blocks, n_training = blocks + self.given, np.append(n_training, self.given.n_training)
        return RemoteRounds(blocks, n_training, setup, model, booster.n_jobs)

    def _layout(self, validates: bool) -> Layout:
        booster, model, settled = self.booster, self.booster._model, NO_CUTS
        max_bins, width = int(booster.max_bins or 0), self._width()
        sizes = model.encoding.visible_sizes(model.schema.sizes)
        if booster._finds_rounds and (clocks := [j for j in self.clocks if j not in sizes]):
            task = lazy(cut_clocks, self.sample, validates, clocks, max_bins)
            (settled,) = compute(self.client, task)
        is_sparse = self.n_stored is not None
        n_per_row = width if self.n_stored is None else self.n_stored / self.training.n_rows
        finder = BinFinder(self.blocks, validates, max_bins, width, sizes, is_sparse, n_per_row)
        return finder.layout(settled)

    def _width(self) -> int:
        return self.booster.n_features_in_ + len(self.booster._model.encoding.sources)

    def _linear_start(self, validates: bool) -> list[Term]:
        model = self.booster._model
        tables = [  # only their shapes matter
            table._replace(values=table.values[:0], quantized=table.quantized[:0])
            for table in model.encoding.tables
        ]
        sample = self.blocks.sample(self._width(), model.seed)
        known = model.objective, tables, model.schema.sizes
        return compute(self.client, lazy(_terms_in, sample, validates, self.class_units, *known))[0]

    def scorer(self, rounds: Any) -> None:
        """`fit` has refused any but the loss."""


def _clocks_in(
    sample: Block, categorical: set[int], times: tuple[int, ...], classifies: bool, names: Any
) -> tuple[list[int], list[str]]:
    """Also return any warnings, for the client to give."""
    data, warnings = sample.data, list[str]()
    if data.time is not None:
        return find_clocks(data.X, data.time, categorical), warnings
    return clocks_in_order(data, times, classifies, names, warnings.append), warnings


def _terms_in(
    sample: Block,
    validates: bool,
    class_units: np.ndarray | None,
    objective: Objective,
    tables: list[EncodingTable],
    n_categories: dict[int, int],
) -> list[Term]:
    """They come without the sample's values."""
    data = training_side(sample, rows := sample.trains(validates), class_units)
    terms = linear_start(objective, tables, n_categories, data, rows)
    return [term if term.values is None else term._replace(values=np.empty(0)) for term in terms]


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
