"""Grows one tree on gradients and Hessians, without the GIL."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, ceil, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys.tree._bins cimport Bins, Feature
from sklearn_recsys.tree._cuts cimport midpoint
from sklearn_recsys.tree._frontier cimport Waiting, pop, push
from sklearn_recsys.tree._gain cimport Limits, Penalty, leaf_score, leaf_value
from sklearn_recsys.tree._histogram cimport HistogramBuilder
from sklearn_recsys.tree._node cimport Node
from sklearn_recsys.tree._partition cimport Partition
from sklearn_recsys.tree._pool cimport HistogramPool
from sklearn_recsys.tree._splitter cimport Search, Split, Splitter
from sklearn_recsys.tree._sums cimport Sums, minus

import numpy as np

from ._fixed_point import to_fixed_point
from ._forest import NODE, Tree

cdef enum:
    CELLS_BETWEEN_SIGNALS = 20_000_000


cdef struct Growing:
    Search search
    Split split
    Py_ssize_t depth, n_categories


@cython.final
cdef class Grower:
    """Fill `derivatives` with a weighted gradient and Hessian for each row, then call `grow`."""

    cdef readonly object derivatives, leaf_of_row
    cdef object rules, node_array, category_array
    cdef Bins bins
    cdef Partition partition
    cdef HistogramBuilder builder
    cdef Splitter splitter
    cdef Py_ssize_t max_depth, max_nodes, n_nodes, n_waiting, n_categories, n_cells
    cdef bint is_best_first
    cdef double min_gain, gradient_scale, hessian_scale
    cdef Node[::1] nodes
    cdef int32_t[::1] categories
    cdef uint8_t[::1] goes_right
    cdef Growing* growing
    cdef Waiting* waiting
    cdef HistogramPool pool

    def __init__(self, Bins bins, rules, directions, int n_threads):
        self.bins, self.rules = bins, rules
        self.max_depth = rules.max_depth or bins.n_rows
        most_leaves = min(bins.n_rows, 2 ** min(<object>self.max_depth, 31))
        self.is_best_first = (rules.max_leaf_nodes or most_leaves) < most_leaves
        self.max_nodes = 2 * min(rules.max_leaf_nodes or most_leaves, most_leaves, 2**30) - 1
        self.derivatives = np.empty((bins.n_rows, 2))
        self.partition = Partition(bins, self.max_nodes, n_threads)
        self.leaf_of_row = np.asarray(self.partition.scratch).view(np.int32)  # idle between trees
        self.builder = HistogramBuilder(self.partition, self.derivatives.view(np.int64))
        self.splitter = Splitter(self.builder, directions)
        self.nodes = self.node_array = np.empty(self.max_nodes, NODE)
        self.categories = self.category_array = np.empty(0, np.int32)
        self.goes_right = np.empty(bins.most_bins + 1, np.uint8)
        self.growing = <Growing*>allocate(self.max_nodes * sizeof(Growing))
        self.waiting = <Waiting*>allocate(self.max_nodes * sizeof(Waiting))
        self.pool = HistogramPool(bins.histogram_size, self.max_nodes)

    def __dealloc__(self):
        free(self.growing)
        free(self.waiting)

    def grow(self, const uint8_t[::1] left_out, const uint8_t[::1] allowed):
        """Return the tree, and fill `leaf_of_row`. This uses up `derivatives`.

        `left_out` marks the rows not to learn from, or is None. `allowed` marks the features.
        """
        cdef double largest_value
        cdef Search root
        rules = self.rules
        self.gradient_scale, self.hessian_scale = to_fixed_point(
            self.derivatives.view(np.int64), self.partition.n_shards
        )
        min_hessian = rules.min_hessian * self.hessian_scale * (1 - 1e-9)  # allow for rounding
        self.splitter.allowed = allowed
        self.splitter.penalty = Penalty(
            min(rules.l1 * self.gradient_scale, 1e100),
            min(rules.l2 * self.hessian_scale, 1e100),
            <int64_t>max(1, ceil(min(min_hessian, 2.0**62))),
        )
        self.min_gain = (sqrt(rules.min_gain / self.hessian_scale) * self.gradient_scale) ** 2
        largest_value = rules.largest_value * self.gradient_scale / self.hessian_scale
        self.n_nodes = self.n_waiting = self.n_categories = 0
        self.pool.recall_all()
        with nogil:
            self.partition.reset(&left_out[0] if left_out is not None else <const uint8_t*>NULL)
            root.node = 0
            self.build_histogram(&root)
            self.add_node(
                self.builder.total(0, root.histogram), Limits(-largest_value, largest_value), 0
            )
            self.growing[0].search.histogram = root.histogram
            self.consider(0)
            while self.n_waiting and self.n_nodes < self.max_nodes:
                self.n_waiting -= 1
                self.split(pop(self.waiting, self.n_waiting + 1))
        nodes = self.node_array[:self.n_nodes].copy()
        cdef int32_t[::1] leaves = np.flatnonzero(nodes["left"] == 0).astype(np.int32)
        cdef int32_t[::1] leaf_of_row = self.leaf_of_row
        with nogil:
            self.partition.label_rows(&leaves[0], leaves.shape[0], &leaf_of_row[0])
        return Tree(nodes, self.category_array[:self.n_categories].copy())

    cdef void release_histogram(self, Search* search) noexcept nogil:
        if search.histogram != NULL:
            self.pool.give_back(search.histogram)
            search.histogram = NULL

    cdef void add_node(self, Sums total, Limits limits, Py_ssize_t depth) noexcept nogil:
        cdef Node* node = &self.nodes[self.n_nodes]
        self.growing[self.n_nodes].search = Search(self.n_nodes, total, limits, NULL)
        self.growing[self.n_nodes].depth = depth
        memset(node, 0, sizeof(Node))
        node.value = (
            leaf_value(total, &self.splitter.penalty, limits) / self.gradient_scale
            * self.hessian_scale
        )
        node.weight = total.hessian / self.hessian_scale
        self.n_nodes += 1

    cdef bint may_split(self, Py_ssize_t node) noexcept nogil:
        return (
            self.n_nodes < self.max_nodes
            and self.growing[node].depth < self.max_depth
            and self.growing[node].search.total.hessian // 2 >= self.splitter.penalty.min_hessian
            and self.partition.size(node) > 1
        )

    cdef int build_histogram(self, Search* search) except -1 nogil:
        search.histogram = self.pool.borrow()
        self.builder.build(search.node, search.histogram)
        return 0

    cdef int consider(self, Py_ssize_t node) except -1 nogil:
        """Find a leaf's best split, and let the leaf wait its turn if there is one."""
        cdef Search* search = &self.growing[node].search
        cdef Split* split = &self.growing[node].split
        cdef const Penalty* penalty = &self.splitter.penalty
        cdef double own_score = leaf_score(
            search.total, leaf_value(search.total, penalty, search.limits), penalty
        )
        split.feature = -1
        if self.may_split(node):
            if search.histogram == NULL:
                self.build_histogram(search)
            split[0] = self.splitter.find(search, own_score + self.min_gain)
            self.check_signals(node)
        if split.feature >= 0:
            split.cut.score -= own_score
            if self.bins.features[split.feature].is_categorical:
                self.note_categories(node)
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

    cdef int note_categories(self, Py_ssize_t node) except -1 nogil:
        cdef Growing* leaf = &self.growing[node]
        cdef Py_ssize_t room = self.n_categories + self.bins.most_bins
        if room > self.categories.shape[0]:
            with gil:
                self.categories = self.category_array = np.resize(self.category_array, 2 * room)
        self.nodes[node].first_category = self.n_categories
        leaf.n_categories = self.splitter.list_categories(
            &leaf.search, &leaf.split, &self.categories[self.n_categories]
        )
        self.n_categories += leaf.n_categories
        return 0

    cdef void write_rule(self, Node* node, const Growing* leaf) noexcept nogil:
        """Record the split in terms of values in `node`, and in terms of bins in `goes_right`."""
        cdef const Split* split = &leaf.split
        cdef const Feature* feature = &self.bins.features[split.feature]
        cdef const double* bounds = &self.bins.bounds[0] + feature.first_bound
        cdef uint8_t* goes_right = &self.goes_right[0]
        cdef Py_ssize_t i, last = split.last_left_bin
        node.column, node.missing_left = feature.column, split.cut.missing_left
        node.gain = (sqrt(split.cut.score * self.hessian_scale) / self.gradient_scale) ** 2
        if feature.is_categorical:
            node.n_categories = leaf.n_categories
            memset(goes_right, not node.missing_left, feature.n_values + 1)
            for i in range(node.n_categories):
                goes_right[self.categories[node.first_category + i]] = node.missing_left
            return
        # The threshold lies in the middle of the gap between the two sides' values.
        if split.first_right_bin == feature.n_values:
            last, node.threshold = feature.n_values - 1, INFINITY
        elif self.bins.is_exact:
            node.threshold = midpoint(bounds[last], bounds[split.first_right_bin])
            while bounds[last + 1] <= node.threshold:
                last += 1
        else:
            last = (last + split.first_right_bin - 1) // 2
            node.threshold = bounds[last]
        memset(goes_right, False, last + 1)
        memset(goes_right + last + 1, True, feature.n_values - last - 1)
        goes_right[feature.n_values] = not node.missing_left

    cdef int split(self, Py_ssize_t node) except -1 nogil:
        cdef Growing* parent = &self.growing[node]
        cdef Py_ssize_t left = self.n_nodes, smaller, larger
        cdef Sums left_sums = parent.split.cut.left
        cdef Sums right_sums = minus(parent.search.total, left_sums)
        cdef Limits limits = parent.search.limits, left_limits = limits, right_limits = limits
        cdef int direction = self.splitter.directions[parent.split.feature]
        cdef double middle = (
            leaf_value(left_sums, &self.splitter.penalty, limits)
            + leaf_value(right_sums, &self.splitter.penalty, limits)
        ) / 2
        if direction > 0:
            left_limits.high = right_limits.low = middle
        elif direction < 0:
            left_limits.low = right_limits.high = middle
        self.nodes[node].left = left
        self.write_rule(&self.nodes[node], parent)
        self.partition.split(node, left, &self.bins.features[parent.split.feature],
                             &self.goes_right[0])
        self.add_node(left_sums, left_limits, parent.depth + 1)
        self.add_node(right_sums, right_limits, parent.depth + 1)

        smaller = left + (self.partition.size(left + 1) < self.partition.size(left))
        larger = 2 * left + 1 - smaller
        if parent.search.histogram != NULL and self.may_split(larger):
            self.build_histogram(&self.growing[smaller].search)
            self.builder.subtract(parent.search.histogram, self.growing[smaller].search.histogram)
            self.growing[larger].search.histogram = parent.search.histogram
        else:
            self.release_histogram(&parent.search)
        self.consider(left)
        self.consider(left + 1)
        return 0
