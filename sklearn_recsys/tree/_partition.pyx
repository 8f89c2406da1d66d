"""Which rows are in which node.

Rows are dealt out to one shard per thread, and each shard keeps its own rows grouped by node, so
threads never exchange any. A node has two ranges of `order` in each shard: rows that the tree
learns from, and rows that sampling left out, which only follow the splits.
"""

cimport cython
from cython.parallel cimport prange
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from sklearn_recsys._core.simd cimport prefetch_far, vectorized_size

import numpy as np


cdef extern from "permute.h" nogil:
    void permute_eight(uint32_t* to, const uint32_t* eight, const uint32_t* places)


ctypedef fused bin_t:
    uint8_t
    uint32_t

cdef enum:
    DEAL = 1024  # rows at a time; dealing keeps shards even when the rows are sorted
    BATCH = 256  # eights of rows
    AHEAD = 32
    MIN_ROWS_FOR_THREADS = 1000


# For the sides of eight rows, as the bits of a byte: the places of those that go left, first, and
# the number that go right.
cdef uint32_t[256][8] LEFT_FIRST = [
    sorted(range(8), key=lambda place: sides >> place & 1) for sides in range(256)
]
cdef uint8_t[256] N_RIGHT = [sides.bit_count() for sides in range(256)]


cdef vectorized_size divide(uint32_t* order, uint32_t* scratch, Range rows, const bin_t* column,
                            const uint8_t* goes_right) noexcept nogil:
    """Move the rows that go left to the front, keeping their order, and return where they end."""
    cdef size_t i, k, n, side, start = rows.start, n_right = 0, end = rows.start
    cdef uint8_t[BATCH] sides
    cdef const uint32_t* eight
    scratch += rows.start
    while start + 8 <= rows.stop:
        n = min(<size_t>BATCH, (rows.stop - start) // 8)
        # Reading comes first and alone, so that its cache misses overlap.
        for i in range(n):
            eight, side = order + start + 8 * i, 0
            if start + 8 * (i + AHEAD + 1) <= rows.stop:
                for k in range(0, 8, 2):
                    prefetch_far(column + eight[8 * AHEAD + k])
            for k in range(8):
                side = 2 * side + goes_right[column[eight[7 - k]]]
            sides[i] = side
        # All eight rows are written to both sides, where the next eight overwrite the wrong ones.
        for i in range(n):
            eight, side = order + start + 8 * i, sides[i]
            permute_eight(scratch + n_right, eight, LEFT_FIRST[side ^ 255])
            permute_eight(order + end, eight, LEFT_FIRST[side])
            n_right += N_RIGHT[side]
            end += 8 - N_RIGHT[side]
        start += 8 * n
    for i in range(start, rows.stop):
        order[end] = scratch[n_right] = order[i]
        side = goes_right[column[order[end]]]
        n_right += side
        end += side ^ 1
    memcpy(order + end, scratch, n_right * sizeof(uint32_t))
    return end


@cython.final
cdef class Partition:
    def __init__(self, Bins bins, Py_ssize_t max_nodes, int n_threads):
        self.bins = bins
        self.n_shards = n_threads
        self.order = np.empty(bins.n_rows, np.uint32)
        self.scratch = np.empty(bins.n_rows, np.uint32)
        self.ranges = np.empty((max_nodes, 2 * n_threads, 2), np.uint32)
        self.marks = np.zeros(bins.n_rows if bins.is_sparse else 0, np.uint8)

    cdef Range* ranges_of(self, Py_ssize_t node) noexcept nogil:
        """The learning rows of each shard, and then the left-out rows of each."""
        return <Range*>&self.ranges[node, 0, 0]

    cdef Py_ssize_t size(self, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t shard, n_rows = 0
        for shard in range(self.n_shards):
            n_rows += self.ranges_of(node)[shard].stop - self.ranges_of(node)[shard].start
        return n_rows

    cdef void reset(self, const uint8_t* left_out) noexcept nogil:
        """Put all rows in the root. `left_out` holds 0 or 1 for each row, or is NULL."""
        cdef Range* root = self.ranges_of(0)
        cdef Py_ssize_t shard, first, row, n, end, n_rows = self.bins.n_rows
        cdef Py_ssize_t cycle = self.n_shards * DEAL
        cdef uint32_t* order = &self.order[0]
        cdef uint8_t[2] marks = [0, 1]
        cdef const uint8_t* as_marked = &marks[0]
        for shard in prange(self.n_shards, num_threads=self.n_shards, schedule="static",
                            use_threads_if=n_rows >= 10 * MIN_ROWS_FOR_THREADS):
            first = shard * DEAL
            end = n_rows // cycle * first + min(n_rows % cycle, first)
            root[shard].start = end
            while first < n_rows:
                n = min(DEAL, n_rows - first)
                for row in range(n):
                    order[end + row] = first + row
                end = end + n
                first = first + cycle
            root[shard].stop = end
            if left_out != NULL:
                root[shard].stop = divide(order, &self.scratch[0], root[shard], left_out, as_marked)
            root[self.n_shards + shard] = Range(root[shard].stop, end)

    cdef void split(self, Py_ssize_t node, Py_ssize_t left, const Feature* feature,
                    const uint8_t* goes_right) noexcept nogil:
        """Share out the rows of `node` to `left` and `left + 1`. `goes_right` is by bin."""
        cdef const uint8_t* narrow = NULL
        cdef const uint32_t* wide = NULL
        cdef uint8_t[2] by_mark
        cdef Py_ssize_t shard, part, i, first = 0, last = 0
        cdef uint32_t middle
        cdef Range rows
        if self.bins.is_sparse:  # mark the few rows that do not go where zero goes
            by_mark[0] = goes_right[feature.zero_bin]
            by_mark[1] = 1 - by_mark[0]
            first = self.bins.column_starts[feature.slot]
            last = self.bins.column_starts[feature.slot + 1]
            for i in range(first, last):
                self.marks[self.bins.column_rows[i]] = (
                    goes_right[self.bins.column_bins[i]] ^ by_mark[0]
                )
            narrow, goes_right = &self.marks[0], &by_mark[0]
        elif feature.offset >= 0:
            narrow = &self.bins.narrow[feature.slot, 0]
        else:
            wide = &self.bins.wide[feature.slot, 0]
        for shard in prange(self.n_shards, num_threads=self.n_shards, schedule="static",
                            use_threads_if=self.size(node) >= MIN_ROWS_FOR_THREADS):
            for i in range(2):
                part = i * self.n_shards + shard
                rows = self.ranges_of(node)[part]
                if narrow != NULL:
                    middle = divide(&self.order[0], &self.scratch[0], rows, narrow, goes_right)
                else:
                    middle = divide(&self.order[0], &self.scratch[0], rows, wide, goes_right)
                self.ranges_of(left)[part] = Range(rows.start, middle)
                self.ranges_of(left + 1)[part] = Range(middle, rows.stop)
        for i in range(first, last):
            self.marks[self.bins.column_rows[i]] = 0

    cdef void label_rows(self, const int32_t* leaves, const int32_t* labels, Py_ssize_t n_leaves,
                         int32_t* leaf_of_row) noexcept nogil:
        cdef Py_ssize_t shard, k, part, i
        cdef const uint32_t* order = &self.order[0]
        cdef int32_t label
        cdef Range rows
        for shard in prange(self.n_shards, num_threads=self.n_shards, schedule="static",
                            use_threads_if=self.bins.n_rows >= MIN_ROWS_FOR_THREADS):
            for k in range(n_leaves):
                label = labels[k]
                for part in range(2):
                    rows = self.ranges_of(leaves[k])[part * self.n_shards + shard]
                    for i in range(rows.start, rows.stop):
                        leaf_of_row[order[i]] = label
