"""Sends rows down a forest, a block at a time.

The columns that the forest uses are first copied into a small table, whatever the storage of X.
Small numeric trees are then swept (see `_sweeper.pyx`), and the others walked.
"""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.rows cimport Row, Rows
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.tree._node cimport Node
from sklearn_recsys.tree._search cimport count_below
from sklearn_recsys.tree._sweeper cimport BLOCK, Sweeper

import numpy as np

cdef enum:
    MIN_ROWS_TO_SWEEP = 16


cdef struct Output:
    double* scores  # NULL if leaves are wanted
    Py_ssize_t n_outputs
    int32_t* leaves


@cython.final
cdef class Predictor:
    """Tree t adds its leaf's value to output t % n_outputs. Calls share nothing that changes."""

    cdef const Node[::1] nodes
    cdef const int32_t[::1] categories, columns, slots
    cdef const int64_t[::1] roots
    cdef const double[::1] values
    cdef Sweeper sweeper
    cdef Py_ssize_t n_trees
    cdef readonly Py_ssize_t steps_per_row

    def __init__(self, forest):
        self.nodes, self.categories, self.roots = forest
        self.n_trees = forest.n_trees
        self.values = forest.nodes["value"].copy()
        self.columns = columns = np.unique(forest.nodes["column"][forest.nodes["left"] > 0])
        self.slots = np.searchsorted(columns, forest.nodes["column"]).astype(np.int32)
        self.sweeper = Sweeper(forest, np.asarray(self.slots))
        self.steps_per_row = len(columns) + np.log2(np.diff(forest.roots) + 1).sum().astype(int)

    cdef void fill(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Row* row,
                   double* table) noexcept nogil:
        """The table has `n` values for each slot."""
        cdef Py_ssize_t i, j, slot, n_slots = self.columns.shape[0]
        cdef const int32_t* columns = <int32_t*>address_of(self.columns)
        cdef const char* cells
        if rows.is_sparse:
            memset(table, 0, n * n_slots * sizeof(double))
            for i in range(n):
                rows.load(first + i, row)
                for j in range(row.size):
                    slot = count_below(columns, n_slots, row.columns[j])
                    if slot < n_slots and self.columns[slot] == row.columns[j]:
                        table[slot * n + i] = row.values[j]
            return
        for slot in range(n_slots):
            cells = rows.values + first * rows.row_stride + self.columns[slot] * rows.column_stride
            for i in range(n):
                if rows.is_double:
                    table[slot * n + i] = (<double*>(cells + i * rows.row_stride))[0]
                else:
                    table[slot * n + i] = (<float*>(cells + i * rows.row_stride))[0]

    cdef inline bint goes_right(self, const Node* node, double value) noexcept nogil:
        cdef const int32_t* listed
        cdef Py_ssize_t i
        if node.n_categories:
            listed = &self.categories[node.first_category]
            i = min(count_below(listed, node.n_categories, value), node.n_categories - 1)
            return (listed[i] == value) == node.missing_left
        return (value > node.threshold) | (isnan(value) & (not node.missing_left))

    cdef void walk(self, Py_ssize_t tree, const double* table, Py_ssize_t n,
                   int32_t* at) noexcept nogil:
        """All rows take a step in turn, so that none waits for its own last step."""
        cdef const Node* nodes = &self.nodes[self.roots[tree]]
        cdef const int32_t* slots = &self.slots[self.roots[tree]]
        cdef const Node* node
        cdef int32_t[BLOCK] moving
        cdef Py_ssize_t i, k, n_still, n_moving = n if nodes[0].left else 0
        for i in range(n):
            at[i], moving[i] = 0, i
        while n_moving:
            for k in range(n_moving):
                i = moving[k]
                node = nodes + at[i]
                at[i] = node.left + self.goes_right(node, table[slots[at[i]] * n + i])
            n_still = 0
            for k in range(n_moving):
                moving[n_still] = i = moving[k]
                n_still += nodes[at[i]].left != 0
            n_moving = n_still

    cdef void run_block(self, Rows rows, Py_ssize_t first, Py_ssize_t n, double* table,
                        Output out) noexcept nogil:
        cdef int32_t[BLOCK] leaves
        cdef Py_ssize_t i, tree, output = 0, n_entries = rows.longest_row * rows.is_sparse
        cdef double* entries = table + n * self.columns.shape[0]
        cdef Row row = Row(0, <int32_t*>(entries + n_entries), entries)
        cdef uint8_t* ranks = <uint8_t*>(entries + 2 * n_entries)
        cdef bint sweeps = n >= MIN_ROWS_TO_SWEEP
        cdef const double* values
        self.fill(rows, first, n, &row, table)
        if sweeps:
            self.sweeper.rank(table, n, ranks)
        for tree in range(self.n_trees):
            if sweeps and self.sweeper.takes[tree]:
                self.sweeper.sweep(tree, ranks, leaves)
            else:
                self.walk(tree, table, n, leaves)
            if out.scores == NULL:
                for i in range(n):
                    out.leaves[i * self.n_trees + tree] = leaves[i]
                continue
            values = &self.values[self.roots[tree]]
            for i in range(n):
                out.scores[i * out.n_outputs + output] += values[leaves[i]]
            output = output + 1 if output + 1 < out.n_outputs else 0

    cdef int run(self, Rows rows, Py_ssize_t start, Py_ssize_t n, Output out,
                 int n_threads) except -1:
        cdef Py_ssize_t block, first
        cdef Py_ssize_t room = (  # in doubles: the table, one sparse row, the ranks, and a gap
            min(n, BLOCK) * self.columns.shape[0] + 2 * rows.longest_row * rows.is_sparse
            + (n >= MIN_ROWS_TO_SWEEP) * self.sweeper.rank_bytes // 8 + 8
        )
        cdef double* tables = <double*>allocate(n_threads * room * sizeof(double))
        for block in prange((n + BLOCK - 1) // BLOCK, num_threads=n_threads, nogil=True,
                            schedule="guided", use_threads_if=n_threads > 1):
            first = block * BLOCK
            self.run_block(rows, start + first, min(BLOCK, n - first), tables + threadid() * room,
                           skip_rows(out, first, self.n_trees))
        free(tables)
        return 0

    def add_scores(self, Rows rows, Py_ssize_t start, double[:, ::1] scores, int n_threads):
        """Add the trees, in order, to the scores of the rows from `start` on."""
        self.run(rows, start, len(scores), Output(&scores[0, 0], scores.shape[1], NULL), n_threads)

    def find_leaves(self, Rows rows, Py_ssize_t start, int32_t[:, ::1] leaves, int n_threads):
        """Write the node, counted within its tree, in which each row ends."""
        self.run(rows, start, len(leaves), Output(NULL, 0, &leaves[0, 0]), n_threads)


cdef inline Output skip_rows(Output out, Py_ssize_t n_rows, Py_ssize_t n_trees) noexcept nogil:
    if out.scores == NULL:
        out.leaves += n_rows * n_trees
    else:
        out.scores += n_rows * out.n_outputs
    return out
