"""Sends rows down a forest.

A block of rows is first copied into a small table with a slot for each column that the forest uses
and each way that it sends NaN: as minus infinity to go left, and as itself to go right. A step down
a tree is then one comparison without a branch, and several rows take their steps together.
"""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free
from libc.string cimport memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.rows cimport Row, Rows
from sklearn_recsys.tree._node cimport Node

import numpy as np

cdef enum:
    LANES = 8
    MAX_BLOCK = 64
    TABLE_SIZE = 16384  # doubles, for a block's slots


cdef struct Step:
    double threshold
    int32_t slot
    int32_t left  # a leaf points at itself, and its threshold sends every row left


cdef inline Py_ssize_t count_below(const int32_t* values, Py_ssize_t n, double x) noexcept nogil:
    cdef Py_ssize_t half, found = 0
    while n > 1:
        half = n // 2
        found += half * (values[found + half - 1] < x)
        n -= half
    return found + (n > 0 and values[found] < x)


cdef inline void descend(const Step* steps, Py_ssize_t depth, const double* table,
                         Py_ssize_t n_slots, int32_t* leaves) noexcept nogil:
    """Take LANES rows down a numeric tree."""
    cdef size_t[LANES] at
    cdef Py_ssize_t level, lane
    cdef size_t moved
    for lane in range(LANES):
        at[lane] = 0
    for level in range(depth):
        for lane in range(LANES):
            at[lane] = steps[at[lane]].left + (
                not table[lane * n_slots + steps[at[lane]].slot] <= steps[at[lane]].threshold
            )
        if level >= 7:  # few rows reach the bottom of a deep tree
            moved = 0
            for lane in range(LANES):
                moved |= steps[at[lane]].slot
            if not moved:
                break
    for lane in range(LANES):
        leaves[lane] = at[lane]


@cython.final
cdef class Predictor:
    """Tree t adds its leaf's value to output t % n_outputs. Calls share nothing that changes."""

    cdef const Node[::1] nodes
    cdef const int32_t[::1] categories
    cdef const int64_t[::1] roots
    cdef int32_t[::1] columns, depths
    cdef int32_t[:, ::1] slots  # for each used column: where NaN goes right, and left; 0 if unused
    cdef unsigned char[::1] has_sets
    cdef double[::1] values
    cdef Step* steps
    cdef Py_ssize_t n_trees, n_slots, block_size
    cdef readonly Py_ssize_t steps_per_row

    def __init__(self, forest):
        cdef Py_ssize_t tree, i, root
        cdef const Node* node
        cdef int32_t* slot
        self.nodes, self.categories, self.roots = forest
        self.n_trees = forest.n_trees
        self.values = forest.nodes["value"].copy()
        self.columns = np.unique(forest.nodes["column"][forest.nodes["left"] > 0])
        self.slots = np.zeros((self.columns.shape[0], 2), np.int32)
        self.depths = np.zeros(self.n_trees, np.int32)
        self.has_sets = np.zeros(self.n_trees, np.uint8)
        self.steps = <Step*>allocate(self.nodes.shape[0] * sizeof(Step))
        cdef int32_t[::1] depth_of = np.zeros(self.nodes.shape[0], np.int32)
        self.n_slots = 1  # leaves read slot 0, which holds zero
        for tree in range(self.n_trees):
            root = self.roots[tree]
            for i in range(root, self.roots[tree + 1]):
                node = &self.nodes[i]
                if node.left == 0:
                    self.steps[i] = Step(INFINITY, 0, i - root)
                    self.depths[tree] = max(self.depths[tree], depth_of[i])
                    continue
                slot = &self.slots[
                    count_below(&self.columns[0], self.columns.shape[0], node.column),
                    node.missing_left,
                ]
                if slot[0] == 0:
                    slot[0] = self.n_slots
                    self.n_slots += 1
                self.steps[i] = Step(node.threshold, slot[0], node.left)
                self.has_sets[tree] |= node.n_categories > 0
                depth_of[root + node.left] = depth_of[root + node.left + 1] = depth_of[i] + 1
            self.steps_per_row += self.depths[tree] + 1
        self.steps_per_row += self.n_slots
        self.block_size = LANES * max(1, min(MAX_BLOCK, TABLE_SIZE // self.n_slots) // LANES)

    def __dealloc__(self):
        free(self.steps)

    cdef inline void put(self, double* slots, Py_ssize_t used, double value) noexcept nogil:
        slots[self.slots[used, 0]] = value
        slots[self.slots[used, 1]] = -INFINITY if isnan(value) else value

    cdef void fill(self, Rows rows, Py_ssize_t i, Row* row, double* slots) noexcept nogil:
        cdef Py_ssize_t j, used, n_used = self.columns.shape[0]
        cdef const char* cell
        if rows.is_sparse:
            memset(slots, 0, self.n_slots * sizeof(double))
            rows.load(i, row)
            for j in range(row.size):
                used = count_below(&self.columns[0], n_used, row.columns[j])
                if used < n_used and self.columns[used] == row.columns[j]:
                    self.put(slots, used, row.values[j])
        else:
            for used in range(n_used):
                cell = rows.values + i * rows.row_stride + self.columns[used] * rows.column_stride
                self.put(slots, used, (<double*>cell)[0] if rows.is_double else (<float*>cell)[0])
        slots[0] = 0

    cdef inline int32_t walk(self, Py_ssize_t tree, const double* slots) noexcept nogil:
        """Take one row down any tree."""
        cdef const Step* steps = self.steps + self.roots[tree]
        cdef const Node* nodes = &self.nodes[self.roots[tree]]
        cdef const int32_t* listed
        cdef Py_ssize_t at = 0, i, n
        cdef bint has_sets = self.has_sets[tree]
        cdef double value
        while steps[at].slot:
            value = slots[steps[at].slot]
            if has_sets and nodes[at].n_categories:
                listed, n = &self.categories[nodes[at].first_category], nodes[at].n_categories
                i = min(count_below(listed, n, value), n - 1)
                at = steps[at].left + ((listed[i] == value) == nodes[at].missing_left)
            else:
                at = steps[at].left + (not value <= steps[at].threshold)
        return at

    cdef void run_block(self, Rows rows, Py_ssize_t first, Py_ssize_t n, double* table,
                        double* scores, Py_ssize_t n_outputs, int32_t* all_leaves) noexcept nogil:
        cdef int32_t[MAX_BLOCK] leaves
        cdef double* entries = table + self.block_size * self.n_slots
        cdef Row row = Row(0, <int32_t*>(entries + rows.longest_row), entries)
        cdef Py_ssize_t i, tree, output = 0
        cdef const double* values
        for i in range(n):
            self.fill(rows, first + i, &row, table + i * self.n_slots)
        for tree in range(self.n_trees):
            i = 0
            while i + LANES <= n and not self.has_sets[tree]:
                descend(self.steps + self.roots[tree], self.depths[tree], table + i * self.n_slots,
                        self.n_slots, &leaves[i])
                i += LANES
            for i in range(i, n):
                leaves[i] = self.walk(tree, table + i * self.n_slots)
            if scores != NULL:
                values = &self.values[self.roots[tree]]
                for i in range(n):
                    scores[i * n_outputs + output] += values[leaves[i]]
                output = output + 1 if output + 1 < n_outputs else 0
            else:
                for i in range(n):
                    all_leaves[i * self.n_trees + tree] = leaves[i]

    cdef int run(self, Rows rows, Py_ssize_t start, Py_ssize_t n, double* scores,
                 Py_ssize_t n_outputs, int32_t* leaves, int n_threads) except -1:
        cdef Py_ssize_t block, first, size = self.block_size
        cdef Py_ssize_t room = size * self.n_slots + 8 + 2 * rows.longest_row * rows.is_sparse
        cdef double* tables = <double*>allocate(n_threads * room * sizeof(double))
        for block in prange((n + size - 1) // size, num_threads=n_threads, nogil=True,
                            schedule="guided", use_threads_if=n_threads > 1):
            first = block * size
            self.run_block(
                rows, start + first, min(size, n - first), tables + threadid() * room,
                scores + first * n_outputs if scores != NULL else NULL, n_outputs,
                leaves + first * self.n_trees if leaves != NULL else NULL,
            )
        free(tables)
        return 0

    def add_scores(self, Rows rows, Py_ssize_t start, double[:, ::1] scores, int n_threads):
        """Add the trees, in order, to the scores of the rows from `start` on."""
        self.run(rows, start, scores.shape[0], &scores[0, 0], scores.shape[1], NULL, n_threads)

    def find_leaves(self, Rows rows, Py_ssize_t start, int32_t[:, ::1] leaves, int n_threads):
        """Write the node, counted within its tree, in which each row ends."""
        self.run(rows, start, leaves.shape[0], NULL, 0, &leaves[0, 0], n_threads)
