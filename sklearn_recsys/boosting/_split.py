"""The rows that a fit trains on, and those that it is judged on."""

from typing import Any

import numpy as np

from .._base.supervised import Data
from .._data.encoded import as_matrix


def weighted_rows(data: Data) -> np.ndarray:
    return np.ones(len(data.targets), bool) if data.weights is None else data.weights > 0


def count_weighted(data: Data) -> int:
    return len(data.targets) if data.weights is None else int(np.count_nonzero(data.weights))


class Split:
    """`training` has the whole X, beside the targets and weights of the training rows alone.

    `held` lists the rows to hold out, in order, and `validation` is from X_val. To save memory,
    the targets of all rows are not kept, but put together again when they are needed.
    """

    def __init__(self, data: Data, held: np.ndarray | None, validation: Data | None) -> None:
        self.held, self._n_rows = held, len(data.targets)
        self._weightless = np.flatnonzero(~weighted_rows(data))
        self._judged: Any = validation if held is None else data.targets_of(held)
        rows = self.rows()
        self.training = data if rows is None else data.targets_of(rows)

    def rows(self) -> np.ndarray | None:
        """A mask of the training rows, or None for all."""
        rows = np.ones(self._n_rows, bool)
        rows[self._weightless] = False
        if self.held is not None:
            rows[self.held] = False
        return None if rows.all() else rows

    def judged(self) -> Data | None:
        if self.held is None:
            return self._judged
        return self._judged._replace(X=as_matrix(self._judged.X, self.held))

    def rejoin(self) -> None:
        """Make training rows of the held-out ones."""
        if self.held is None:
            return
        n_absent = np.arange(len(self.held)) + np.searchsorted(self._weightless, self.held)
        vectors: list[Any] = [
            None if own is None else np.insert(own, self.held - n_absent, theirs)
            for own, theirs in zip(self.training[1:], self._judged[1:], strict=True)
        ]
        self.training = type(self.training)(self.training.X, *vectors)
        self.held = self._judged = None
