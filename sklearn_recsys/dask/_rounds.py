"""Rounds of boosting on actors, which outlive a lost worker."""

from functools import partial
from typing import Any

import numpy as np
from distributed import get_worker

from .._core.threads import count_threads
from .._data.dataset import Dataset
from .._data.encoded import as_matrix
from .._data.observations import sampling_offset
from ..boosting._encoding.sharded import HELD_OUT
from ..boosting._model import add_trees
from ..boosting._sharded import CoordinatedRounds, Piece, Setup, WorkerShard
from ..tree._forest import Tree
from ._actors import ActorTree, WorkerLostError
from ._blocks import Block, Blocks
from ._tasks import lazy, shared

MOST_LOST_WORKERS = 3  # without a finished round in between


class RemoteRounds:
    """`Rounds` that run on the root actor. After a worker is lost, new actors start over.

    `n_training` counts each block's training rows. The setup's position bias is kept up to date.
    """

    def __init__(
        self, blocks: Blocks, n_training: np.ndarray, setup: Setup, model: Any, n_jobs: int | None
    ) -> None:
        self.blocks, self.n_training, self.setup, self.n_jobs = blocks, n_training, setup, n_jobs
        self.trees, self.baseline = model.trees(), model.baseline
        self.actors = ActorTree(blocks.client)
        self._has_begun = self._is_running = False

    def best_constant(self) -> np.ndarray:
        return self._call("best_constant")

    def begin(self, baseline: np.ndarray) -> list[float]:
        losses = self._call("begin", baseline)
        self.baseline, self._has_begun = baseline, True
        return losses

    def grow(self, index: int) -> tuple[list[Tree], list[float]]:
        trees, losses, bias = self._call("grow_with_bias", index)
        self.trees.extend(trees)
        if bias is not None and self.setup.ranking:
            np.copyto(self.setup.ranking.bias, bias)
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
        common, sizes = (shared(self.setup), shared((self.baseline, self.trees))), self.n_training
        first_rows = (np.cumsum(sizes) - sizes).tolist()
        pieces = [
            lazy(_bin_block, part, *common, first_row)
            for part, first_row in zip(self.blocks.parts, first_rows, strict=True)
        ]
        make_shard = partial(_shard, self.setup, self.n_jobs)
        self.actors.start(pieces, sizes.tolist(), make_shard, CoordinatedRounds)
        if self._has_begun:
            self.actors.call("begin", self.baseline)
        self._is_running = True


def training_side(block: Block, rows: np.ndarray, class_units: np.ndarray | None) -> Dataset:
    """The vectors that trees learn from, beside the whole X."""
    data = block.data.replace(groups=None, time=None).take(rows)
    if class_units is None:
        return data
    offset = np.zeros((len(data.y), 1)) if data.offset is None else data.offset
    return data.replace(offset=offset + sampling_offset(class_units))


def _bin_block(
    block: Block, setup: Setup, model: tuple[np.ndarray, list[Tree]], first_row: int
) -> Piece:
    (baseline, trees), X, rows = model, block.data.X, block.trains(setup.validates)
    validation = block.data.replace(X=as_matrix(X, ~rows), groups=None, time=None).take(~rows)
    if setup.class_units is not None and (block.folds == HELD_OUT).any():
        units = setup.class_units[validation.y.astype(np.intp)]  # for the weights that it came with
        validation = validation.replace(weights=validation.weights * units)
    training = training_side(block, rows, setup.class_units)
    scores = None
    if trees:
        add_trees(trees, X, scores := baseline[None].repeat(len(rows), axis=0), 1)
    waiting = [term.column for term in setup.terms[len(trees) :] if term.values is not None]
    return Piece(
        first_row,
        training.replace(X=setup.layout.bin(X, rows) if rows.any() else None),
        validation,
        () if scores is None else (scores[rows], scores[~rows]),
        {j: X.columns[j][rows] for j in waiting},
    )


def _shard(setup: Setup, n_jobs: int | None, pieces: list[Piece]) -> WorkerShard:
    """`n_jobs` counts back from the worker's threads, not from its machine's cores."""
    if n_jobs is None or n_jobs < 0:
        n_jobs = max(get_worker().state.nthreads + 1 + (n_jobs or -1), 1)
    return WorkerShard(setup, pieces, count_threads(n_jobs))
