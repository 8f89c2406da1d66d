"""The `Source` for rows in this process."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._base.stopping import validation_scorer
from .._core.heap import release_freed_memory
from .._core.threads import count_threads
from .._data.dataset import Dataset, Summary
from .._data.dependence import clocks_in_order
from .._data.observations import as_observations, class_units, sampling_offset
from .._data.split import Split
from .._data.targets import require_weight
from ..tree._binning import bin_table
from ..tree._schema import Schema
from ..tree._sizes import Sizes, lightest_of
from ._clocks import CLOCK_BINS, find_clocks, with_ends_joined
from ._custom_loss import CustomRounds
from ._encoding.encoder import TargetEncoder, encoding_choices
from ._first_rounds import DefaultRounds
from ._linear_start import linear_start
from ._resolved import SMALL, holds_out
from ._round import RoundParams, Rounds
from ._shard import LocalShard

MIN_CELLS_FOR_THREADS = 10_000
MIN_ROWS_TO_RELEASE = 100_000  # fewer leave too little behind to be worth a walk through the heap


def _release_after(n_rows: int) -> None:
    if n_rows >= MIN_ROWS_TO_RELEASE:
        release_freed_memory()


class LocalSource:
    def __init__(self, booster: Any, training: Dataset, validation: Dataset) -> None:
        self.booster, self.data, self.validation = booster, training, validation
        self.has_validation = validation.X is not None
        self.held_out: np.ndarray | None = None
        self.has_time, self._raw_X = training.time is not None, training.X
        self.origins: np.ndarray | None = None  # the given row of each, if they differ
        self.clocks: list[int] = []
        self.class_units: np.ndarray | None = None

    def read(self, known: Schema | None) -> Schema:
        booster = self.booster
        table = booster._read(self.data.X, reset=not known)
        schema = (known or booster._new_schema(table)).extended(table, booster.n_jobs)
        _release_after(table.shape[0])
        X = schema.encode(table, booster.n_jobs)
        del table  # which has an object for each distinct text
        _release_after(X.shape[0])
        self.unweighted = booster._check_data(self.data.replace(X=X))
        self.data = booster._weigh_classes(self.unweighted, self.unweighted)
        require_weight(self.data.weights)
        self.lightest = lightest_of(self.unweighted.weights)
        booster._fit_init(self._raw_X, self.data, is_resumed=bool(known))
        self.data = booster._with_init(self._raw_X, self.data)
        return schema

    def find_observations(self) -> None:
        booster, data = self.booster, self.data
        encodes = booster.target_statistics and booster._model.schema.categories
        may_split = not self.has_validation and holds_out(booster, data.summary().total_weight)
        if (encodes or may_split) and data.groups is None and data.time is None:
            self.data, self.origins = as_observations(data, self._count_threads(data))
            seen = data if self.origins is not None else self.data  # in the order that they came
            names, times = getattr(booster, "feature_names_in_", None), booster._model.schema.times
            self.clocks = clocks_in_order(seen, times, booster._classifies(), names)
        elif data.time is not None and booster._finds_rounds:
            self.clocks = find_clocks(data.X, data.time, booster._model.schema.categories)
        data, n_classes = self.data, booster._model.objective.n_classes
        is_default = booster._finds_rounds and data.count() >= SMALL and not callable(booster.loss)
        if is_default and n_classes and data.weights is not None:
            kept = data.take(data.has_weight())
            if np.ptp(units := class_units(kept.y, kept.weights, n_classes)):
                self.class_units = units
                self.data = data.replace(weights=data.weights / units[data.y.astype(np.intp)])

    def summary(self) -> Summary:
        return self.data.summary()

    def split(self, fraction: float, seed: int) -> bool:
        self.held_out = self.booster._validation_rows(self.data, fraction, seed)
        return self.held_out is not None

    def encode_targets(self, is_resumed: bool) -> None:
        booster, model, data = self.booster, self.booster._model, self.data
        sizes = model.schema.sizes
        if model.encoding.tables if is_resumed else sizes and booster.target_statistics:
            threads = self._count_threads(data)
            unit = Sizes.of(data, None).penalty_unit
            counted = data if unit == 1 else data.replace(weights=data.weights / unit)
            encoder = TargetEncoder(
                counted, self.held_out, model.objective, sizes, model.seed, threads
            )
            if is_resumed:
                model.encoding, X = encoder.relearn(model.encoding)
            else:
                choices = encoding_choices(booster, data.count(), self.clocks, self.has_time)
                model.encoding, X = encoder.learn(*choices)
            data = data.replace(X=X)
        data = data.replace(X=model.encoding.hide(data.X))  # which frees their codes
        validation = booster._check_validation_data(self.validation, self.unweighted)
        validation = validation and booster._with_init(self.validation.X, validation)
        self.sides = Split(data, self.held_out, validation)
        del self.data, self.unweighted  # the split has its own copy of their vectors

    def start(self, params: RoundParams, validates: bool) -> Rounds:
        booster, model, sides = self.booster, self.booster._model, self.sides
        if not validates:
            sides.rejoin()
        _release_after(len(sides.training.y))
        data, rows, n_threads = sides.training, sides.rows(), self._count_threads(sides.training)
        visible, sizes = data.X, model.encoding.visible_sizes(model.schema.sizes)
        fewer_bins = dict.fromkeys(self.clocks, CLOCK_BINS) if self.has_time else None
        if booster._finds_rounds and not self.has_time:
            visible = with_ends_joined(visible, [j for j in self.clocks if j not in sizes])
        bins = bin_table(
            visible, rows, data.weights, sizes, booster.max_bins, n_threads, fewer_bins
        )
        validation, scores = sides.validation(), []
        chosen = slice(None) if rows is None else rows
        if model.n_rounds:
            scores = [model.scores(data.X, n_threads)[chosen]]
            scores += [model.scores(validation.X, n_threads)] if validation else []
        if self.class_units is not None:
            offset = np.zeros((len(data.y), 1)) if data.offset is None else data.offset
            data = data.replace(offset=offset + sampling_offset(self.class_units))
            if validation and sides.held_out is not None:  # it keeps the weights that it came with
                units = self.class_units[validation.y.astype(np.intp)]
                validation = validation.replace(weights=validation.weights * units)
        bound = booster._bind_loss(data, params.hessian_factor, n_threads)
        parts = validation and validation.replace(X=[validation.X])
        shard = LocalShard(params, bins, bound, parts, scores)
        if not callable(booster.loss):
            is_new = booster._finds_rounds and not model.n_rounds
            known = model.objective, model.encoding.tables, model.schema.sizes
            terms = linear_start(*known, data, chosen, n_threads) if is_new else []
            return DefaultRounds(shard, model.objective, terms, self.clocks if is_new else (), rows)
        stages = [(stage[chosen] for stage in model.staged_scores(data.X, n_threads))]
        held_out = [model.staged_scores(validation.X, n_threads)] if validation else []
        return CustomRounds(shard, model, [*stages, *held_out])

    def scorer(self, rounds: Any) -> Callable[[], float] | None:
        X, rows, bound = self.validation.X, self.held_out, rounds.shards.validation
        if rows is not None:
            X, rows = self._raw_X, rows if self.origins is None else self.origins[rows]
        score = bound and validation_scorer(self.booster, X, rows, bound.y, bound.weights)
        return partial(score, rounds.shards.validation_scores) if score else None

    def _count_threads(self, data: Dataset) -> int:
        is_large = math.prod(data.X.shape) >= MIN_CELLS_FOR_THREADS
        return count_threads(self.booster.n_jobs) if is_large else 1
