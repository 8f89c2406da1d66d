"""Training data as bin numbers, in the layouts that growing a tree needs.

- A narrow feature has at most 256 bins, and is held twice, in bytes: by row for histograms, which
  read all features of scattered rows, and by column for partitions, which read one.
- A wide feature has more. A histogram of it would be mostly empty, so it is held by column only,
  and summed afresh for each node.
- A sparse matrix is held by row and by column, without the entries in the bin of zero. That bin
  has no cell in a histogram either, as it holds whatever the others do not.

Columns with a single bin cannot split anything, and are not among the features.
"""

cimport cython

from sklearn_recsys.tree._sums cimport SPACING

import numpy as np

from .._core.memory import aligned_zeros

EVEN_SPACING = SPACING
FEATURE = np.dtype(
    [(name, np.int64) for name in ("offset", "first_bound")]
    + [(name, np.int32) for name in ("column", "slot", "n_values", "zero_bin")]
    + [(name, np.int32) for name in ("has_missing", "is_categorical")]
)


@cython.final
cdef class Bins:
    def __init__(self, n_rows, features, bounds, is_exact):
        sizes = features["n_values"].astype(np.int64) + features["has_missing"]
        self.n_rows = n_rows
        self.features = features
        self.bounds = bounds
        self.is_exact = is_exact
        self.most_bins = sizes.max(initial=1)
        self.histogram_size = (features["offset"] + sizes)[features["offset"] >= 0].max(initial=1)
        self.narrow_offsets, self.row_cells = np.empty(0, np.int64), np.empty(0, np.uint32)
        self.wide = np.empty((0, n_rows), np.uint32)

    def hold_dense(self, narrow, wide):
        """Both have a row per feature."""
        offsets = np.asarray(self.features)["offset"]
        offsets = offsets[offsets >= 0]
        # Histograms read four features at a time, so a row is padded with features that are always
        # in bin 0. Rows of 28 bytes get room for 32, and never straddle two cache lines.
        padding = np.arange(len(narrow), (len(narrow) + 3) // 4 * 4)
        self.is_evenly_spaced = (offsets == SPACING * np.arange(len(narrow))).all()
        padding = SPACING * padding if self.is_evenly_spaced else self.histogram_size + padding % 4
        self.narrow_offsets = np.append(offsets, padding).astype(np.int64)
        self.histogram_size = max(self.histogram_size, padding.max(initial=0) + 1)
        width = len(self.narrow_offsets)
        self.narrow, self.wide = narrow, wide
        self.narrow_by_row = by_row = aligned_zeros(
            (self.n_rows, width + 4 * (width % 32 == 28)), np.uint8
        )
        for start in range(0, self.n_rows, 1000):  # a transpose that stays in the cache
            by_row[start:start + 1000, :len(narrow)] = narrow[:, start:start + 1000].T

    def hold_sparse(self, column_starts, column_rows, column_bins, row_starts, row_cells):
        """A cell is a position in a histogram."""
        self.is_sparse = True
        self.column_starts, self.column_rows = column_starts, column_rows
        self.column_bins = column_bins
        self.row_starts, self.row_cells = row_starts, row_cells
