"""C4.5 cuts at a training value itself, so 0.1 as float32 would fall on the other side of 0.1."""

from operator import is_
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._data.encoded import ColumnTable


def _twin(threshold: float) -> float:
    """The same decimal fraction in the other precision, or else the threshold itself."""
    if not abs(threshold) < 2**23:  # larger float32 values are whole
        return threshold
    single = np.float32(threshold)
    pair = float(single), float(str(single))
    return max(pair) if threshold in pair else threshold


class Twins:
    """For each column, the values that stand for one of its thresholds, but lie just above it."""

    def __init__(self, nodes: np.ndarray) -> None:
        self._by_column: dict[int, dict[float, float]] = {}
        splits = nodes[nodes["n_children"] > 0]
        for j, threshold in zip(
            splits["column"].tolist(), splits["threshold"].tolist(), strict=True
        ):
            if (twin := _twin(threshold)) > threshold:
                self._by_column.setdefault(j, {})[twin] = threshold
        self._all = {twin for twins in self._by_column.values() for twin in twins}

    def replace_in(self, X: Any) -> Any:
        """An encoded table with the thresholds in place of their twins. X is not changed."""
        is_row = isinstance(X, np.ndarray) and len(X) == 1
        if not self._all or (is_row and self._all.isdisjoint(X[0].tolist())):
            return X
        if isinstance(X, ColumnTable):
            return X._replace(columns=[self._replaced(j, c) for j, c in enumerate(X.columns)])
        if sp.issparse(X):
            X = X.astype(np.float64)
            for entry in np.flatnonzero(np.isin(X.data, list(self._all))):
                twins = self._by_column.get(X.indices[entry], {})
                X.data[entry] = twins.get(X.data[entry], X.data[entry])
            return X
        given = list(X.T)
        columns = [self._replaced(j, column) for j, column in enumerate(given)]
        return X if all(map(is_, given, columns)) else np.column_stack(columns)

    def _replaced(self, j: int, column: np.ndarray) -> np.ndarray:
        if twins := self._by_column.get(j):
            keys, thresholds = np.array(sorted(twins.items())).T
            if (is_twin := np.isin(column, keys)).any():
                column = column.astype(np.float64)
                column[is_twin] = thresholds[np.searchsorted(keys, column[is_twin])]
        return column
