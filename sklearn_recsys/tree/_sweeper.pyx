"""Takes a whole block of rows down a small tree at once.

Each value is replaced by its rank among the forest's thresholds for its column, which fits a byte.
A tree's splits are then visited in order, and each moves on the rows that stand at it. That tests
every split for every row, but up to 64 rows an instruction, without a branch or a dependent load.
A categorical column is ranked among the codes that splits list. Such a split has a test for each
scale that holds some of its codes, with a table that marks them.
"""

cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from sklearn_recsys._core.simd cimport vectorized_void
from sklearn_recsys._core.simd512 cimport may_use_avx512
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.tree._node cimport Node
from sklearn_recsys.tree._ranks cimport (
    LEAST_HEAP, RANKS_AT_ONCE, fill_heap, heap_depth, rank_values
)

import numpy as np

cdef enum:
    MAX_LEAVES = 256
    MAX_THRESHOLDS = 254  # on one scale; a column with more is ranked on several
    MAX_CODES = 2048  # of a categorical column; more would make too many scales and tests
    MISSING = 255  # as a rank


cdef extern from "sweep.h" nogil:
    ctypedef struct Test:
        pass

    void sweep_block(bint uses_avx512, const Test* tests, Py_ssize_t n_tests, const int8_t* ranks,
                     const int8_t* sides, uint8_t* leaves)
    void add_values(bint uses_avx512, const double* values, Py_ssize_t n_leaves,
                    const uint8_t* leaves, Py_ssize_t n, double* scores)


cdef object first_leaves_of(const Node[::1] nodes, const int64_t[::1] roots):
    """For each node, the first leaf below it, if a tree's leaves are counted from left to right.

    The listed categories of a split count as its right side, so any of its tests can move a row.
    """
    cdef int32_t[::1] sizes = np.ones(nodes.shape[0], np.int32)
    cdef int32_t[::1] firsts = np.zeros(nodes.shape[0], np.int32)
    cdef Py_ssize_t tree, node, left, right
    for tree in range(roots.shape[0] - 1):
        for node in reversed(range(roots[tree], roots[tree + 1])):
            if nodes[node].left:
                left = roots[tree] + nodes[node].left
                sizes[node] = sizes[left] + sizes[left + 1]
        for node in range(roots[tree], roots[tree + 1]):
            if nodes[node].left:
                left = roots[tree] + nodes[node].left
                right = left + 1
                if nodes[node].n_categories and not nodes[node].missing_left:
                    left, right = right, left
                firsts[left], firsts[right] = firsts[node], firsts[node] + sizes[left]
    return np.asarray(firsts)


cdef vectorized_void make_both_rows(int8_t* ranks) noexcept nogil:
    """A scale has two rows of ranks: with NaN above all values, and below. Each is less 128."""
    cdef Py_ssize_t i
    cdef uint8_t rank
    for i in range(BLOCK):
        rank = ranks[i]
        ranks[i], ranks[BLOCK + i] = rank ^ 128, (0 if rank == MISSING else rank) ^ 128


@cython.final
cdef class Sweeper:
    """`takes` tells which trees it can handle. `slots` numbers the column of each node anew."""

    def __init__(self, forest, slots, Py_ssize_t n_slots):
        self.uses_avx512 = may_use_avx512()
        nodes, sizes = forest.nodes, np.diff(forest.roots)
        tree_of = np.repeat(np.arange(len(sizes)), sizes)
        takes = sizes < 2 * MAX_LEAVES
        owners = np.repeat(np.arange(len(nodes)), nodes["n_categories"])
        takes[tree_of[owners[forest.categories >= MAX_CODES]]] = False
        self.takes = takes.view(np.uint8)
        is_swept = (nodes["left"] > 0) & takes[tree_of]
        cuts = np.flatnonzero(is_swept & (nodes["n_categories"] == 0))
        owners, codes = owners[is_swept[owners]], forest.categories[is_swept[owners]]

        # A code lies between two thresholds, and has the rank of the upper one.
        scales, ranks = self._make_scales(
            slots[np.concatenate([cuts, owners, owners])],
            np.concatenate([nodes["threshold"][cuts], codes + 0.25, codes - 0.25]),
            n_slots,
        )
        of_codes = slice(len(cuts), len(cuts) + len(codes))
        starts_set = (np.diff(owners, prepend=-1) | np.diff(scales[of_codes], prepend=-1)) != 0
        self.sides = sides = np.zeros((np.count_nonzero(starts_set), 256), np.int8)
        sides[np.cumsum(starts_set) - 1, ranks[of_codes] ^ 128] = 1

        firsts, roots = first_leaves_of(nodes, forest.roots), forest.roots[tree_of]
        tested = np.append(cuts, owners[starts_set])
        lefts = roots[tested] + nodes["left"][tested]
        tests = np.column_stack([
            np.append(2 * scales[:len(cuts)] + nodes["missing_left"][cuts],
                      2 * scales[of_codes][starts_set]),
            np.append(ranks[:len(cuts)] ^ 128, np.zeros(len(sides), int)),
            firsts[tested],
            np.maximum(firsts[lefts], firsts[lefts + 1]),
            np.append(np.full(len(cuts), -1), np.arange(len(sides))),
        ]).astype(np.int32) * np.int32([1, 0x01010101, 0x01010101, 0x01010101, 1])
        order = np.argsort(tested, kind="stable")
        self.tests = tests[order]
        self.first_tests = np.searchsorted(tested[order], forest.roots).astype(np.int64)

        leaves = np.flatnonzero(nodes["left"] == 0)
        self.first_leaves = first_leaves = np.searchsorted(leaves, forest.roots).astype(np.int64)
        leaves[first_leaves[tree_of[leaves]] + firsts[leaves]] = leaves.copy()
        self.leaf_nodes = (leaves - roots[leaves]).astype(np.int32)
        self.leaf_values = np.append(nodes["value"][leaves], np.zeros(32))

    def _make_scales(self, slots, thresholds, Py_ssize_t n_slots):
        """Cut each slot's distinct thresholds into scales. Return the scale and rank of each."""
        values, value_of = np.unique(thresholds, return_inverse=True)
        n_values = len(values) + 1
        pairs, pair_of = np.unique(slots.astype(np.int64) * n_values + value_of,
                                   return_inverse=True)
        pair_slots = pairs // n_values
        ranks = (np.arange(len(pairs)) - np.searchsorted(pair_slots, pair_slots)) % MAX_THRESHOLDS
        firsts = np.flatnonzero(ranks == 0)
        self.first_scales = np.searchsorted(pair_slots[firsts], np.arange(n_slots + 1))
        self.rank_bytes = 2 * len(firsts) * BLOCK

        cdef const double[::1] bounds = values[pairs % n_values]
        cdef const int64_t[::1] starts = np.append(firsts, len(pairs))
        cdef Py_ssize_t scale
        self.depths = depths = np.int32([heap_depth(size) for size in np.diff(starts).tolist()])
        self.first_bounds = np.append(0, np.cumsum(1 << depths, dtype=np.int64))
        self.heaps = np.zeros(self.first_bounds[len(firsts)] + LEAST_HEAP)
        for scale in range(len(firsts)):
            fill_heap(&self.heaps[self.first_bounds[scale]], &bounds[starts[scale]],
                      starts[scale + 1] - starts[scale])
        return (np.cumsum(ranks == 0) - 1)[pair_of], ranks[pair_of]

    cdef void rank(self, Py_ssize_t slot, const double* values, Py_ssize_t n,
                   int8_t* ranks) noexcept nogil:
        """Fill a slot's rows of `ranks`. `values` has room for a whole block."""
        cdef Py_ssize_t scale, i
        cdef int8_t* row
        for scale in range(self.first_scales[slot], self.first_scales[slot + 1]):
            row = ranks + 2 * BLOCK * scale
            for i in range((n + RANKS_AT_ONCE - 1) // RANKS_AT_ONCE):
                rank_values(self.uses_avx512, values + i * RANKS_AT_ONCE,
                            &self.heaps[self.first_bounds[scale]], self.depths[scale], MISSING,
                            <uint8_t*>row + i * RANKS_AT_ONCE)
            make_both_rows(row)

    cdef void sweep(self, Py_ssize_t tree, const int8_t* ranks, uint8_t* leaves) noexcept nogil:
        cdef Py_ssize_t first = self.first_tests[tree]
        sweep_block(self.uses_avx512, <Test*>address_of(self.tests) + first,
                    self.first_tests[tree + 1] - first, ranks, <int8_t*>address_of(self.sides),
                    leaves)

    cdef void add_scores(self, Py_ssize_t tree, const int8_t* ranks, Py_ssize_t n,
                         double* scores) noexcept nogil:
        """`scores` has room for a whole block."""
        cdef uint8_t[BLOCK] leaves
        cdef Py_ssize_t first = self.first_leaves[tree]
        self.sweep(tree, ranks, leaves)
        add_values(self.uses_avx512, &self.leaf_values[first], self.first_leaves[tree + 1] - first,
                   leaves, n, scores)

    cdef void find_nodes(self, Py_ssize_t tree, const int8_t* ranks, Py_ssize_t n,
                         int32_t* nodes) noexcept nogil:
        cdef uint8_t[BLOCK] leaves
        cdef Py_ssize_t i
        self.sweep(tree, ranks, leaves)
        for i in range(n):
            nodes[i] = self.leaf_nodes[self.first_leaves[tree] + leaves[i]]
