"""The tree engine in two halves: one has some of the rows, and the other sees only their sums.

A flat histogram has the engine's cells, then every bin of each wide feature, then the node's total.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from sklearn_recsys.tree._bins cimport Bins, Feature
from sklearn_recsys.tree._fixed_point cimport RowSums
from sklearn_recsys.tree._histogram cimport HistogramBuilder, Order
from sklearn_recsys.tree._partition cimport Division, Partition
from sklearn_recsys.tree._planner cimport Planner
from sklearn_recsys.tree._splitter cimport Splitter
from sklearn_recsys.tree._sums cimport Sums

import numpy as np

from ._forest import Tree


@cython.final
cdef class Summer:
    """Follows splits that were decided elsewhere, and sums the rows of nodes."""

    cdef readonly RowSums row_sums
    cdef readonly object leaf_of_row, flat_features
    cdef readonly Py_ssize_t flat_size
    cdef Bins bins
    cdef Partition partition
    cdef HistogramBuilder builder
    cdef const int64_t[::1] wide_features, wide_offsets
    cdef const uint8_t[::1] allowed
    cdef int64_t[:, ::1] entry_sums
    cdef uint32_t[::1] entry_bins

    def __init__(self, Bins bins, Py_ssize_t max_nodes, counting, weights, int n_threads):
        self.bins = bins
        self.row_sums = RowSums(bins.n_rows, counting, weights, not bins.is_sparse, n_threads)
        self.partition = Partition(bins, max_nodes, n_threads)
        self.leaf_of_row = self.partition.leaf_of_row
        self.builder = HistogramBuilder(self.partition, self.row_sums)
        self.flat_features = features = np.array(bins.features)
        self.wide_features = wide = np.flatnonzero(features["offset"] < 0)
        sizes = features["n_values"][wide].astype(np.int64) + 1
        offsets = bins.histogram_size + np.cumsum(sizes) - sizes
        self.wide_offsets = features["offset"][wide] = offsets
        self.flat_size = bins.histogram_size + sizes.sum() + 1
        self.entry_sums = np.empty((bins.most_bins, 2), np.int64)
        self.entry_bins = np.empty(bins.most_bins, np.uint32)

    def start(self, scales, const uint8_t[::1] left_out, allowed):
        """Put all rows in the root, to sum the `allowed` features."""
        self.allowed = allowed
        self.builder.choose(allowed)
        self.row_sums.convert(scales)
        with nogil:
            self.partition.reset(&left_out[0] if left_out is not None else <const uint8_t*>NULL)

    def split(self, Py_ssize_t node, Py_ssize_t left, Py_ssize_t feature,
              const uint8_t[::1] goes_right):
        cdef Division division = Division(node, left, &self.bins.features[feature], &goes_right[0])
        with nogil:
            self.partition.split(&division, 1)

    def sum_into(self, Py_ssize_t node, int64_t[:, ::1] zeros):
        cdef Sums* histogram = <Sums*>&zeros[0, 0]
        cdef Sums* sums = <Sums*>&self.entry_sums[0, 0]
        cdef const Feature* feature
        cdef Py_ssize_t i, k
        cdef Order order = Order(node, histogram, NULL)
        with nogil:
            self.builder.build(&order, 1)
            for k in range(self.wide_features.shape[0]):
                if not self.allowed[self.wide_features[k]]:
                    continue
                feature = &self.bins.features[self.wide_features[k]]
                for i in range(self.builder.list_bins(node, feature, 0, sums, &self.entry_bins[0])):
                    histogram[self.wide_offsets[k] + self.entry_bins[i]] = sums[i]
            if node == 0:  # the others' totals follow from their parents' splits
                histogram[self.flat_size - 1] = self.builder.total(0, histogram)

    def label_rows(self, const int32_t[::1] leaves, const int32_t[::1] labels):
        cdef int32_t[::1] leaf_of_row = self.leaf_of_row
        with nogil:
            self.partition.label_rows(&leaves[0], &labels[0], leaves.shape[0], &leaf_of_row[0])


@cython.final
cdef class Chooser(Planner):
    """Chooses splits from flat histograms."""

    def __init__(self, features, bounds, bint is_sparse, rules, directions, max_depth, max_nodes):
        cdef Bins layout = Bins(0, features, bounds, False)
        layout.is_sparse = is_sparse
        builder = HistogramBuilder(Partition(layout, 1, 1), None)
        Planner.__init__(self, Splitter(builder, directions), rules, max_depth, max_nodes)

    def plant(self, scales, draw, const int64_t[:, ::1] root):
        self.start(scales, draw)
        self.add_root((<const Sums*>&root[root.shape[0] - 1, 0])[0])

    def may_split(self, Py_ssize_t node):
        return self.has_room(node)

    def hessian(self, Py_ssize_t node):
        return self.growing[node].search.total.hessian

    def gain(self, Py_ssize_t node, int64_t[:, ::1] histogram):
        """Find a leaf's best split. Return its gain as `Grower` compares them, or None."""
        self.growing[node].search.histogram = <Sums*>&histogram[0, 0]
        with nogil:
            self.find_splits(&node, 1)
        if self.growing[node].search.best.feature >= 0:
            return <float>self.growing[node].search.best.cut.score

    def split(self, Py_ssize_t node):
        """Return the left child, the feature, and for each of its bins whether it goes right."""
        left, feature = self.add_children(node), self.growing[node].search.best.feature
        cdef Py_ssize_t n_bins = self.bins.features[feature].n_values + 1
        return left, feature, (<char*>&self.goes_right[0])[:n_bins]

    def tree(self):
        nodes = self.node_array[:self.n_nodes].copy()
        return Tree(nodes, self.category_array[:self.n_categories].copy())
