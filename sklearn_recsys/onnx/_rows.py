"""The graph's inputs, from which a model takes the columns that it uses.

`matrix` gives those columns as float64. `entries` gives each row's non-zeros as two padded
tensors: the column's place among those asked for, counted from 1 (or else 0), and the value.
"""

from typing import Any, NamedTuple

import numpy as np

from ._graph import Tensor


class Block(NamedTuple):
    """Some columns of one type. Strings have the dtype `object`."""

    tensor: Tensor
    dtype: np.dtype
    width: int


class DenseRows:
    """Blocks side by side. `names` are those of the columns, for messages."""

    def __init__(self, blocks: list[Block], names: Any) -> None:
        self.graph = blocks[0].tensor.graph
        self.names = names
        self._blocks = blocks
        self._starts = np.cumsum([0, *(block.width for block in blocks)])

    def _parts(self, columns: np.ndarray) -> list[Block]:
        """The columns rise."""
        parts, cuts = [], np.searchsorted(columns, self._starts)
        for i in np.flatnonzero(np.diff(cuts)):
            tensor, dtype, width = self._blocks[i]
            own = columns[cuts[i] : cuts[i + 1]] - self._starts[i]
            parts.append(
                Block(tensor.columns(own) if len(own) < width else tensor, dtype, len(own))
            )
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
        counts = matrix.equals(0.0).apply("Not").cast(np.int64)
        longest = counts.sum(1).apply("ReduceMax").apply("Max", 1)
        positions = self.graph.positions_of_largest(counts, longest)
        return positions + 1, matrix.apply("GatherElements", positions, axis=1)


class SparseRows:
    def __init__(self, indices: Tensor, values: Tensor) -> None:
        self.graph = indices.graph
        self._indices = indices
        self._values = values

    def matrix(self, columns: np.ndarray) -> Tensor:
        places, values = self.entries(columns)
        n_rows = values.apply("Shape", end=1)
        zeros = self.graph.add("Expand", 0.0, n_rows.apply("Concat", [len(columns) + 1], axis=0))
        filled = zeros.apply("ScatterElements", places, values, axis=1, reduction="add")
        return filled.apply("Slice", [1], [len(columns) + 1], [1])

    def entries(self, columns: np.ndarray) -> tuple[Tensor, Tensor]:
        return self._indices.place_among(columns), self._values


Rows = DenseRows | SparseRows


def at_least_one(columns: np.ndarray) -> np.ndarray:
    """A model that reads no column still needs one, to count the rows."""
    return columns if len(columns) else np.zeros(1, np.int64)
