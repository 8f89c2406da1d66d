"""Training data as bin numbers, in the layouts that growing a tree needs.

- A narrow feature has at most 256 bins, and is held twice, in bytes: by row for histograms, which
  read all features of scattered rows, and by column for partitions, which read one.
- A wide feature has more. A histogram of it would be mostly empty, so it is held by column only,
  and summed afresh for each node.
- A sparse matrix is held by row and by column, without the entries in the bin of zero.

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
        # One more cell takes what the padding of a narrow row adds.
        self.histogram_size = sizes[features["offset"] >= 0].sum() + 1

    def hold_dense(self, narrow, wide):
        """Both have a row per feature."""
        offsets = np.asarray(self.features)["offset"]
        padding = -len(narrow) % 4  # histograms read four features at a time
        by_row = np.zeros((self.n_rows, len(narrow) + padding), np.uint8)
        for start in range(0, self.n_rows, 4096):  # a transpose that stays in the cache
            by_row[start:start + 4096, :len(narrow)] = narrow[:, start:start + 4096].T
        self.narrow, self.narrow_by_row, self.wide = narrow, by_row, wide
        self.narrow_offsets = np.append(
            offsets[offsets >= 0], np.full(padding, self.histogram_size - 1)
        )

    def hold_sparse(self, column_starts, column_rows, column_bins, row_starts, row_cells):
        """A cell is a position in a histogram."""
        self.is_sparse = True
        self.column_starts, self.column_rows = column_starts, column_rows
        self.column_bins = column_bins
        self.row_starts, self.row_cells = row_starts, row_cells
