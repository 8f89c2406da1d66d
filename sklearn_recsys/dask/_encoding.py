"""The tasks that encode the targets of blocks. `boosting/_encoding/sharded.py` has the sums."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._data.split import fold_numbers, period_numbers
from .._loss.objective import Objective
from ..boosting._encoding.encoder import may_be_unseen
from ..boosting._encoding.out_of_fold import N_FOLDS, Variety
from ..boosting._encoding.sharded import (
    HELD_OUT,
    FoldSums,
    FoldTable,
    Outcomes,
    SampleEncoder,
    Tally,
)
from ..boosting._encoding.tables import ColumnSet, TargetEncoding
from ._blocks import Block, Blocks
from ._split import Units, joined_units
from ._tasks import FAN_IN, Lazy, compute, lazy, persist, reduced, shared


class Plan(NamedTuple):
    """What a sample has decided. `period_starts` is empty unless the folds are periods of time."""

    column_sets: list[ColumnSet]
    hidden: list[int]
    outcomes: Outcomes
    period_starts: np.ndarray


@dataclass(frozen=True)
class Encoder:
    """`choices` are the arguments of `TargetEncoder.learn`."""

    objective: Objective
    n_categories: Mapping[int, int]
    seed: int
    choices: tuple[int, set[int], set[int]]

    def encode(
        self, blocks: Blocks, given: Blocks | None, sample: Lazy, has_groups: bool, has_time: bool
    ) -> tuple[TargetEncoding, list[Lazy]]:
        """Return the encoding, and all blocks with their derived columns."""
        client, latest = blocks.client, None
        if has_groups and has_time:
            units = [lazy(_latest_times, part) for part in blocks.parts]
            (latest,) = persist(client, reduced(joined_units, units))
        (plan,) = compute(client, lazy(self._plan, sample, latest, int(blocks.n_rows.sum())))
        known, parts = shared(plan), list(enumerate(blocks.parts))
        targets = persist(client, *(lazy(self._targets, b, known, latest, i) for i, b in parts))
        tables = self._tables(blocks, targets, plan, has_groups)
        tasks = [lazy(_derive, b, targets[i], tables, self.seed, i) for i, b in parts]
        tasks += [lazy(_derive, b, None, tables, self.seed) for b in (given.parts if given else ())]
        pairs = zip(
            (blocks + given if given else blocks).parts, persist(client, *tasks), strict=True
        )
        learned = [compute(client, lazy(getattr, table, "table"))[0] for table, _ in tables]
        return TargetEncoding(learned, plan.hidden), [
            lazy(_extended, *p, plan.hidden) for p in pairs
        ]

    def _tables(
        self, blocks: Blocks, targets: list[Lazy], plan: Plan, has_groups: bool
    ) -> list[tuple[Lazy, dict[ColumnSet, Variety]]]:
        """Each `FoldTable`, and its `varieties`. They are made in turn, as sums may be large."""
        client, tables = blocks.client, []
        (fold_sizes,) = compute(client, reduced(sum, [lazy(_fold_sizes, own) for own in targets]))
        about_folds = fold_sizes, bool(len(plan.period_starts)), has_groups

        @cache
        def count(columns: ColumnSet) -> tuple[Lazy, Variety]:
            tallies = [lazy(_tally, part, columns) for part in blocks.parts]
            tally = reduced(Tally.merged, tallies, fan_in=4)
            candidates, variety = persist(
                client, lazy(Tally.candidates, tally), lazy(Tally.variety, tally, fold_sizes.sum())
            )
            return candidates, compute(client, variety)[0]

        for columns in plan.column_sets:
            sources = may_be_unseen(columns, self.n_categories)
            candidates, varieties = count(columns)[0], {own: count(own)[1] for own in sources}
            total = _summed(blocks.parts, targets, columns, candidates)
            (table,) = persist(client, lazy(FoldTable.of, columns, candidates, total, *about_folds))
            tables.append((table, varieties))
        return tables

    def _plan(self, sample: Block, latest: Units | None, n_rows: int) -> Plan:
        data, is_training = sample.data, sample.trains(True)
        numbered = {
            name: np.unique(keys, return_inverse=True)[1]
            for name in ("groups", "queries")
            if (keys := getattr(data, name)) is not None
        }
        data = data.replace(time=_times(sample, latest), **numbered)
        held_out = np.flatnonzero(~is_training)
        encoder = SampleEncoder(
            data, held_out, self.objective, self.n_categories, self.seed, 1, n_rows
        )
        encoding, starts = encoder.learn(*self.choices)[0], np.empty(0)
        if encoder.in_time:
            times = np.sort(data.time[is_training])
            starts = times[np.unique(period_numbers(N_FOLDS, times), return_index=True)[1]]
        column_sets = [table.columns for table in encoding.tables]
        return Plan(column_sets, encoding.hidden, encoder.outcomes, starts)

    def _targets(
        self, block: Block, plan: Plan, latest: Units | None, index: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows' folds, and their weighted outcomes."""
        weighted, groups = plan.outcomes.weighted(block.data), block.data.groups
        if len(plan.period_starts):
            folds = np.searchsorted(plan.period_starts[1:], _times(block, latest), "right")
        elif groups is not None:  # by a seeded hash of the key
            odd = np.random.default_rng(self.seed).integers(2**62, dtype=np.uint64) | np.uint64(1)
            folds = (groups * odd >> np.uint64(32)) % np.uint64(N_FOLDS)
        else:
            rng = np.random.default_rng([self.seed, 2**32, index])
            folds = fold_numbers(N_FOLDS, rng, weighted[1] > 0, None)
        return np.where(block.trains(True), folds, HELD_OUT).astype(np.uint8), weighted


def _latest_times(block: Block) -> Units:
    ones = np.ones(len(block.folds), np.int8)
    return joined_units([Units(block.data.groups, block.data.time, ones, ones)])


def _times(block: Block, latest: Units | None) -> Any:
    """Each row's time or, with groups, that of its group's last row."""
    if latest is None:
        return block.data.time
    return latest.times[np.searchsorted(latest.keys, block.data.groups)]


def _fold_sizes(targets: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return np.bincount(targets[0], minlength=N_FOLDS + 1)


def _tally(block: Block, columns: ColumnSet) -> Tally:
    return Tally.of(block.data.X, columns)


def _sum_folds(block: Block, targets: tuple[np.ndarray, np.ndarray], *which: Any) -> FoldSums:
    return FoldSums.of(block.data.X, *targets, *which)


def _summed(parts: list[Lazy], targets: list[Lazy], columns: ColumnSet, candidates: Lazy) -> Lazy:
    """A total is far larger than one block's sums, so totals are added in pairs."""
    sums = [lazy(_sum_folds, *own, columns, candidates) for own in zip(parts, targets, strict=True)]
    starts = range(0, len(sums), 2 * FAN_IN)
    totals = [lazy(FoldSums.added, sums[i : i + 2 * FAN_IN], candidates) for i in starts]
    return totals[0] if len(totals) == 1 else reduced(FoldSums.added, totals, candidates, fan_in=2)


def _derive(
    block: Block, targets: Any, tables: list[tuple[FoldTable, Any]], *seed: int
) -> list[np.ndarray]:
    X, folds = block.data.X, block.folds if targets is None else targets[0]
    return [c for table, masks in tables for c in table.columns_for(X, folds, masks, *seed)]


def _extended(block: Block, derived: list[np.ndarray], hidden: list[int]) -> Block:
    X = TargetEncoding((), hidden).hide(block.data.X.with_columns(derived))
    return block._replace(data=block.data.replace(X=X))
