"""Sends rows down a forest, a block at a time.

Only the columns that the forest uses are read, as doubles, whatever the storage of X. Small trees
are then swept (see `_sweeper.pyx`), and the others walked.
"""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport isnan
from libc.stdint cimport int8_t, int32_t, int64_t
from libc.stdlib cimport free
from libc.string cimport memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.rows cimport Row, Rows, padded
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.tree._columns cimport Column, describe, read
from sklearn_recsys.tree._node cimport Node
from sklearn_recsys.tree._search cimport count_below
from sklearn_recsys.tree._sweeper cimport BLOCK, Sweeper

import numpy as np

cdef enum:
    MIN_ROWS_TO_SWEEP = 24


cdef struct Output:
    double* scores  # NULL if leaves are wanted
    Py_ssize_t n_outputs
    int32_t* leaves


cdef struct Block:
    Py_ssize_t first, n
    bint sweeps
    double* table  # `n` values for each slot, and then room for a whole block
    int8_t* ranks
    Row row  # room for a sparse one


@cython.final
cdef class Predictor:
    """Tree t adds its leaf's value to output t % n_outputs. Calls share nothing that changes."""

    cdef const Node[::1] nodes
    cdef const int32_t[::1] categories, columns, slots
    cdef const int64_t[::1] roots
    cdef const double[::1] values
    cdef Sweeper sweeper
    cdef bint sweeps_all
    cdef Py_ssize_t n_trees
    cdef readonly Py_ssize_t steps_per_row

    def __init__(self, forest):
        self.nodes, self.categories, self.roots = forest
        self.n_trees = forest.n_trees
        self.values = forest.nodes["value"].copy()
        self.columns = columns = np.unique(forest.nodes["column"][forest.nodes["left"] > 0])
        self.slots = np.searchsorted(columns, forest.nodes["column"]).astype(np.int32)
        self.sweeper = Sweeper(forest, np.asarray(self.slots), len(columns))
        self.sweeps_all = np.asarray(self.sweeper.takes).all()
        self.steps_per_row = len(columns) + np.log2(np.diff(forest.roots) + 1).sum().astype(int)

    cdef void fill_sparse(self, Rows rows, Block* block) noexcept nogil:
        cdef Py_ssize_t i, j, slot, n = block.n, n_slots = self.columns.shape[0]
        cdef const int32_t* columns = <int32_t*>address_of(self.columns)
        cdef Row* row = &block.row
        memset(block.table, 0, n * n_slots * sizeof(double))
        for i in range(n):
            rows.load(block.first + i, row)
            for j in range(row.size):
                slot = count_below(columns, n_slots, row.columns[j])
                if slot < n_slots and columns[slot] == row.columns[j]:
                    block.table[slot * n + i] = row.values[j]
        for slot in range(n_slots * block.sweeps):
            self.sweeper.rank(slot, block.table + slot * n, n, block.ranks)

    cdef void fill_dense(self, const Column* columns, Block* block) noexcept nogil:
        """If no tree will be walked, each column overwrites the last, which stays in the cache."""
        cdef Py_ssize_t slot, step = 0 if block.sweeps and self.sweeps_all else block.n
        for slot in range(self.columns.shape[0]):
            read(columns + slot, block.first, block.n, block.table + slot * step)
            if block.sweeps:
                self.sweeper.rank(slot, block.table + slot * step, block.n, block.ranks)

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

    cdef void score_block(self, const Block* block, Py_ssize_t output, Output out) noexcept nogil:
        cdef int32_t[BLOCK] nodes
        cdef double[BLOCK] scores
        cdef Py_ssize_t i, n = block.n, tree = output
        cdef const double* values
        for i in range(n):
            scores[i] = out.scores[i * out.n_outputs + output]
        for i in range(n, padded(n, 8)):
            scores[i] = 0
        while tree < self.n_trees:
            if block.sweeps and self.sweeper.takes[tree]:
                self.sweeper.add_scores(tree, block.ranks, n, scores)
            else:
                self.walk(tree, block.table, n, nodes)
                values = &self.values[self.roots[tree]]
                for i in range(n):
                    scores[i] += values[nodes[i]]
            tree += out.n_outputs
        for i in range(n):
            out.scores[i * out.n_outputs + output] = scores[i]

    cdef void apply_block(self, const Block* block, int32_t* leaves) noexcept nogil:
        cdef int32_t[BLOCK] nodes
        cdef Py_ssize_t i, tree
        for tree in range(self.n_trees):
            if block.sweeps and self.sweeper.takes[tree]:
                self.sweeper.find_nodes(tree, block.ranks, block.n, nodes)
            else:
                self.walk(tree, block.table, block.n, nodes)
            for i in range(block.n):
                leaves[i * self.n_trees + tree] = nodes[i]

    cdef void run_block(self, Rows sparse, const Column* columns, Py_ssize_t first, Py_ssize_t n,
                        char* room, Output out) noexcept nogil:
        cdef Py_ssize_t output, n_entries = 0 if sparse is None else sparse.longest_row
        cdef Block block
        block.first, block.n, block.sweeps = first, n, n >= MIN_ROWS_TO_SWEEP
        block.ranks = <int8_t*>padded(<Py_ssize_t>room, 64)
        block.row.values = <double*>(block.ranks + block.sweeps * self.sweeper.rank_bytes)
        block.row.columns = <int32_t*>(block.row.values + n_entries)
        block.table = block.row.values + 2 * n_entries
        if sparse is None:
            self.fill_dense(columns, &block)
        else:
            self.fill_sparse(sparse, &block)
        if out.scores == NULL:
            self.apply_block(&block, out.leaves)
        for output in range(out.n_outputs):
            self.score_block(&block, output, out)

    cdef list describe_columns(self, X, Py_ssize_t start, Py_ssize_t n, Column* columns):
        """Point at the rows from `start` on. Return the arrays to keep meanwhile."""
        cdef Py_ssize_t slot, n_slots = self.columns.shape[0]
        if not isinstance(X, Rows):
            return [
                describe(X.columns[self.columns[slot]][start:start + n], columns + slot)
                for slot in range(n_slots)
            ]
        cdef Rows rows = X
        for slot in range(n_slots):
            columns[slot] = Column(
                rows.values + start * rows.row_stride + self.columns[slot] * rows.column_stride,
                rows.row_stride, 8 if rows.is_double else 4, True,
            )

    cdef int run(self, X, Py_ssize_t start, Py_ssize_t n, Output out, int n_threads) except -1:
        cdef Rows sparse = X if isinstance(X, Rows) and (<Rows>X).is_sparse else None
        cdef Py_ssize_t block, first, n_slots = self.columns.shape[0]
        cdef Py_ssize_t n_doubles = min(n, BLOCK) * n_slots + BLOCK
        n_doubles += 0 if sparse is None else 2 * sparse.longest_row
        cdef Py_ssize_t n_ranks = self.sweeper.rank_bytes if n >= MIN_ROWS_TO_SWEEP else 0
        cdef Py_ssize_t room = 64 + n_ranks + 8 * n_doubles  # in bytes, of each thread
        cdef Column* columns = <Column*>allocate(n_slots * sizeof(Column) + n_threads * room)
        cdef char* rooms = <char*>(columns + n_slots)
        try:
            if sparse is None:
                _kept = self.describe_columns(X, start, n, columns)
                start = 0
            for block in prange((n + BLOCK - 1) // BLOCK, num_threads=n_threads, nogil=True,
                                schedule="guided", use_threads_if=n_threads > 1):
                first = block * BLOCK
                self.run_block(sparse, columns, start + first, min(BLOCK, n - first),
                               rooms + threadid() * room, skip_rows(out, first, self.n_trees))
        finally:
            free(columns)
        return 0

    def add_scores(self, X, Py_ssize_t start, double[:, ::1] scores, int n_threads):
        """Add the trees, in order, to the scores of the rows from `start` on.

        X is `Rows` or a `ColumnTable`.
        """
        self.run(X, start, len(scores), Output(&scores[0, 0], scores.shape[1], NULL), n_threads)

    def find_leaves(self, X, Py_ssize_t start, int32_t[:, ::1] leaves, int n_threads):
        """Write the node, counted within its tree, in which each row ends."""
        self.run(X, start, len(leaves), Output(NULL, 0, &leaves[0, 0]), n_threads)


cdef inline Output skip_rows(Output out, Py_ssize_t n_rows, Py_ssize_t n_trees) noexcept nogil:
    if out.scores == NULL:
        out.leaves += n_rows * n_trees
    else:
        out.scores += n_rows * out.n_outputs
    return out
