"""Dask collections as aligned partitions, and tasks over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from narwhals.dependencies import get_dask_dataframe

from .._data.dataset import Dataset

FAN_IN = 32
ALIGN = "Derive them from one collection, or give them the same chunks."


def shared(value: Any) -> Any:
    """One copy in the graph. Dask would otherwise take dataclasses apart, estimators among them."""
    return delayed(value, traverse=False)


def reduced(combine: Callable[..., Any], parts: Sequence[Any], *args: Any) -> Delayed:
    """Combine lists of parts in a tree, so that no task holds them all. The order is fixed."""
    while True:
        starts = range(0, len(parts), FAN_IN)
        parts = [delayed(combine)(list(parts[i : i + FAN_IN]), *args) for i in starts]
        if len(parts) == 1:
            return parts[0]


def is_frame(collection: Any) -> bool:
    frames = get_dask_dataframe()
    return frames is not None and isinstance(collection, frames.DataFrame | frames.Series)


def blocks_of(collection: Any, name: str, optimize: bool = False) -> list[Any]:
    """Unless optimized, X and y share their tasks. Two runs of a shuffle differ in row order."""
    if is_frame(collection):
        return collection.to_delayed(optimize_graph=optimize)
    if not isinstance(collection, da.Array):
        raise TypeError(
            f"{name} must be a Dask array or frame, not {type(collection).__name__}. Convert it "
            "with dask.array.from_array or dask.dataframe.from_pandas."
        )
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return whole_rows.to_delayed(optimize_graph=optimize).ravel().tolist()


def as_input(block: Any) -> Any:
    """Dask's sparse blocks come from SciPy or from the `sparse` package."""
    return block.tocsr() if hasattr(type(block), "to_scipy_sparse") else block


def _chunked_like(X: Any, vector: Any) -> Any:
    both = isinstance(X, da.Array) and isinstance(vector, da.Array)
    return vector.rechunk({0: X.chunks[0]}) if both and X.shape[0] == vector.shape[0] else vector


def _call(function: Callable[..., Any], blocks: list[Any], steps: list[Any], *args: Any) -> Any:
    X, y, weights = blocks
    for name, vector in ("y", y), ("sample_weight", weights):
        if vector is not None and vector.shape[0] != X.shape[0]:
            raise ValueError(
                f"A partition has {X.shape[0]:,} rows in X and {vector.shape[0]:,} in {name}. "
                + ALIGN
            )
    if not X.shape[0]:
        return None
    X = as_input(X)
    for step in steps:
        X = step.transform(X)
    return function(Dataset(X, y, weights), *args)


@dataclass(frozen=True)
class Partitions:
    """`steps` are the transformers that X goes through."""

    blocks: list[list[Delayed | None]]
    steps: Any = ()

    @classmethod
    def of(cls, X: Any, y: Any, weights: Any, suffix: str = "") -> "Partitions":
        columns: list[Any] = [blocks_of(X, "X" + suffix)]
        if X.ndim != 2:
            raise ValueError(f"X{suffix} must have two dimensions, and it has {X.ndim}.")
        for name, vector in ("y" + suffix, y), ("sample_weight" + suffix, weights):
            if vector is weights is None:
                columns.append([None] * len(columns[0]))
                continue
            columns.append(blocks_of(_chunked_like(X, vector), name))
            if len(columns[-1]) != len(columns[0]):
                raise ValueError(
                    f"X{suffix} has {len(columns[0])} partitions, and {name} has "
                    f"{len(columns[-1])}. {ALIGN}"
                )
        return cls([list(blocks) for blocks in zip(*columns, strict=True)])

    def __len__(self) -> int:
        return len(self.blocks)

    def without_X(self) -> "Partitions":
        """For tasks that need only the targets and the weights."""
        return Partitions([[y, y, weights] for _, y, weights in self.blocks])

    def take(self, indices: Sequence[int] | np.ndarray) -> "Partitions":
        return replace(self, blocks=[self.blocks[index] for index in indices])

    def task(self, index: int, function: Callable[..., Any], *args: Any) -> Delayed:
        """`function(batch, *args)`, or None for an empty partition."""
        key = f"{function.__name__.strip('_')}-{uuid4().hex}"
        return delayed(_call)(function, self.blocks[index], self.steps, *args, dask_key_name=key)

    def tasks(self, function: Callable[..., Any], *args: Any) -> list[Delayed]:
        return [self.task(index, function, *args) for index in range(len(self))]
