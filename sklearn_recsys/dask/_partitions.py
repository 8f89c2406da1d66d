"""Dask collections as aligned partitions, and tasks over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
from narwhals.dependencies import get_dask_dataframe

from .._data.dataset import Dataset
from ._tasks import Lazy, lazy, new_key

ARGUMENTS = {"weights": "sample_weight", "queries": "query_id"}
ALIGN = "Derive them from one collection, or give them the same chunks."


def is_frame(collection: Any) -> bool:
    frames = get_dask_dataframe()
    return frames is not None and isinstance(collection, frames.DataFrame | frames.Series)


def blocks_of(collection: Any, name: str) -> list[Lazy]:
    """Unoptimized, so that X and y share their tasks. Two runs of a shuffle differ in row order."""
    if is_frame(collection):
        blocks = collection.to_delayed(optimize_graph=False)
    elif isinstance(collection, da.Array):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        blocks = whole_rows.to_delayed(optimize_graph=False).ravel()
    else:
        raise TypeError(
            f"{name} must be a Dask array or frame, not {type(collection).__name__}. Convert it "
            "with dask.array.from_array or dask.dataframe.from_pandas."
        )
    return [Lazy(block.key, block.dask) for block in blocks]


def as_input(block: Any) -> Any:
    """Dask's sparse blocks come from SciPy or from the `sparse` package."""
    return block.tocsr() if hasattr(type(block), "to_scipy_sparse") else block


def chunked_like(X: Any, vector: Any) -> Any:
    both = isinstance(X, da.Array) and isinstance(vector, da.Array)
    return vector.rechunk({0: X.chunks[0]}) if both and X.shape[0] == vector.shape[0] else vector


def _call(
    function: Callable[..., Any], blocks: dict[str, Any], steps: list[Any], suffix: str, *args: Any
) -> Any:
    X = blocks["X"]
    for field, vector in blocks.items():
        if vector.shape[0] != X.shape[0]:
            raise ValueError(
                f"A partition has {X.shape[0]:,} rows in X{suffix} and {vector.shape[0]:,} in "
                f"{ARGUMENTS.get(field, field)}{suffix}. {ALIGN}"
            )
    if not X.shape[0]:
        return None
    X = as_input(X)
    for step in steps:
        X = step.transform(X)
    return function(Dataset(**blocks | {"X": X}), *args)


@dataclass(frozen=True)
class Partitions:
    """Each has a block for some fields of `Dataset`. X goes through the transformers in `steps`."""

    blocks: list[dict[str, Lazy]]
    steps: Any = ()
    suffix: str = ""  # of the arguments' names, for errors

    @classmethod
    def of(cls, given: Dataset, suffix: str = "") -> "Partitions":
        X = given.X
        columns = {"X": blocks_of(X, "X" + suffix)}
        if X.ndim != 2:
            raise ValueError(f"X{suffix} must have two dimensions, and it has {X.ndim}.")
        for field, vector in ({"y": given.y} | given.vectors()).items():
            name = ARGUMENTS.get(field, field) + suffix
            columns[field] = blocks_of(chunked_like(X, vector), name)
            if len(columns[field]) != len(columns["X"]):
                raise ValueError(
                    f"X{suffix} has {len(columns['X'])} partitions, and {name} has "
                    f"{len(columns[field])}. {ALIGN}"
                )
        rows = zip(*columns.values(), strict=True)
        return cls([dict(zip(columns, blocks, strict=True)) for blocks in rows], suffix=suffix)

    def has(self, field: str) -> bool:
        return field in self.blocks[0]

    def __len__(self) -> int:
        return len(self.blocks)

    def without_X(self) -> "Partitions":
        """For tasks that need only the vectors."""
        return Partitions([blocks | {"X": blocks["y"]} for blocks in self.blocks])

    def grouped_by_query(self) -> "Partitions":
        return replace(self, blocks=[own | {"groups": own["queries"]} for own in self.blocks])

    def take(self, indices: Sequence[int] | np.ndarray) -> "Partitions":
        return replace(self, blocks=[self.blocks[index] for index in indices])

    def task(self, index: int, function: Callable[..., Any], *args: Any) -> Lazy:
        """`function(batch, *args)`, or None for an empty partition."""
        key = new_key(function.__name__)
        return lazy(_call, function, self.blocks[index], self.steps, self.suffix, *args, key=key)

    def tasks(self, function: Callable[..., Any], *args: Any) -> list[Lazy]:
        return [self.task(index, function, *args) for index in range(len(self))]
