"""The `Source` for rows in this process."""

import math
from typing import Any

import numpy as np

from .._core.threads import count_threads
from .._data.dataset import Dataset, Summary
from .._data.split import Split
from .._data.targets import require_weight
from ..tree._binning import bin_table
from ..tree._schema import Schema
from ._encoding.encoder import TargetEncoder
from ._repeats import Repeats
from ._resolved import holds_out, most_crosses
from ._round import RoundParams, Rounds
from ._shard import LocalShard

MIN_CELLS_FOR_THREADS = 10_000


class LocalSource:
    def __init__(self, booster: Any, training: Dataset, validation: Dataset) -> None:
        self.booster, self.data, self.validation = booster, training, validation
        self.has_validation = validation.X is not None
        self.held_out: np.ndarray | None = None
        self.n_events: float | None = None  # if the rows are an aggregated log

    def read(self, known: Schema | None) -> Schema:
        booster = self.booster
        table = booster._read(self.data.X, reset=not known)
        schema = (known or booster._new_schema(table)).extended(table)
        self.unweighted = booster._check_data(self.data.replace(X=schema.encode(table)))
        self.data = booster._weigh_classes(self.unweighted, self.unweighted)
        require_weight(self.data.weights)
        self.unweighted.warn_if_light()
        return schema

    def merge_duplicates(self) -> None:
        booster, data, given = self.booster, self.data, self.unweighted
        encodes = booster.target_statistics and booster._model.schema.categories
        # Equal rows in two queries are two comparisons.
        if data.queries is not None or not (encodes or booster._finds_rounds):
            return
        repeats = Repeats(data.X)
        if given.weights is not None and booster._classifies() and repeats.are_aggregated(given):
            self.n_events = float(given.weights.sum())
        elif encodes or (not self.has_validation and holds_out(booster, data.count())):
            self.data = repeats.as_weights(data, needs_proof=not encodes)

    def summary(self) -> Summary:
        return self.data.summary()

    def split(self, fraction: float, seed: int) -> bool:
        if not (self.n_events and self.booster.early_stopping == "auto"):
            self.held_out = self.booster._validation_rows(self.data, fraction, seed)
        return self.held_out is not None

    def encode_targets(self, is_resumed: bool) -> None:
        booster, model, data = self.booster, self.booster._model, self.data
        sizes = model.schema.sizes
        if model.encoding.tables if is_resumed else sizes and booster.target_statistics:
            threads = self._count_threads(data)
            encoder = TargetEncoder(
                data, self.held_out, model.objective, sizes, model.seed, threads
            )
            if is_resumed:
                model.encoding, X = encoder.relearn(model.encoding)
            else:
                most = most_crosses(booster.max_crosses, data.count(), model.objective.n_outputs)
                constrained = set(booster._directions(model))
                model.encoding, X = encoder.learn(most, constrained, self.n_events)
            data = data.replace(X=X)
        validation = booster._check_validation_data(self.validation, self.unweighted)
        self.sides = Split(data, self.held_out, validation)
        del self.data, self.unweighted  # the split has its own copy of their vectors

    def start(self, params: RoundParams, validates: bool) -> Rounds:
        booster, model, sides = self.booster, self.booster._model, self.sides
        if not validates:
            sides.rejoin()
        data, rows, n_threads = sides.training, sides.rows(), self._count_threads(sides.training)
        visible, sizes = model.encoding.hide(data.X, model.schema.sizes)
        bins = bin_table(visible, rows, data.weights, sizes, booster.max_bins, n_threads)
        validation, scores = sides.validation(), []
        if model.n_rounds:
            scores = [model.scores(data.X, n_threads)[slice(None) if rows is None else rows]]
            scores += [model.scores(validation.X, n_threads)] if validation else []
        bound = booster._bind_loss(data, params.hessian_factor, n_threads)
        parts = validation and validation.replace(X=[validation.X])
        return Rounds(LocalShard(params, bins, bound, parts, scores), model.objective, params)

    def _count_threads(self, data: Dataset) -> int:
        is_large = math.prod(data.X.shape) >= MIN_CELLS_FOR_THREADS
        return count_threads(self.booster.n_jobs) if is_large else 1
