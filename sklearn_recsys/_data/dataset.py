"""The rows of a fit, with all that is known about each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .targets import warn_if_light


class Summary(NamedTuple):
    """All that the "auto" rules know of the training rows, wherever those are."""

    n_rows: int  # of positive weight
    total_weight: float
    mean: float  # of the targets


@dataclass(frozen=True)
class Dataset:
    """Every field but X is a vector with an entry per row, or None.

    It carries the user's own objects until `Supervised._check_data` has seen it. After that, y is
    float64: a numeric target, or the index of a class. `queries` and `groups` are numbered from 0,
    `time` is numeric, and `offset` has a column for each score.
    """

    X: Any
    y: Any
    weights: Any = None
    queries: Any = None
    groups: Any = None
    time: Any = None
    offset: Any = None
    position: Any = None

    def replace(self, **fields: Any) -> "Dataset":
        return Dataset(**vars(self) | fields)

    def vectors(self) -> dict[str, np.ndarray]:
        return {name: v for name, v in vars(self).items() if name != "X" and v is not None}

    def take(self, rows: np.ndarray | slice) -> "Dataset":
        """Some rows' vectors, beside the same X, which is too large to copy."""
        return Dataset(self.X, **{name: v[rows] for name, v in self.vectors().items()})

    def has_weight(self) -> np.ndarray:
        return np.ones(len(self.y), bool) if self.weights is None else self.weights > 0

    def count(self) -> int:
        """The number of rows of positive weight."""
        return len(self.y) if self.weights is None else int(np.count_nonzero(self.weights))

    def warn_if_light(self) -> None:
        if self.weights is not None:
            warn_if_light(self.weights.sum(), self.count())

    def summary(self) -> Summary:
        total = len(self.y) if self.weights is None else float(self.weights.sum())
        return Summary(self.count(), total, float(np.average(self.y, weights=self.weights)))


def joined(parts: Sequence[Dataset]) -> Dataset:
    """The vectors of parts that have the same ones. X becomes the list of the parts' X."""
    vectors = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].vectors()
    }
    return Dataset([part.X for part in parts], **vectors)
