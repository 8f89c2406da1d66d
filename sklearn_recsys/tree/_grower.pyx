"""Grows one tree on gradients and Hessians, without the GIL.

The tree is that of splitting one leaf at a time. But threads split a wave of leaves at once, so as
to meet less often: the one that is due, and those that are likely to follow. A leaf's best split
does not depend on when it is made, and splits that never fall due are dropped at the end.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys.tree._bins cimport Bins, Feature
from sklearn_recsys.tree._fixed_point cimport RowSums
from sklearn_recsys.tree._frontier cimport Waiting, pop, push
from sklearn_recsys.tree._histogram cimport MOST_NODES, HistogramBuilder, Order
from sklearn_recsys.tree._node cimport Node
from sklearn_recsys.tree._partition cimport Division, Partition
from sklearn_recsys.tree._planner cimport Planner
from sklearn_recsys.tree._splitter cimport Search, Splitter
from sklearn_recsys.tree._sums cimport Sums

import numpy as np

from ._forest import NODE, Tree

cdef enum:
    CELLS_BETWEEN_SIGNALS = 20_000_000
    BINS_PER_LISTED_ROW = 3
    POOL_BYTES = 256 << 20
    WAVE_BYTES = 2 << 20  # of histograms, for each thread but one. Large ones need no company.

# Over the gain at which a tree is expected to end. At 0.9, up to a sixth of the rows were summed
# for splits that never fell due, on four data sets. Past 1.1, waves shrink and little is saved.
cdef double MARGIN = 1.1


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

    cdef Py_ssize_t n_free(self) noexcept nogil:
        return self.capacity - self.n_lent


@cython.final
cdef class Grower(Planner):
    """Give `row_sums` a weighted gradient and Hessian for each row, then call `grow`.

    Nodes are numbered as they are made. `kept` lists those that fell due, in the tree's own order.
    """

    cdef readonly RowSums row_sums
    cdef readonly object leaf_of_row
    cdef Partition partition
    cdef HistogramBuilder builder
    cdef HistogramPool pool
    cdef Py_ssize_t most_kept, n_kept, largest_wave, n_cells, few_rows
    cdef bint is_best_first
    cdef int32_t[::1] kept, kept_lefts
    cdef uint8_t[:, ::1] sides  # the `goes_right` of each split of a wave
    cdef Py_ssize_t n_waiting, n_unsplit
    cdef Waiting* waiting  # kept leaves, by their place in `kept`
    cdef Waiting* unsplit  # all leaves that have a split, which waves are filled from
    cdef double[::1] promises  # the priority of each there
    cdef double cutoff, last_cutoff  # that of the latest split kept, in this tree and in the last

    def __init__(self, Bins bins, rules, directions, weights, int n_threads):
        max_depth, max_leaves, self.is_best_first = rules.shape_for(bins.n_rows)
        self.most_kept = 2 * max_leaves - 1
        cdef Py_ssize_t max_nodes = self.most_kept * (1 + (self.is_best_first and n_threads > 1))
        self.row_sums = RowSums(bins.n_rows, rules.counting, weights, not bins.is_sparse, n_threads)
        self.partition = Partition(bins, max_nodes, n_threads)
        self.leaf_of_row = self.partition.leaf_of_row
        # Cells spare a feature its rows in the larger child, if an average leaf would fill them.
        self.builder = HistogramBuilder(self.partition, self.row_sums, bins.n_rows // max_leaves)
        Planner.__init__(self, Splitter(self.builder, directions), rules, max_depth, max_nodes)
        self.pool = HistogramPool(self.builder.size, max_nodes)
        cdef Py_ssize_t n_cached = (n_threads - 1) * <Py_ssize_t>WAVE_BYTES // self.pool.n_bytes
        self.largest_wave = max(min(n_cached, MOST_NODES // 2, self.pool.capacity // 4), 1)
        self.sides = np.empty((self.largest_wave, bins.most_bins + 1), np.uint8)
        self.kept, self.kept_lefts = np.empty((2, self.most_kept), np.int32)
        self.promises = np.empty(max_nodes)
        self.waiting = <Waiting*>allocate(2 * max_nodes * sizeof(Waiting))
        self.unsplit = self.waiting + max_nodes
        # So few rows would leave a histogram mostly empty, and it is quicker to go without.
        if bins.narrow.shape[0]:
            features = np.asarray(bins.features)
            n_bins = features["n_values"][features["offset"] >= 0].mean()
            self.few_rows = int(n_bins) // BINS_PER_LISTED_ROW

    def __dealloc__(self):
        free(self.waiting)

    def grow(self, const uint8_t[::1] left_out, draw):
        """Return the tree, and fill `leaf_of_row`.

        `left_out` marks the rows not to learn from, or is None.
        """
        cdef Order root
        scales = self.row_sums.measure().scales(self.bins.n_rows)
        self.row_sums.convert(scales)
        self.start(scales, draw)
        self.builder.choose(draw.allowed)
        self.n_kept = self.n_waiting = self.n_unsplit = 0
        self.last_cutoff = self.cutoff
        self.pool.recall_all()
        with nogil:
            self.partition.reset(&left_out[0] if left_out is not None else <const uint8_t*>NULL)
            root = Order(0, self.pool.borrow(), NULL)
            self.builder.build(&root, 1)
            self.add_root(self.builder.total(0, root.histogram))
            self.growing[0].search.histogram, self.promises[0] = root.histogram, INFINITY
            self.search_leaves(0)
            self.keep(0)
            while self.n_waiting and self.n_kept < self.most_kept:
                self.n_waiting -= 1
                self.keep_split(pop(self.waiting, self.n_waiting + 1))
        return self.finish()

    cdef void keep(self, Py_ssize_t node) noexcept nogil:
        """Add a leaf to the tree, and let it wait its turn if it has a split."""
        cdef const Search* search = &self.growing[node].search
        self.kept[self.n_kept], self.kept_lefts[self.n_kept] = node, 0
        if search.best.feature >= 0:
            # Without a binding limit on leaves, depth first holds the fewest histograms.
            # Single precision lets near-ties go to the older leaf.
            push(self.waiting, self.n_waiting, Waiting(
                <float>search.best.cut.score if self.is_best_first else <double>self.n_kept,
                self.n_kept,
            ))
            self.n_waiting += 1
        self.n_kept += 1

    cdef int keep_split(self, Py_ssize_t place) except -1 nogil:
        cdef Py_ssize_t node = self.kept[place]
        if not self.nodes[node].left:
            self.split_wave(node)
        self.kept_lefts[place], self.cutoff = self.n_kept, self.promises[node]
        self.keep(self.nodes[node].left)
        self.keep(self.nodes[node].left + 1)
        return 0

    cdef object finish(self):
        """Return the kept nodes as a tree, and label the rows with its leaves."""
        nodes = np.zeros(self.n_kept, NODE)
        cdef Node[::1] tree = nodes
        cdef int32_t[:, ::1] leaves = np.empty((2, self.n_kept), np.int32)
        cdef int32_t[::1] leaf_of_row = self.leaf_of_row
        cdef Py_ssize_t place, n_leaves = 0
        cdef const Node* made
        with nogil:
            for place in range(self.n_kept):
                made = &self.nodes[self.kept[place]]
                if self.kept_lefts[place]:
                    tree[place] = made[0]
                    tree[place].left = self.kept_lefts[place]
                else:
                    tree[place].value, tree[place].weight = made.value, made.weight
                    leaves[0, n_leaves], leaves[1, n_leaves] = self.kept[place], place
                    n_leaves += 1
            self.partition.label_rows(&leaves[0, 0], &leaves[1, 0], n_leaves, &leaf_of_row[0])
        return Tree(nodes, self.category_array[:self.n_categories].copy())

    cdef Division divide(self, Py_ssize_t node, Py_ssize_t place) noexcept nogil:
        """Give a leaf its children. `place` is its own in the wave."""
        cdef const Feature* feature = &self.bins.features[self.growing[node].search.best.feature]
        cdef Py_ssize_t left = self.add_children(node)
        self.promises[left] = self.promises[left + 1] = self.promises[node]
        memcpy(&self.sides[place, 0], &self.goes_right[0], feature.n_values + 1)
        return Division(node, left, feature, &self.sides[place, 0])

    cdef Py_ssize_t n_to_risk(self) noexcept nogil:
        """How many leaves may be split ahead of their turn, under a binding limit on leaves.

        Half of the remaining splits are left to the children. Of the splits that were made ahead
        already, half are expected to fall due.
        """
        cdef Py_ssize_t n_remaining = (self.most_kept - self.n_kept) // 2
        cdef Py_ssize_t n_ahead = (self.n_nodes - self.n_kept) // 2
        cdef Py_ssize_t room = (self.max_nodes - self.n_nodes) // 2 - n_remaining
        return min((2 * n_remaining - n_ahead) // 4, room)

    cdef int split_wave(self, Py_ssize_t due) except -1 nogil:
        cdef Division[MOST_NODES] wave
        cdef double least = 0
        cdef Py_ssize_t node, n = 1, first_child = self.n_nodes
        cdef Py_ssize_t most = min(self.largest_wave, self.pool.n_free() // 2)
        if self.is_best_first:  # a tree ends near the gain that the last one ended at
            most = min(most, 1 + self.n_to_risk())
            least = MARGIN * min(self.promises[due], self.last_cutoff)
        wave[0] = self.divide(due, 0)
        while n < most and self.n_unsplit and self.unsplit[0].priority >= least:
            self.n_unsplit -= 1
            node = pop(self.unsplit, self.n_unsplit + 1)
            if not self.nodes[node].left:
                wave[n] = self.divide(node, n)
                n += 1
        self.partition.split(wave, n)
        if self.n_kept + 2 < self.most_kept:
            self.sum_children(wave, n)
            self.search_leaves(first_child)
        return 0

    cdef bint may_split(self, Py_ssize_t node) noexcept nogil:
        return self.has_room(node) and self.partition.size(node) > 1

    cdef bint needs_histogram(self, Py_ssize_t node) noexcept nogil:
        return self.may_split(node) and self.partition.size(node) > self.few_rows

    cdef void release_histogram(self, Search* search) noexcept nogil:
        if search.histogram != NULL:
            self.pool.give_back(search.histogram)
            search.histogram = NULL

    cdef int sum_children(self, const Division* wave, Py_ssize_t n) except -1 nogil:
        """The larger child gets the parent's histogram, if there is one, less the smaller's."""
        cdef Order[MOST_NODES] orders
        cdef Py_ssize_t k, child, left, smaller, larger, n_orders = 0
        cdef Search* parent
        for k in range(n):
            parent, left = &self.growing[wave[k].node].search, wave[k].left
            smaller = left + (self.partition.size(left + 1) < self.partition.size(left))
            larger = 2 * left + 1 - smaller
            if parent.histogram != NULL and self.needs_histogram(larger):
                self.growing[larger].search.histogram = parent.histogram
                orders[n_orders] = Order(smaller, self.pool.borrow(), parent.histogram)
                n_orders += 1
                continue
            self.release_histogram(parent)
            for child in range(left, left + 2):
                if self.needs_histogram(child):
                    orders[n_orders] = Order(child, self.pool.borrow(), NULL)
                    n_orders += 1
        for k in range(n_orders):
            self.growing[orders[k].node].search.histogram = orders[k].histogram
        self.builder.build(orders, n_orders)
        return 0

    cdef int search_leaves(self, Py_ssize_t first) except -1 nogil:
        """Find the best splits of the nodes from `first` on."""
        cdef Py_ssize_t[MOST_NODES] leaves
        cdef Py_ssize_t node, k, n = 0
        cdef Search* search
        cdef double gain
        for node in range(first, self.n_nodes):
            if not self.needs_histogram(node):
                self.release_histogram(&self.growing[node].search)
            if self.may_split(node):
                leaves[n], n = node, n + 1
                self.check_signals(node)
        if n:
            self.find_splits(leaves, n)
        for k in range(n):
            node, search = leaves[k], &self.growing[leaves[k]].search
            if search.best.feature >= 0:
                gain = search.best.cut.score / self.gradient_scale * self.hessian_scale
                gain /= self.gradient_scale
                # A split falls due no sooner than the weakest one above it.
                self.promises[node] = min(self.promises[node], gain) if self.is_best_first else node
                push(self.unsplit, self.n_unsplit, Waiting(self.promises[node], node))
                self.n_unsplit += 1
            if search.best.feature < 0 or self.pool.n_free() < 2 * self.largest_wave:
                self.release_histogram(search)
        return 0

    cdef int check_signals(self, Py_ssize_t node) except -1 nogil:
        self.n_cells += self.builder.size + self.bins.most_bins
        self.n_cells += self.partition.size(node) * self.bins.features.shape[0]
        if self.n_cells > CELLS_BETWEEN_SIGNALS:
            self.n_cells = 0
            with gil:
                PyErr_CheckSignals()
        return 0
