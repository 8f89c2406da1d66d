"""Training data as bin numbers, in the layouts that growing a tree needs.

- A narrow feature has at most 256 bins, and is held by column, in bytes.
- A wide feature has more. A histogram of it would be mostly empty, so it is summed afresh for
  each node.
- A sparse matrix is held by row and by column, without the entries in the bin of zero. That bin
  has no cell in a histogram either, as it holds whatever the others do not.

Columns with a single bin cannot split anything, and are not among the features.
"""

cimport cython

import numpy as np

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
        self.narrow, self.wide = np.empty((0, n_rows), np.uint8), np.empty((0, n_rows), np.uint32)
        self.row_cells = np.empty(0, np.uint32)

    def hold_dense(self, narrow, wide):
        """Both have a row per feature."""
        self.narrow, self.wide = narrow, wide

    def hold_sparse(self, column_starts, column_rows, column_bins, row_starts, row_cells):
        """A cell is a position in a histogram."""
        self.is_sparse = True
        self.column_starts, self.column_rows = column_starts, column_rows
        self.column_bins = column_bins
        self.row_starts, self.row_cells = row_starts, row_cells
