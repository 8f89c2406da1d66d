"""Grows one tree on gradients and Hessians, without the GIL."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys.tree._bins cimport Bins
from sklearn_recsys.tree._frontier cimport Waiting, pop, push
from sklearn_recsys.tree._histogram cimport HistogramBuilder
from sklearn_recsys.tree._partition cimport Partition
from sklearn_recsys.tree._planner cimport Growing, Planner
from sklearn_recsys.tree._splitter cimport Search, Split, Splitter
from sklearn_recsys.tree._sums cimport Sums

import numpy as np

from ._fixed_point import add_counts, largest_sizes, scales_for, to_fixed_point
from ._forest import Tree

cdef enum:
    CELLS_BETWEEN_SIGNALS = 20_000_000
    BINS_PER_LISTED_ROW = 3
    POOL_BYTES = 256 << 20


@cython.final
cdef class HistogramPool:
    """Histograms, reused from node to node and from tree to tree, within a budget."""

    cdef Py_ssize_t n_bytes, capacity, n_made, n_lent
    cdef Sums** made
    cdef Sums** spare  # from `n_lent` to `n_made`

    def __init__(self, Py_ssize_t histogram_size, Py_ssize_t max_nodes):
        self.n_bytes = histogram_size * sizeof(Sums)
        self.capacity = 3 + min(max_nodes, POOL_BYTES // self.n_bytes)
        self.made = <Sums**>allocate(2 * self.capacity * sizeof(Sums*))
        self.spare = self.made + self.capacity

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.n_made):
            free(self.made[i])
        free(self.made)

    cdef Sums* borrow(self) except NULL nogil:
        if self.n_lent == self.n_made:
            with gil:
                self.made[self.n_made] = self.spare[self.n_made] = <Sums*>allocate(self.n_bytes)
            self.n_made += 1
        self.n_lent += 1
        return self.spare[self.n_lent - 1]

    cdef void give_back(self, Sums* histogram) noexcept nogil:
        self.n_lent -= 1
        self.spare[self.n_lent] = histogram

    cdef void recall_all(self) noexcept nogil:
        self.n_lent = 0
        memcpy(self.spare, self.made, self.n_made * sizeof(Sums*))

    cdef bint is_low(self) noexcept nogil:
        """Whether a waiting leaf must give up its histogram, to leave two for the next split."""
        return self.n_lent > self.capacity - 2


@cython.final
cdef class Grower(Planner):
    """Fill `derivatives` with a weighted gradient and Hessian for each row, then call `grow`."""

    cdef readonly object derivatives, leaf_of_row
    cdef object counts
    cdef Partition partition
    cdef HistogramBuilder builder
    cdef Py_ssize_t n_waiting, n_cells, few_rows
    cdef bint is_best_first
    cdef Waiting* waiting
    cdef HistogramPool pool

    def __init__(self, Bins bins, rules, directions, weights, int n_threads):
        self.counts = rules.counting.counts(weights, bins.n_rows)
        max_depth, max_leaves, self.is_best_first = rules.shape_for(bins.n_rows)
        max_nodes = 2 * max_leaves - 1
        self.derivatives = np.empty((bins.n_rows, 2))
        self.partition = Partition(bins, max_nodes, n_threads)
        self.leaf_of_row = np.asarray(self.partition.scratch).view(np.int32)  # idle between trees
        self.builder = HistogramBuilder(self.partition, self.derivatives.view(np.int64))
        Planner.__init__(self, Splitter(self.builder, directions), rules, max_depth, max_nodes)
        self.waiting = <Waiting*>allocate(max_nodes * sizeof(Waiting))
        self.pool = HistogramPool(bins.histogram_size, max_nodes)
        # So few rows would leave a histogram mostly empty, and it is quicker to go without.
        if bins.narrow_offsets.shape[0]:
            features = np.asarray(bins.features)
            n_bins = features["n_values"][features["offset"] >= 0].mean()
            self.few_rows = int(n_bins) // BINS_PER_LISTED_ROW

    def __dealloc__(self):
        free(self.waiting)

    def grow(self, const uint8_t[::1] left_out, draw):
        """Return the tree, and fill `leaf_of_row`. This uses up `derivatives`.

        `left_out` marks the rows not to learn from, or is None.
        """
        cdef Search root
        pairs, n_threads = self.derivatives.view(np.int64), self.partition.n_shards
        scales = scales_for(largest_sizes(pairs, n_threads), self.bins.n_rows)
        to_fixed_point(pairs, *scales, n_threads)
        add_counts(pairs, self.counts, self.rules.counting.n_bits)
        self.start(scales, draw)
        self.builder.choose(draw.allowed)
        self.n_waiting = 0
        self.pool.recall_all()
        with nogil:
            self.partition.reset(&left_out[0] if left_out is not None else <const uint8_t*>NULL)
            root.node = 0
            self.build_histogram(&root, NULL)
            self.add_root(self.builder.total(0, root.histogram))
            self.growing[0].search.histogram = root.histogram
            self.consider(0)
            while self.n_waiting and self.n_nodes < self.max_nodes:
                self.n_waiting -= 1
                self.split(pop(self.waiting, self.n_waiting + 1))
        nodes = self.node_array[:self.n_nodes].copy()
        cdef int32_t[::1] leaves = np.flatnonzero(nodes["left"] == 0).astype(np.int32)
        cdef int32_t[::1] leaf_of_row = self.leaf_of_row
        with nogil:
            self.partition.label_rows(&leaves[0], &leaves[0], leaves.shape[0], &leaf_of_row[0])
        return Tree(nodes, self.category_array[:self.n_categories].copy())

    cdef void release_histogram(self, Search* search) noexcept nogil:
        if search.histogram != NULL:
            self.pool.give_back(search.histogram)
            search.histogram = NULL

    cdef bint may_split(self, Py_ssize_t node) noexcept nogil:
        return self.has_room(node) and self.partition.size(node) > 1

    cdef int build_histogram(self, Search* search, Sums* parent) except -1 nogil:
        search.histogram = self.pool.borrow()
        self.builder.build(search.node, search.histogram, parent)
        return 0

    cdef int consider(self, Py_ssize_t node) except -1 nogil:
        """Find a leaf's best split, and let the leaf wait its turn if there is one."""
        cdef Search* search = &self.growing[node].search
        cdef Split* split = &self.growing[node].split
        split.feature = -1
        if self.may_split(node):
            if self.partition.size(node) <= self.few_rows:
                self.release_histogram(search)
            elif search.histogram == NULL:
                self.build_histogram(search, NULL)
            self.find_split(node)
            self.check_signals(node)
        if split.feature >= 0:
            # Without a binding limit on leaves, depth first holds the fewest histograms.
            # Single precision lets near-ties go to the older leaf.
            push(self.waiting, self.n_waiting,
                 Waiting(<float>split.cut.score if self.is_best_first else <double>node, node))
            self.n_waiting += 1
        if split.feature < 0 or self.pool.is_low():
            self.release_histogram(search)
        return 0

    cdef int check_signals(self, Py_ssize_t node) except -1 nogil:
        self.n_cells += self.bins.histogram_size + self.bins.most_bins
        self.n_cells += self.partition.size(node) * self.bins.features.shape[0]
        if self.n_cells > CELLS_BETWEEN_SIGNALS:
            self.n_cells = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef int split(self, Py_ssize_t node) except -1 nogil:
        cdef Growing* parent = &self.growing[node]
        cdef Py_ssize_t left = self.add_children(node), smaller, larger
        self.partition.split(node, left, &self.bins.features[parent.split.feature],
                             &self.goes_right[0])
        smaller = left + (self.partition.size(left + 1) < self.partition.size(left))
        larger = 2 * left + 1 - smaller
        if (parent.search.histogram != NULL and self.may_split(larger)
                and self.partition.size(larger) > self.few_rows):
            self.build_histogram(&self.growing[smaller].search, parent.search.histogram)
            self.growing[larger].search.histogram = parent.search.histogram
        else:
            self.release_histogram(&parent.search)
        self.consider(left)
        self.consider(left + 1)
        return 0
