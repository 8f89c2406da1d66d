"""The graph's inputs, from which a model takes the columns that it uses.

`matrix` gives those columns as float64. `entries` gives each row's non-zeros as two padded
tensors: the column's place among those asked for, counted from 1 (or else 0), and the value.
"""

from typing import Any, NamedTuple

import numpy as np

from ._graph import Tensor


class Block(NamedTuple):
    """Some columns of one type. Strings have the dtype `object`.

    A block of lists is one column, whose tensor has each row's items, and `weights` theirs.
    """

    tensor: Tensor
    dtype: np.dtype
    width: int
    has_lists: bool = False
    weights: Tensor | None = None


class DenseRows:
    """Blocks side by side. `names` are those of the columns."""

    def __init__(self, blocks: list[Block], names: Any) -> None:
        self.graph = blocks[0].tensor.graph
        self.names = names
        self.width = len(names)
        self._blocks = blocks
        self._starts = np.cumsum([0, *(block.width for block in blocks)])

    def _parts(self, columns: np.ndarray) -> list[Block]:
        """The columns rise."""
        parts, cuts = [], np.searchsorted(columns, self._starts)
        for i in np.flatnonzero(np.diff(cuts)):
            block = self._blocks[i]
            own = columns[cuts[i] : cuts[i + 1]] - self._starts[i]
            if len(own) < block.width:
                block = Block(block.tensor.columns(own), block.dtype, len(own))
            parts.append(block)
        return parts

    def column(self, position: int) -> Block:
        return self._parts(np.array([position]))[0]

    def matrix(self, columns: np.ndarray) -> Tensor:
        is_text = np.array([block.dtype.kind == "O" for block in self._blocks])
        texts = columns[is_text[np.searchsorted(self._starts, columns, "right") - 1]]
        if len(texts):
            raise ValueError(
                f"Column {self.names[texts[0]]!r} is declared as strings, but the model reads "
                "numbers from it. Declare it as float64."
            )
        parts = [part.tensor.cast(np.float64) for part in self._parts(columns)]
        return self.graph.side_by_side(parts)

    def entries(self, columns: np.ndarray) -> tuple[Tensor, Tensor]:
        # Without its zeros, a one-hot row gathers a few vectors of factors instead of all.
        matrix = self.matrix(columns)
        counts = (~matrix.equals(0.0)).cast(np.int64)
        longest = counts.sum(1).apply("ReduceMax").apply("Max", 1)
        positions = counts.top_k(longest)[1]
        return positions + 1, matrix.apply("GatherElements", positions, axis=1)


class SparseRows:
    """A row lists each of its columns once, and is padded with the value 0."""

    def __init__(self, indices: Tensor, values: Tensor, width: int) -> None:
        self.graph = indices.graph
        self.indices = indices
        self.values = values
        self.width = width

    def matrix(self, columns: np.ndarray) -> Tensor:
        places, values = self.entries(columns)
        n_rows = values.length(0)
        zeros = self.graph.add("Expand", 0.0, n_rows.apply("Concat", [len(columns) + 1], axis=0))
        filled = zeros.apply("ScatterElements", places, values, axis=1, reduction="add")
        return filled.apply("Slice", [1], [len(columns) + 1], [1])

    def entries(self, columns: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.indices.place_among(columns), self.values


Rows = DenseRows | SparseRows


def at_least_one(columns: np.ndarray) -> np.ndarray:
    """A model that reads no column still needs one, to count the rows."""
    return columns if len(columns) else np.zeros(1, np.int64)
