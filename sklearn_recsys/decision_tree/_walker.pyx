"""Sends rows down a single tree."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.rows cimport Rows
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.decision_tree._node cimport MISSING, Node, branch_of, value_at

import numpy as np

cdef enum:
    BLOCK = 32


cdef struct Visit:
    Py_ssize_t node
    double share


@cython.final
cdef class Walker:
    """If the tree `spreads`, a missing value goes down every branch. Calls share no state."""

    cdef const Node[::1] nodes
    cdef const int32_t[::1] categories
    cdef const double[:, ::1] values
    cdef bint spreads
    cdef readonly Py_ssize_t steps_per_row

    def __init__(self, tree, bint spreads):
        self.nodes, self.values, self.categories = tree
        self.spreads = spreads
        self.steps_per_row = (
            4 * tree.nodes["depth"].max() + tree.values.shape[1] + spreads * len(tree.nodes) // 4
        )

    cdef inline Py_ssize_t branch_at(self, const Node* node, Rows X, Py_ssize_t row) noexcept nogil:
        return branch_of(&self.nodes[0], <int32_t*>address_of(self.categories), node,
                         value_at(X, row, node.column))

    cdef void descend(self, Rows X, Py_ssize_t first, Py_ssize_t n, bint stops_at_missing,
                      int32_t* at) noexcept nogil:
        """A block's rows take a step in turn, so that none waits for its own last step."""
        cdef int32_t[BLOCK] moving
        cdef const Node* node
        cdef Py_ssize_t i, k, branch, n_still, n_moving = n if self.nodes[0].n_children else 0
        for i in range(n):
            at[i], moving[i] = 0, i
        while n_moving:
            n_still = 0
            for k in range(n_moving):
                moving[n_still] = i = moving[k]
                node = &self.nodes[at[i]]
                branch = self.branch_at(node, X, first + i)
                if branch == MISSING and stops_at_missing:
                    continue
                at[i] = node.first_child + (node.missing_branch if branch == MISSING else branch)
                n_still += self.nodes[at[i]].n_children != 0
            n_moving = n_still

    cdef Py_ssize_t visit(self, Rows X, Py_ssize_t row, Py_ssize_t start,
                          Visit* visits) noexcept nogil:
        """List, in rising order, the nodes that a row reaches from one on, and count them."""
        cdef const Node* node
        cdef Py_ssize_t branch, child, i = 0, n = 1
        visits[0] = Visit(start, 1)
        while i < n:
            node = &self.nodes[visits[i].node]
            branch = self.branch_at(node, X, row) if node.n_children else MISSING
            if node.n_children and (branch != MISSING or not self.spreads):
                child = node.first_child + (node.missing_branch if branch == MISSING else branch)
                visits[n] = Visit(child, visits[i].share)
                n += 1
            else:
                for child in range(node.first_child, node.first_child + node.n_children):
                    if self.nodes[child].weight:
                        visits[n] = Visit(
                            child, visits[i].share * (self.nodes[child].weight / node.weight)
                        )
                        n += 1
            i += 1
        return n

    cdef void predict_block(self, Rows X, Py_ssize_t first, Py_ssize_t n, Visit* visits,
                            double* out) noexcept nogil:
        cdef int32_t[BLOCK] at
        cdef Py_ssize_t i, j, k, n_values = self.values.shape[1]
        self.descend(X, first, n, self.spreads, at)
        for i in range(n):
            for j in range(self.visit(X, first + i, at[i], visits)):
                if self.nodes[visits[j].node].n_children == 0:
                    for k in range(n_values):
                        out[i * n_values + k] += visits[j].share * self.values[visits[j].node, k]

    def add_values(self, Rows X, Py_ssize_t start, double[:, ::1] out, int n_threads):
        """Add the values of the leaves that the rows from `start` on reach."""
        cdef Py_ssize_t block, n = out.shape[0]
        cdef Py_ssize_t room = 16 + self.spreads * self.nodes.shape[0]
        cdef Visit* visits = <Visit*>allocate(n_threads * room * sizeof(Visit))
        for block in prange((n + BLOCK - 1) // BLOCK, num_threads=n_threads, nogil=True,
                            schedule="guided", use_threads_if=n_threads > 1):
            self.predict_block(X, start + block * BLOCK, min(BLOCK, n - block * BLOCK),
                               visits + threadid() * room, &out[block * BLOCK, 0])
        free(visits)

    def find_leaves(self, Rows X, Py_ssize_t start, int32_t[::1] out, int n_threads):
        """Write the leaf of each row from `start` on. A missing value takes one branch."""
        cdef Py_ssize_t block, n = out.shape[0]
        for block in prange((n + BLOCK - 1) // BLOCK, num_threads=n_threads, nogil=True,
                            schedule="guided", use_threads_if=n_threads > 1):
            self.descend(X, start + block * BLOCK, min(BLOCK, n - block * BLOCK), False,
                         &out[block * BLOCK])

    def paths(self, Rows X):
        """The data, indices and indptr of a matrix of each row's share in each node."""
        cdef double[:, ::1] room = np.empty((self.nodes.shape[0], 2))
        cdef Visit* visits = <Visit*>&room[0, 0]
        cdef int64_t[::1] starts = np.zeros(X.n_rows + 1, np.int64)
        cdef Py_ssize_t row, j
        for row in range(X.n_rows):
            starts[row + 1] = starts[row] + self.visit(X, row, 0, visits)
            PyErr_CheckSignals()
        cdef double[::1] shares = np.empty(starts[X.n_rows])
        cdef int32_t[::1] nodes = np.empty(starts[X.n_rows], np.int32)
        for row in range(X.n_rows):
            for j in range(self.visit(X, row, 0, visits)):
                nodes[starts[row] + j], shares[starts[row] + j] = visits[j].node, visits[j].share
            PyErr_CheckSignals()
        return np.asarray(shares), np.asarray(nodes), np.asarray(starts)
