"""A factorization machine's parameters, whichever solver found them."""

from typing import NamedTuple

import numpy as np

from .._core.memory import check_fits_in_memory
from .._core.rows import Rows
from ._scoring import score_rows


class FMParameters(NamedTuple):
    """Only features that training has met have a slot. The others share slot 0, which is zero.

    A value x counts as `x * shrinks[slot]`, times `weight_unit` or `factor_unit`.
    """

    slots: np.ndarray  # by column of X
    intercepts: np.ndarray  # by output
    weights: np.ndarray  # by slot and output
    factors: np.ndarray  # by slot, output, field and factor
    shrinks: np.ndarray
    weight_unit: float = 1.0
    factor_unit: float = 1.0
    degree: int = 2
    fields: np.ndarray | None = None  # by slot, if it is field-aware

    def score(self, rows: Rows, order: np.ndarray, scores: np.ndarray) -> None:
        score_rows(rows, order, self.weights, self.factors, self, scores)

    def _by_column(self, values: np.ndarray, unit: float) -> np.ndarray:
        """From slot and output to output and column, in the units of X and y."""
        shape = (values.shape[1], len(self.slots), *values.shape[2:])
        size = 8 * values[0].size * len(self.slots)
        check_fits_in_memory(size, f"An array of shape {shape}", "Use fewer columns.")
        result, columns = np.zeros(shape), np.flatnonzero(self.slots)
        slots = self.slots[columns]
        scaled = values[slots].T * (unit * self.shrinks[slots].astype(np.float64))
        result[:, columns] = scaled.T.swapaxes(0, 1)
        result.flags.writeable = False
        return result

    def weights_by_column(self) -> np.ndarray:
        return self._by_column(self.weights, self.weight_unit)

    def factors_by_column(self) -> np.ndarray:
        factors = self.factors[:, :, 0] if self.fields is None else self.factors
        return self._by_column(factors, self.factor_unit)


def check_model_fits(n_bytes: int, n_features: int, n_factors: int) -> None:
    what = f"A model of {n_features:,} features with {n_factors:,} factors"
    check_fits_in_memory(n_bytes, what, "Lower n_factors, or hash into fewer columns.")
