"""Marks the features that a node may split on, by `interaction_cst` and `max_features`."""

cimport cython

from sklearn_recsys.tree._draws cimport keep_some, next_key

import numpy as np

from ._rules import count_drawn


@cython.final
cdef class Screen:
    """`columns` has each feature's column."""

    def __init__(self, rules, columns, Py_ssize_t max_nodes):
        self.max_features, self.has_sets = rules.max_features, rules.interactions is not None
        self.is_active = len(columns) and (self.has_sets or self.max_features is not None)
        if not self.is_active:
            return
        self.marks, self.keys = np.empty(len(columns), np.uint8), np.empty(max_nodes, np.uint64)
        self.parents, self.features, self.path = np.empty((3, max_nodes), np.int32)
        if self.has_sets:
            owners, self.sets, self.most_columns = rules.interactions
            self.owners = owners[columns].astype(np.int32)

    cdef object start(self, draw):
        """Begin a tree. Return the array in which `mark` will answer."""
        if not self.is_active:
            return draw.allowed
        self.allowed, self.keys[0] = draw.allowed, draw.key
        self.n_drawn = count_drawn(self.max_features, np.count_nonzero(draw.allowed))
        return self.marks

    cdef void add_children(self, Py_ssize_t node, Py_ssize_t left,
                           Py_ssize_t feature) noexcept nogil:
        cdef Py_ssize_t side
        for side in range(2 * self.is_active):
            self.parents[left + side], self.features[left + side] = node, feature
            self.keys[left + side] = next_key(self.keys[node], side)

    cdef void mark(self, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t j
        if not self.is_active:
            return
        if self.has_sets:
            self.mark_companions(node)
        for j in range(self.marks.shape[0]):
            self.marks[j] = self.allowed[j] and (self.marks[j] or not self.has_sets)
        keep_some(&self.marks[0], self.marks.shape[0], self.n_drawn, self.keys[node])

    cdef void mark_companions(self, Py_ssize_t node) noexcept nogil:
        """The features that may share a branch with those above the node."""
        cdef Py_ssize_t i, j, which, n = 0
        while node:
            self.path[n], i = self.owners[self.features[node]], 0
            while self.path[i] != self.path[n]:
                i += 1
            n += i == n
            node = self.parents[node]
        self.marks[:] = 0
        if n == self.most_columns:
            for j in range(self.marks.shape[0]):
                for i in range(n):
                    self.marks[j] |= self.owners[j] == self.path[i]
            return
        for which in range(self.sets.shape[0]):
            i = 0
            while i < n and self.sets[which, self.path[i]]:
                i += 1
            for j in range(self.marks.shape[0] if i == n else 0):
                self.marks[j] |= self.sets[which, self.owners[j]]
