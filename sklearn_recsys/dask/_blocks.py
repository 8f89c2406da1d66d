"""A booster's rows on the cluster, once they are checked and their categories are codes."""

import math
from dataclasses import dataclass, replace
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from distributed import Client

from .._data.dataset import Dataset, joined
from .._data.encoded import ColumnTable, take_rows
from .._data.metadata import check_position
from ..boosting._encoding.sharded import GIVEN, HELD_OUT
from ..boosting._queries import number_queries
from ._partitions import Partitions
from ._split import Share, keys_of, split_partition
from ._tasks import Lazy, compute, lazy, persist, reduced

# Small partitions are joined, as each block costs some tasks for each encoded column. The model
# depends on the blocks, so their size may not depend on the cluster.
N_BLOCKS, FEWEST_ROWS, MOST_ROWS = 256, 2**13, 2**20
MOST_EXCHANGED = 16  # blocks that swap rows at one stage of a shuffle
SAMPLE_CELLS, SMALLEST_SAMPLE, LARGEST_SAMPLE = 2**23, 2**17, 2**20


class Block(NamedTuple):
    """Rows of positive weight. Groups and queries are keys that hold in every block.

    `folds` is 0 for a training row, and `HELD_OUT` or `GIVEN` for a validation row.
    """

    data: Dataset
    folds: np.ndarray

    def take(self, rows: np.ndarray) -> "Block":
        X = take_rows(self.data.X, rows)
        return Block(self.data.take(rows).replace(X=X), self.folds[rows])

    def trains(self, validates: bool) -> np.ndarray:
        """A mask. Unless the fit `validates`, the rows that were held out train too."""
        return self.folds < (HELD_OUT if validates else GIVEN)


def _read(
    batch: Dataset, reader: Any, share: Share, class_units: np.ndarray | None, fold: int
) -> Block:
    """Validation rows get `fold`."""
    data, is_training, validation = split_partition(batch, reader, share, reads_X=False)
    data = data.replace(X=reader._model.schema.encode(reader._read(batch.X, reset=False)))
    if class_units is not None:
        data = data.replace(weights=data.weights / class_units[data.y.astype(np.intp)])
    if batch.groups is not None:
        data = data.replace(groups=keys_of(batch.groups, data.groups))
    if batch.queries is not None:
        data = data.replace(queries=keys_of(batch.queries, number_queries(batch.queries)))
    if batch.position is not None:
        data = data.replace(position=check_position(batch.position, len(data.y)))
    block = Block(data, np.where(is_training, 0, fold).astype(np.uint8))
    is_training[validation] = True
    return block if is_training.all() else block.take(np.flatnonzero(is_training))


def _joined(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    data, folds = joined([b.data for b in blocks]), np.concatenate([b.folds for b in blocks])
    if isinstance(first := data.X[0], ColumnTable):
        columns = list(map(np.concatenate, zip(*(X.columns for X in data.X), strict=True)))
        X: Any = ColumnTable(columns, first.names, (len(folds), len(columns)))
    else:
        X = sp.vstack(data.X, "csr") if sp.issparse(first) else np.concatenate(data.X)
    return Block(data.replace(X=X), folds)


def _divided(block: Block, stride: int, n_parts: int) -> list[Block]:
    digits = block.data.queries // np.uint64(stride) % np.uint64(n_parts)
    return [block.take(np.flatnonzero(digits == digit)) for digit in range(n_parts)]


def _sizes(block: Block) -> tuple[int, int]:
    return int(block.trains(True).sum()), len(block.folds)


def _sampled(block: Block, share: float, seed: int, index: int) -> Block:
    if block.data.queries is None:
        chances = np.random.default_rng([seed, 2**34, index]).random(len(block.folds))
    else:  # whole queries, and at least one that trains
        chances = block.data.queries / 2.0**64
        if index == 0:
            chances[chances == chances.min(where=block.trains(True), initial=1)] = 0
    return block.take(np.flatnonzero(chances <= share))


@dataclass(frozen=True)
class Blocks:
    """None is empty. `n_training` leaves out the validation rows."""

    client: Client
    parts: list[Lazy]
    n_training: np.ndarray
    n_rows: np.ndarray

    @classmethod
    def read(
        cls,
        client: Client,
        partitions: Partitions,
        shares: list[Share],
        reader: Lazy,
        class_units: np.ndarray | None = None,
        fold: int = HELD_OUT,
    ) -> "Blocks":
        """A block for each partition, which is read again whenever it is needed."""
        parts = [
            partitions.task(index, _read, reader, share, class_units, fold)
            for index, share in enumerate(shares)
        ]
        return cls(client, parts, *np.array([(s.n_training, s.n_rows) for s in shares]).T)

    def __add__(self, other: "Blocks") -> "Blocks":
        sizes = np.append(self.n_training, other.n_training), np.append(self.n_rows, other.n_rows)
        return Blocks(self.client, self.parts + other.parts, *sizes)

    def with_parts(self, parts: list[Lazy]) -> "Blocks":
        return replace(self, parts=parts)

    def kept(self) -> "Blocks":
        return self.with_parts(persist(self.client, *self.parts))

    def joined(self) -> "Blocks":
        size = min(max(self.n_rows.sum() // N_BLOCKS, FEWEST_ROWS), MOST_ROWS)
        starts = np.unique((np.cumsum(self.n_rows) - self.n_rows) // size, return_index=True)[1]
        stops = [*starts[1:], len(self.parts)]
        parts = [lazy(_joined, self.parts[i:j]) for i, j in zip(starts, stops, strict=True)]
        sizes = (np.add.reduceat(sizes, starts) for sizes in (self.n_training, self.n_rows))
        return Blocks(self.client, parts, *sizes)

    def by_query(self) -> "Blocks":
        """Move each query into one block, and keep those. A stage sorts by a digit of its key."""
        n_stages = max(math.ceil(math.log(len(self.parts), MOST_EXCHANGED)), 1)
        base, parts = math.ceil(len(self.parts) ** (1 / n_stages)), dict(enumerate(self.parts))
        for stride in (base**stage for stage in range(n_stages)):
            arrivals: dict[int, list[Lazy]] = {}
            for index, part in sorted(parts.items()):
                divided = lazy(_divided, part, stride, base)
                for digit in range(base):
                    target = index + (digit - index // stride % base) * stride
                    arrivals.setdefault(target, []).append(lazy(getitem, divided, digit))
            parts = {index: lazy(_joined, own) for index, own in arrivals.items()}
        kept = persist(self.client, *parts.values())
        sizes = np.array(compute(self.client, *(lazy(_sizes, part) for part in kept)))
        filled = np.flatnonzero(sizes[:, 1])
        return Blocks(self.client, [kept[index] for index in filled], *sizes[filled].T)

    def sample(self, n_columns: int, seed: int) -> Lazy:
        """A block of bounded size, with rows in their order. Small data is its own sample."""
        size = min(max(SAMPLE_CELLS // n_columns, SMALLEST_SAMPLE), LARGEST_SAMPLE)
        share = size / self.n_rows.sum()
        parts = [lazy(_sampled, part, share, seed, i) for i, part in enumerate(self.parts)]
        return reduced(_joined, parts)
