"""A tree while it is grown and pruned: nodes are added, given rows, and split."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, log2
from libc.string cimport memcpy, memset

from sklearn_recsys.decision_tree._node cimport (
    ABSOLUTE_ERROR, GINI, MAX_EMPTY_BRANCHES, MISSING, OTHERS, SQUARED_ERROR, VALUES, branch_of,
    value_at,
)
from sklearn_recsys.decision_tree._sample cimport Entry

import numpy as np

from sklearn_recsys._core.blocks import blocks
from sklearn_recsys._core.memory import check_fits_in_memory
from sklearn_recsys.decision_tree._structure import NODE
from sklearn_recsys.tree._keys cimport key_of, position_of, sort_keys, value_of

CRITERIA = ["gini", "entropy", "squared_error", "poisson", "absolute_error"]
CURE = "Limit the tree with max_depth or min_samples_leaf."


cdef object enlarged(view, Py_ssize_t n_used, Py_ssize_t n_needed):
    array = np.asarray(view)
    larger = np.empty((2 * n_needed, *array.shape[1:]), array.dtype)
    for block in blocks(n_used, array.strides[0]):
        larger[block] = array[block]
        PyErr_CheckSignals()
    return larger


@cython.final
cdef class Draft:
    """A node's `sums` are its class weights or its predictions. An empty node has its parent's.

    `n_values` counts the categories by column. The targets are matrices.
    """

    def __init__(self, rules, n_classes, dict n_values, targets, validation_targets):
        n_sums, n_rows = n_classes or targets.shape[1], max(len(targets), len(validation_targets))
        self.criterion, self.spreads = CRITERIA.index(rules.criterion), rules.is_c45
        self.n_sums, self.n_values = n_sums, n_values
        self.validation_targets = validation_targets
        if self.criterion > SQUARED_ERROR or targets.shape[1] > 1:
            self.amounts = Amounts(self.criterion, targets)
        self.nodes, self.sums = np.empty(64, NODE), np.empty((64, n_sums))
        self.categories = np.empty(64, np.int32)
        self.keys = np.empty(2 * n_rows, np.uint64)
        self.spare_entries = np.empty((n_rows, sizeof(Entry) // sizeof(double)))
        self.spare_sums = np.empty(n_sums)

    def arrays(self):
        """The nodes, their sums and their sets, with whatever pruning has cut off."""
        nodes, sums = np.asarray(self.nodes), np.asarray(self.sums)
        return nodes[:self.n_nodes], sums[:self.n_nodes], np.asarray(self.categories)

    cdef Py_ssize_t add_nodes(self, Py_ssize_t n) except -1:
        """Add blank leaves, and return the first."""
        cdef Py_ssize_t first = self.n_nodes
        if first + n > self.nodes.shape[0]:
            if first + n >= 2**30:
                raise ValueError(f"The tree has reached the limit of 2**30 nodes. {CURE}")
            check_fits_in_memory(
                3 * (first + n) * (sizeof(Node) + 8 * self.n_sums), "The tree", CURE
            )
            self.nodes = enlarged(self.nodes, first, first + n)
            self.sums = enlarged(self.sums, first, first + n)
        memset(&self.nodes[first], 0, n * sizeof(Node))
        memset(&self.sums[first, 0], 0, n * self.n_sums * sizeof(double))
        self.n_nodes += n
        return first

    cdef int add_set(self, Py_ssize_t node, codes) except -1:
        if self.n_categories + len(codes) > self.categories.shape[0]:
            self.categories = enlarged(
                self.categories, self.n_categories, self.n_categories + len(codes)
            )
        self.nodes[node].first_category = self.n_categories
        self.nodes[node].n_categories = len(codes)
        for code in codes:
            self.categories[self.n_categories] = code
            self.n_categories += 1
        return 0

    cdef void copy_split(self, Py_ssize_t source, Py_ssize_t node) noexcept:
        """The node takes the question and the children of the source, and keeps its own rows."""
        cdef Node own = self.nodes[node]
        self.nodes[node] = self.nodes[source]
        self.nodes[node].weight, self.nodes[node].impurity = own.weight, own.impurity
        self.nodes[node].code, self.nodes[node].n_rows = own.code, own.n_rows

    cdef int describe(self, Py_ssize_t node, Sample sample, Py_ssize_t parent) except -1:
        """Add a sample to a node's sums, and set its weight and impurity."""
        cdef double* sums = &self.sums[node, 0]
        cdef double share, weight = 0, impurity = 0
        cdef Py_ssize_t k
        if self.amounts is not None:
            weight = sample.own_weight()
            impurity = self.amounts.describe(sample.entries, sample.size, weight, sums)
        elif self.criterion == SQUARED_ERROR:
            weight = sample.own_weight()
            sums[0] = sample.mean_power(0, 1, weight)
            sums[0] += sample.mean_power(sums[0], 1, weight)  # takes out the rounding
            impurity = sample.mean_power(sums[0], 2, weight)
        else:
            sample.add_class_weights(sums, 1)
            for k in range(self.n_sums):
                weight += sums[k]
            for k in range(self.n_sums):
                share = sums[k] / weight
                if share > 0:
                    impurity += share * (1 - share if self.criterion == GINI else -log2(share))
        if weight == 0:
            memcpy(sums, &self.sums[parent, 0], self.n_sums * sizeof(double))
        self.nodes[node].weight, self.nodes[node].impurity = weight, impurity
        self.nodes[node].n_rows += sample.size
        return PyErr_CheckSignals()

    cdef double prediction(self, Py_ssize_t node) noexcept:
        """What a monotonic constraint holds: the prediction, or the second class's share."""
        if self.criterion >= SQUARED_ERROR:
            return self.sums[node, 0]
        return self.sums[node, 1] / self.nodes[node].weight

    cdef Py_ssize_t majority(self, Py_ssize_t node) noexcept:
        cdef Py_ssize_t k, best = 0
        for k in range(1, self.n_sums):
            if self.sums[node, k] > self.sums[node, best]:
                best = k
        return best

    cdef double loss_on(self, Py_ssize_t node, Sample sample) noexcept:
        """The weight that the node would get wrong as a leaf, or its scaled error in amounts."""
        cdef double error, loss = 0
        cdef Py_ssize_t i, k
        if self.amounts is not None:
            for i in range(sample.size):
                for k in range(self.n_sums):
                    error = self.validation_targets[sample.entries[i].row, k] - self.sums[node, k]
                    error = fabs(error) if self.criterion == ABSOLUTE_ERROR else error * error
                    loss += sample.entries[i].weight / self.nodes[0].weight * error
            return loss
        if self.criterion == SQUARED_ERROR:
            return sample.mean_power(self.sums[node, 0], 2, self.nodes[0].weight)
        self.spare_sums[:] = 0
        sample.add_class_weights(&self.spare_sums[0], 1)
        self.spare_sums[self.majority(node)] = 0
        for k in range(self.n_sums):
            loss += self.spare_sums[k]
        return loss

    cdef Py_ssize_t heaviest_branch(self, Py_ssize_t node) noexcept:
        """The last of equals, as in J48."""
        cdef const Node* children = &self.nodes[self.nodes[node].first_child]
        cdef Py_ssize_t branch, best = 0
        for branch in range(1, self.nodes[node].n_children):
            if children[branch].weight >= children[best].weight * (1 - 1e-9):
                best = branch
        return best

    cdef list divide(self, Py_ssize_t node, Sample sample):
        """Sort a sample by branch, in place, and return the part of each child."""
        cdef const Node* split = &self.nodes[node]
        cdef Entry* unsorted = <Entry*>&self.spare_entries[0, 0]
        cdef uint64_t* keys = &self.keys[0]
        cdef Py_ssize_t i, branch, start, stop = 0
        cdef Py_ssize_t missing = split.n_children if self.spreads else split.missing_branch
        cdef Sample part, unknown
        with nogil:
            for i in range(sample.size):
                branch = branch_of(&self.nodes[0], &self.categories[0], split,
                                   value_at(sample.X, sample.entries[i].row, split.column))
                keys[i] = key_of(missing if branch == MISSING else branch, i)
            keys = sort_keys(keys, sample.size, split.n_children)
            memcpy(unsorted, sample.entries, sample.size * sizeof(Entry))
            for i in range(sample.size):
                sample.entries[i] = unsorted[position_of(keys[i])]
        parts = []
        for branch in range(split.n_children):
            start = stop
            while stop < sample.size and value_of(keys[stop]) == branch:
                stop += 1
            parts.append(sample.part(start, stop))
        if stop < sample.size:
            unknown = sample.part(stop, sample.size)
            for branch, part in enumerate(parts):
                part.unknown = unknown
                part.share = self.nodes[split.first_child + branch].weight / split.weight
        return parts

    cdef list branch_codes(self, Py_ssize_t node, Sample sample):
        """The codes of a split by values: those in the sample, and those of any old children."""
        cdef const Node* split = &self.nodes[node]
        cdef Py_ssize_t i, n_values = self.n_values[split.column]
        codes = set()
        for i in range(sample.size):
            codes.add(<Py_ssize_t>value_at(sample.X, sample.entries[i].row, split.column))
        for i in range(split.first_child, split.first_child + split.n_children):
            if self.nodes[i].weight:
                codes.add(self.nodes[i].code)
        has_missing = MISSING in codes and not self.spreads
        codes.discard(MISSING)
        if n_values - len(codes) <= MAX_EMPTY_BRANCHES:
            return [MISSING] * has_missing + list(range(n_values))
        return [MISSING] * has_missing + sorted(codes) + [OTHERS]

    cdef list sprout(self, Py_ssize_t node, Sample sample):
        """Give blank children to a node that has its question, and return their samples."""
        cdef Sample part
        cdef double known = 0
        codes = self.branch_codes(node, sample) if self.nodes[node].kind == VALUES else [0, 0]
        cdef Py_ssize_t branch, first = self.add_nodes(len(codes))
        for branch, code in enumerate(codes):
            self.nodes[first + branch].code = code
        self.nodes[node].first_child, self.nodes[node].n_children = first, len(codes)
        if codes[0] == MISSING:
            self.nodes[node].missing_branch = 0
        parts = self.divide(node, sample)
        if (<Sample>parts[0]).unknown is not None:
            for part in parts:
                part.share = part.own_weight()
                known += part.share
            for part in parts:
                part.share /= known or 1
        return parts

    cdef void route_missing(self, Py_ssize_t node) noexcept:
        """Once the children are described: the heaviest stands in where no branch was learned."""
        cdef Node* split = &self.nodes[node]
        if self.spreads or (split.kind == VALUES and self.nodes[split.first_child].code != MISSING):
            split.missing_branch = self.heaviest_branch(node)
