"""Takes a whole block of rows down a small tree at once.

Each value is replaced by its rank among the forest's thresholds for its column, which fits a byte.
A tree's splits are then visited in order, and each moves on the rows that stand at it. That tests
every split for every row, but 32 rows an instruction, and without a branch or a dependent load.
A categorical column is ranked among its codes, and each split on it has a table of their sides.
"""

cimport cython
from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t
from libc.string cimport memset

from sklearn_recsys._core.simd cimport vectorized_void
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.tree._search cimport locate

import numpy as np

cdef enum:
    MAX_NODES = 256
    MAX_THRESHOLDS = 254  # on one scale; a column with more is ranked on several


cdef extern from "sweep.h" nogil:
    void sweep_block(const int32_t* tests, Py_ssize_t n_tests, const uint8_t* ranks,
                     const int8_t* sides, int32_t* leaves)


@cython.final
cdef class Sweeper:
    """`takes` tells which trees it can handle."""

    def __init__(self, forest, slots):
        nodes, sizes = forest.nodes, np.diff(forest.roots)
        tree_of = np.repeat(np.arange(len(sizes)), sizes)
        takes = sizes <= MAX_NODES
        owners = np.repeat(np.arange(len(nodes)), nodes["n_categories"])
        takes[tree_of[owners[forest.categories > MAX_THRESHOLDS - 2]]] = False
        is_swept = (nodes["left"] > 0) & takes[tree_of]
        splits = np.flatnonzero(is_swept)
        by_set = splits[nodes["n_categories"][splits] > 0]
        owners, codes = owners[is_swept[owners]], forest.categories[is_swept[owners]]
        self.takes = takes.view(np.uint8)
        self.first_tests = np.searchsorted(splits, forest.roots).astype(np.int64)

        # The distinct pairs of slot and threshold, in order, cut into scales.
        set_slots, steps = np.unique(slots[by_set]), np.arange(-1, codes.max(initial=0) + 1)
        thresholds = np.append(nodes["threshold"][splits], np.tile(steps, len(set_slots)))
        values, value_of = np.unique(thresholds, return_inverse=True)
        n_values = len(values) + 1
        keys = np.append(slots[splits], set_slots.repeat(len(steps))).astype(np.int64) * n_values
        pairs, pair_of = np.unique(keys + value_of, return_inverse=True)
        pair_of = pair_of[:len(splits)]
        pair_slots = pairs // n_values
        ranks = (np.arange(len(pairs)) - np.searchsorted(pair_slots, pair_slots)) % MAX_THRESHOLDS
        starts = np.flatnonzero(ranks == 0)
        self.thresholds = values[pairs % n_values]
        self.first_thresholds = np.append(starts, len(pairs)).astype(np.int64)
        self.slots = pair_slots[starts].astype(np.int32)
        self.rank_bytes = 2 * len(starts) * BLOCK

        sides = (1 - nodes["missing_left"][by_set, None]).astype(np.int8).repeat(256, axis=1)
        sides[np.searchsorted(by_set, owners), codes + 1] = nodes["missing_left"][owners]
        self.sides = sides
        has_set = nodes["n_categories"][splits] > 0

        scales = np.cumsum(ranks == 0) - 1
        self.tests = np.column_stack([
            2 * scales[pair_of] + nodes["missing_left"][splits],
            ranks[pair_of] - 128,
            splits - forest.roots[tree_of[splits]],
            nodes["left"][splits],
            np.where(has_set, np.cumsum(has_set) - 1, -1),
        ]).astype(np.int32)

    cdef vectorized_void rank(self, const double* table, Py_ssize_t n,
                              uint8_t* ranks) noexcept nogil:
        """Two rows of ranks a scale: with NaN above all values, and below. Each is less 128."""
        cdef uint32_t[BLOCK] found
        cdef Py_ssize_t scale, i
        cdef uint32_t n_bins
        memset(found, 0, sizeof(found))
        for scale in range(self.slots.shape[0]):
            n_bins = self.first_thresholds[scale + 1] - self.first_thresholds[scale] + 1
            locate(table + self.slots[scale] * n, n, &self.thresholds[self.first_thresholds[scale]],
                   n_bins, found)
            for i in range(BLOCK):
                ranks[i] = found[i] - 128
                ranks[BLOCK + i] = (0 if found[i] == n_bins else found[i]) - 128
            ranks += 2 * BLOCK

    cdef vectorized_void sweep(self, Py_ssize_t tree, const uint8_t* ranks,
                               int32_t* leaves) noexcept nogil:
        cdef Py_ssize_t first = self.first_tests[tree]
        sweep_block(<int32_t*>address_of(self.tests) + first * self.tests.shape[1],
                    self.first_tests[tree + 1] - first, ranks, <int8_t*>address_of(self.sides),
                    leaves)
