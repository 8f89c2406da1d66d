"""Marks the features that a node may split on, by `interaction_cst` and `max_features`."""

cimport cython
from libc.string cimport memset

from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.tree._draws cimport keep_some, next_key
from sklearn_recsys.tree._histogram cimport MOST_NODES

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
        self.marks = np.empty((min(max_nodes, MOST_NODES), len(columns)), np.uint8)
        self.keys = np.empty(max_nodes, np.uint64)
        self.parents, self.features, self.path = np.empty((3, max_nodes), np.int32)
        if self.has_sets:
            owners, self.sets, self.most_columns = rules.interactions
            self.owners = owners[columns].astype(np.int32)

    cdef int start(self, draw) except -1:
        """Begin a tree."""
        self.allowed = draw.allowed
        if self.is_active:
            self.keys[0] = draw.key
            self.n_drawn = count_drawn(self.max_features, np.count_nonzero(draw.allowed))
        return 0

    cdef void add_children(self, Py_ssize_t node, Py_ssize_t left,
                           Py_ssize_t feature) noexcept nogil:
        cdef Py_ssize_t side
        for side in range(2 * self.is_active):
            self.parents[left + side], self.features[left + side] = node, feature
            self.keys[left + side] = next_key(self.keys[node], side)

    cdef const uint8_t* mark(self, Py_ssize_t node, Py_ssize_t place) noexcept nogil:
        """`place` tells apart the nodes that are searched at once."""
        if not self.is_active:
            return <uint8_t*>address_of(self.allowed)
        cdef uint8_t* marks = &self.marks[place, 0]
        cdef Py_ssize_t j
        if self.has_sets:
            self.mark_companions(node, marks)
        for j in range(self.allowed.shape[0]):
            marks[j] = self.allowed[j] and (not self.has_sets or marks[j])
        keep_some(marks, self.allowed.shape[0], self.n_drawn, self.keys[node])
        return marks

    cdef void mark_companions(self, Py_ssize_t node, uint8_t* marks) noexcept nogil:
        """The features that may share a branch with those above the node."""
        cdef Py_ssize_t i, j, which, n = 0
        while node:
            self.path[n], i = self.owners[self.features[node]], 0
            while self.path[i] != self.path[n]:
                i += 1
            n += i == n
            node = self.parents[node]
        memset(marks, 0, self.allowed.shape[0])
        if n == self.most_columns:
            for j in range(self.allowed.shape[0]):
                for i in range(n):
                    marks[j] |= self.owners[j] == self.path[i]
            return
        for which in range(self.sets.shape[0]):
            i = 0
            while i < n and self.sets[which, self.path[i]]:
                i += 1
            for j in range(self.allowed.shape[0] if i == n else 0):
                marks[j] |= self.sets[which, self.owners[j]]
