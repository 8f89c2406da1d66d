"""What limits the growth of a tree."""

import math
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._core import parameters as accepts

MAX_FEATURES = accepts.NONE | accepts.integer(1) | accepts.FRACTION | accepts.one_of("sqrt", "log2")
LEAST_HESSIAN_BITS = 10
# For sets of many categories. Chosen on validation rows of Criteo, Avazu, Amazon and MovieLens.
MIN_CATEGORY_ROWS, SMOOTHING_ROWS, MOST_CATEGORIES = 20, 200, 16
FULL_SIZE = 2_000  # rows. Below it, the first two shrink with the data.


def count_drawn(max_features: float | str | None, n_features: int) -> int:
    """The number of features that a split draws."""
    if max_features is None:
        return n_features
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    if isinstance(max_features, str):
        return max(int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features or 1)), 1)
    return max(int(max_features * n_features), 1)


def directions_by_feature(by_column: dict[int, int], features: np.ndarray) -> np.ndarray:
    """The monotonic constraints, as the kernels take them."""
    directions = np.zeros(len(features), np.int8)
    for column, direction in by_column.items():
        directions[features["column"] == column] = direction
    return directions


class Draw(NamedTuple):
    """What chance decides for one tree."""

    allowed: np.ndarray  # a mark for each feature
    key: int  # from which each split draws among those


class Interactions(NamedTuple):
    """The columns on a branch must lie in one of the `sets`, and number at most `most_columns`."""

    owners: np.ndarray  # the user's column behind each one that trees see
    sets: np.ndarray  # a row of marks for each, by the user's column
    most_columns: int


class Counting(NamedTuple):
    """Counts rows in the lowest `n_bits` of their fixed-point Hessians, beside which they vanish.

    So histograms tell the size of a leaf without a third sum, which would slow every fit.
    """

    min_weight: float = 0.0  # of each child
    scale: float = 1.0  # counts per weight
    n_bits: int = 0

    @classmethod
    def up_to(cls, min_weight: float, total_weight: float, n_rows: int) -> "Counting":
        total = min(total_weight, min_weight * n_rows)  # no row needs to count for more
        n_spare = 62 - LEAST_HESSIAN_BITS - n_rows.bit_length()
        # Whole weights, and equal light ones, are exact. Others get the bits to spare.
        unit = min(total_weight / n_rows, 1)
        n_whole = math.ceil(total / unit + n_rows).bit_length()
        if n_whole > n_spare:
            raise ValueError(
                f"min_samples_leaf cannot count {n_rows:,} rows of a weight of {total_weight:.3g} "
                "beside their Hessians. Use min_child_weight instead."
            )
        n_fine = min((n_spare - n_whole) // 3, 8)
        return cls(min_weight, 2**n_fine / unit, n_whole + n_fine)

    @property
    def min_count(self) -> int:
        return min(math.ceil(self.min_weight * self.scale * (1 - 1e-9)), 2**self.n_bits)

    def counts(self, weights: np.ndarray | None, n_rows: int) -> np.ndarray | None:
        if not self.min_weight:
            return None
        scaled = self.scale * (np.ones(n_rows) if weights is None else weights)
        return np.minimum(scaled.round(), self.min_count).astype(np.int64)


class GrowthRules(NamedTuple):
    max_depth: int | None
    max_leaf_nodes: int | None
    min_hessian: float  # of each child
    min_gain: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    largest_value: float = math.inf  # of a leaf, in size
    n_samples: float = 0.0  # that a tree learns from; 0 leaves sets of categories unregularized
    counting: Counting = Counting()
    max_features: float | str | None = None
    interactions: Interactions | None = None

    def shape_for(self, n_rows: int) -> tuple[int, int, bool]:
        """The most levels and leaves, and whether `max_leaf_nodes` is what limits the leaves."""
        max_depth = self.max_depth or n_rows
        most_leaves = min(n_rows, 2 ** min(max_depth, 31))
        allowed = self.max_leaf_nodes or most_leaves
        return max_depth, min(allowed, most_leaves, 2**30), allowed < most_leaves

    def for_categories(self) -> tuple[float, float, int]:
        """The `SetRules` of _splitter.pxd, with sizes as shares of the root's Hessian."""
        if not self.n_samples:
            return 0.0, 0.0, 2**30
        row = 1 / max(self.n_samples, FULL_SIZE)
        return MIN_CATEGORY_ROWS * row, SMOOTHING_ROWS * row, MOST_CATEGORIES
