"""Which rows are in which node.

The rows are cut into shards, and each shard keeps its own rows grouped by node, so threads never
exchange any. A node has two ranges of `order` in each shard: rows that the tree learns from, and
rows that sampling left out, which only follow the splits.
"""

cimport cython
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from sklearn_recsys._core.simd cimport prefetch_far, vectorized_size
from sklearn_recsys._core.simd512 cimport may_use_avx512
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.tree._search cimport count_below

import numpy as np


cdef extern from "permute.h" nogil:
    void permute_eight(uint32_t* to, const uint32_t* eight, const uint32_t* places)


cdef extern from "divide.h" nogil:
    Py_ssize_t divide_avx512(uint32_t* order, uint32_t* scratch, Py_ssize_t n,
                             const uint8_t* column, const uint8_t* goes_right, Py_ssize_t n_bins)


ctypedef fused bin_t:
    uint8_t
    uint32_t

cdef enum:
    SHARD_ROWS = 65536  # whose order, labels and columns fit in the L2 cache
    MOST_SHARDS = 16  # of a thread
    BATCH = 256  # eights of rows
    AHEAD = 32
    MIN_ROWS_FOR_THREADS = 3000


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
        self.bins, self.n_threads, self.uses_avx512 = bins, n_threads, may_use_avx512()
        n_shards = bins.n_rows // max(SHARD_ROWS, 64 * max_nodes)  # a range should hold some rows
        self.n_shards = n_threads * min(max(n_shards // n_threads, 1), MOST_SHARDS)
        self.order = np.empty(bins.n_rows, np.uint32)
        self.scratch = np.empty(bins.n_rows + n_threads, np.uint32)
        self.leaf_of_row = np.asarray(self.scratch)[:bins.n_rows].view(np.int32)  # between trees
        self.ranges = np.empty((max_nodes, 2 * self.n_shards, 2), np.uint32)
        self.sizes = np.empty(max_nodes, np.uint32)
        self.marks = np.zeros(bins.n_rows if bins.is_sparse else 0, np.uint8)

    cdef Range* ranges_of(self, Py_ssize_t node) noexcept nogil:
        """The learning rows of each shard, and then the left-out rows of each."""
        return <Range*>&self.ranges[node, 0, 0]

    cdef Range rows_of(self, Py_ssize_t shard) noexcept nogil:
        """All shards but the last ones are full."""
        cdef Py_ssize_t n_rows = self.bins.n_rows, size = (n_rows - 1) // self.n_shards + 1
        return Range(min(size * shard, n_rows), min(size * (shard + 1), n_rows))

    cdef Py_ssize_t size(self, Py_ssize_t node) noexcept nogil:
        """The number of its learning rows."""
        return self.sizes[node]

    cdef void count(self, Py_ssize_t node) noexcept nogil:
        cdef const Range* ranges = self.ranges_of(node)
        cdef Py_ssize_t shard, n_rows = 0
        for shard in range(self.n_shards):
            n_rows += ranges[shard].stop - ranges[shard].start
        self.sizes[node] = n_rows

    cdef uint32_t* own_scratch(self) noexcept nogil:
        """A thread uses the same for every shard, so that it stays in the cache."""
        return &self.scratch[0] + threadid() * <Py_ssize_t>self.rows_of(0).stop

    cdef uint32_t divide_by_bytes(self, Range rows, const uint8_t* column,
                                  const uint8_t* goes_right, Py_ssize_t n_bins) noexcept nogil:
        cdef uint32_t* order = &self.order[0]
        cdef uint32_t* scratch = self.own_scratch()
        if not self.uses_avx512:
            return divide(order, scratch, rows, column, goes_right)
        return rows.start + divide_avx512(order + rows.start, scratch, rows.stop - rows.start,
                                          column, goes_right, n_bins)

    cdef void reset(self, const uint8_t* left_out) noexcept nogil:
        """Put all rows in the root. `left_out` holds 0 or 1 for each row, or is NULL."""
        cdef Range* root = self.ranges_of(0)
        cdef Py_ssize_t shard, row
        cdef uint32_t middle
        cdef uint32_t* order = &self.order[0]
        cdef uint8_t[2] marks = [0, 1]
        cdef const uint8_t* as_marked = &marks[0]
        cdef Range rows
        for shard in prange(self.n_shards, num_threads=self.n_threads, schedule="static",
                            use_threads_if=self.bins.n_rows >= 5 * MIN_ROWS_FOR_THREADS):
            rows = self.rows_of(shard)
            for row in range(rows.start, rows.stop):
                order[row] = row
            middle = self.divide_by_bytes(rows, left_out, as_marked, 2) if left_out else rows.stop
            root[shard] = Range(rows.start, middle)
            root[self.n_shards + shard] = Range(middle, rows.stop)
        self.count(0)

    cdef void split_shard(self, Py_ssize_t shard, Division division) noexcept nogil:
        cdef const Feature* feature = division.feature
        cdef const uint8_t* goes_right = division.goes_right
        cdef const uint8_t* narrow = NULL
        cdef const int32_t* entry_rows = NULL
        cdef uint8_t[2] by_mark
        cdef Py_ssize_t side, part, i, n, first = 0, last = 0, n_bins = feature.n_values + 1
        cdef uint32_t middle
        cdef Range rows = self.rows_of(shard)
        if self.bins.is_sparse:  # mark the few rows that do not go where zero goes
            by_mark[0] = goes_right[feature.zero_bin]
            by_mark[1] = 1 - by_mark[0]
            entry_rows = <int32_t*>address_of(self.bins.column_rows)
            i = self.bins.column_starts[feature.slot]
            n = self.bins.column_starts[feature.slot + 1] - i
            first = i + count_below(entry_rows + i, n, rows.start)
            last = i + count_below(entry_rows + i, n, rows.stop)
            for i in range(first, last):
                self.marks[entry_rows[i]] = goes_right[self.bins.column_bins[i]] ^ by_mark[0]
            narrow, goes_right, n_bins = &self.marks[0], &by_mark[0], 2
        elif feature.offset >= 0:
            narrow = &self.bins.narrow[feature.slot, 0]
        for side in range(2):
            part = side * self.n_shards + shard
            rows = self.ranges_of(division.node)[part]
            if rows.start == rows.stop:
                middle = rows.stop
            elif narrow != NULL:
                middle = self.divide_by_bytes(rows, narrow, goes_right, n_bins)
            else:
                middle = divide(&self.order[0], self.own_scratch(), rows,
                                &self.bins.wide[feature.slot, 0], goes_right)
            self.ranges_of(division.left)[part] = Range(rows.start, middle)
            self.ranges_of(division.left + 1)[part] = Range(middle, rows.stop)
        for i in range(first, last):
            self.marks[entry_rows[i]] = 0

    cdef void split(self, const Division* divisions, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t shard, k, n_rows = 0
        for k in range(n):
            n_rows += self.size(divisions[k].node)
        for shard in prange(self.n_shards, num_threads=self.n_threads, schedule="dynamic",
                            use_threads_if=n_rows >= MIN_ROWS_FOR_THREADS):
            for k in range(n):
                self.split_shard(shard, divisions[k])
        for k in range(n):
            self.count(divisions[k].left)
            self.sizes[divisions[k].left + 1] = (
                self.size(divisions[k].node) - self.size(divisions[k].left)
            )

    cdef void label_rows(self, const int32_t* leaves, const int32_t* labels, Py_ssize_t n_leaves,
                         int32_t* leaf_of_row) noexcept nogil:
        cdef Py_ssize_t shard, k, part, i
        cdef const uint32_t* order = &self.order[0]
        cdef int32_t label
        cdef Range rows
        for shard in prange(self.n_shards, num_threads=self.n_threads, schedule="dynamic",
                            use_threads_if=self.bins.n_rows >= MIN_ROWS_FOR_THREADS):
            # Clearing is the quickest way to bring the labels into the cache.
            rows = self.rows_of(shard)
            memset(leaf_of_row + rows.start, 0, (rows.stop - rows.start) * sizeof(int32_t))
            for k in range(n_leaves):
                label = labels[k]
                for part in range(2):
                    rows = self.ranges_of(leaves[k])[part * self.n_shards + shard]
                    for i in range(rows.start, rows.stop):
                        leaf_of_row[order[i]] = label
