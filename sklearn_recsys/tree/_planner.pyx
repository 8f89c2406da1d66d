"""Decides a tree's splits and values from the sums of its nodes, wherever their rows are."""

from libc.math cimport INFINITY, ceil, sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.tree._bins cimport Feature
from sklearn_recsys.tree._cuts cimport midpoint
from sklearn_recsys.tree._gain cimport Penalty, leaf_score, leaf_value
from sklearn_recsys.tree._histogram cimport MOST_NODES
from sklearn_recsys.tree._splitter cimport Split
from sklearn_recsys.tree._sums cimport minus

import numpy as np

from ._forest import NODE


cdef class Planner:
    """A subclass supplies the histograms, and chooses the order in which leaves are split."""

    def __init__(self, Splitter splitter, rules, Py_ssize_t max_depth, Py_ssize_t max_nodes):
        self.splitter, self.bins, self.rules = splitter, splitter.bins, rules
        self.screen = Screen(rules, np.asarray(self.bins.features)["column"], max_nodes)
        least, smoothing, most = rules.for_categories()
        self.set_shares = SetRules(least * (1 - 1e-6), smoothing, most)
        self.max_depth, self.max_nodes = max_depth, max_nodes
        self.nodes = self.node_array = np.empty(max_nodes, NODE)
        self.categories = self.category_array = np.empty(0, np.int32)
        self.goes_right = np.empty(self.bins.most_bins + 1, np.uint8)
        self.growing = <Growing*>allocate(max_nodes * sizeof(Growing))

    def __dealloc__(self):
        free(self.growing)

    cdef int start(self, scales, draw) except -1:
        """Begin a tree, and turn the rules into its fixed-point units."""
        cdef double largest_value
        rules = self.rules
        self.gradient_scale, self.hessian_scale = scales.gradient, scales.hessian
        min_hessian = rules.min_hessian * self.hessian_scale * (1 - 1e-9)  # allow for rounding
        self.screen.start(draw)
        self.splitter.penalty = Penalty(
            min(rules.l1 * self.gradient_scale, 1e100),
            min(rules.l2 * self.hessian_scale, 1e100),
            <int64_t>max(1, ceil(min(min_hessian, 2.0**62))),
            0 if scales.is_short else rules.counting.min_count,
            2**rules.counting.n_bits - 1,
        )
        self.min_gain = (sqrt(rules.min_gain / self.hessian_scale) * self.gradient_scale) ** 2
        largest_value = rules.largest_value * self.gradient_scale / self.hessian_scale
        self.root_limits = Limits(-largest_value, largest_value)
        self.n_nodes = self.n_categories = 0
        return 0

    cdef void add_root(self, Sums total) noexcept nogil:
        """As in LightGBM, the rows of a category are estimated from its Hessians."""
        self.splitter.set_rules = self.set_shares
        self.splitter.set_rules.min_hessian *= total.hessian
        self.splitter.set_rules.smoothing *= total.hessian
        self.add_node(total, self.root_limits, 0)

    cdef void add_node(self, Sums total, Limits limits, Py_ssize_t depth) noexcept nogil:
        cdef Node* node = &self.nodes[self.n_nodes]
        cdef Search* search = &self.growing[self.n_nodes].search
        search.node, search.total, search.limits = self.n_nodes, total, limits
        search.histogram, search.best.feature = NULL, -1
        self.growing[self.n_nodes].depth = depth
        memset(node, 0, sizeof(Node))
        node.value = (
            leaf_value(total, &self.splitter.penalty, limits) / self.gradient_scale
            * self.hessian_scale
        )
        node.weight = total.hessian / self.hessian_scale
        self.n_nodes += 1

    cdef bint has_room(self, Py_ssize_t node) noexcept nogil:
        cdef const Penalty* penalty = &self.splitter.penalty
        cdef int64_t hessian = self.growing[node].search.total.hessian
        return (
            self.n_nodes < self.max_nodes
            and self.growing[node].depth < self.max_depth
            and hessian // 2 >= penalty.min_hessian
            and (hessian & penalty.count_mask) // 2 >= penalty.min_count
        )

    cdef int find_splits(self, const Py_ssize_t* leaves, Py_ssize_t n) except -1 nogil:
        """Record the best split of up to `MOST_NODES` leaves. Its score becomes its gain."""
        cdef const Penalty* penalty = &self.splitter.penalty
        cdef Search* searches[MOST_NODES]
        cdef double[MOST_NODES] own_scores
        cdef Search* search
        cdef Py_ssize_t k
        for k in range(n):
            searches[k] = search = &self.growing[leaves[k]].search
            own_scores[k] = leaf_score(
                search.total, leaf_value(search.total, penalty, search.limits), penalty
            )
            search.bar = own_scores[k] + self.min_gain
            search.allowed = self.screen.mark(leaves[k], k)
        self.splitter.find(searches, n)
        for k in range(n):
            if searches[k].best.feature >= 0:
                searches[k].best.cut.score -= own_scores[k]
                if self.bins.features[searches[k].best.feature].is_categorical:
                    self.note_categories(leaves[k])
        return 0

    cdef int note_categories(self, Py_ssize_t node) except -1 nogil:
        cdef Growing* leaf = &self.growing[node]
        cdef Py_ssize_t room = self.n_categories + self.bins.most_bins
        if room > self.categories.shape[0]:
            with gil:
                self.categories = self.category_array = np.resize(self.category_array, 2 * room)
        self.nodes[node].first_category = self.n_categories
        leaf.n_categories = self.splitter.list_categories(
            &leaf.search, &self.categories[self.n_categories]
        )
        self.n_categories += leaf.n_categories
        return 0

    cdef void write_rule(self, Node* node, const Growing* leaf) noexcept nogil:
        """Record the split in terms of values in `node`, and in terms of bins in `goes_right`."""
        cdef const Split* split = &leaf.search.best
        cdef const Feature* feature = &self.bins.features[split.feature]
        cdef const double* bounds = <double*>address_of(self.bins.bounds) + feature.first_bound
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

    cdef Py_ssize_t add_children(self, Py_ssize_t node) noexcept nogil:
        """Make the split that was found, which fills `goes_right`. Return the left child."""
        cdef Growing* parent = &self.growing[node]
        cdef Py_ssize_t left = self.n_nodes
        cdef Sums left_sums = parent.search.best.cut.left
        cdef Sums right_sums = minus(parent.search.total, left_sums)
        cdef Limits limits = parent.search.limits, left_limits = limits, right_limits = limits
        cdef int direction = self.splitter.directions[parent.search.best.feature]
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
        self.screen.add_children(node, left, parent.search.best.feature)
        self.add_node(left_sums, left_limits, parent.depth + 1)
        self.add_node(right_sums, right_limits, parent.depth + 1)
        return left
