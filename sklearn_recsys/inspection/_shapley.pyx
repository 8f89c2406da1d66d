"""The Shapley values of trees (Lundberg et al. 2020), at a cost of nodes times depth for a row.

A player is a column. On the way to a node, let z be the share of the weight that passes a player's
splits, and o the share of the row that does: 1 or 0, unless C4.5 splits a row. With h = z (1 - t)
+ o t, a leaf of value v gives a player the integral over t from 0 to 1 of v (o - z) / h times the
product of all players' h. That is a polynomial, which Gauss's rule integrates exactly. No term of
it cancels, so deep trees lose no digits.

Each branch credits its player with the change of (o - z) / h along it, for all leaves below at
once. The tour of a tree is the same for every row, so a block of rows takes it in step.
"""

cimport cython
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.rows cimport Rows
from sklearn_recsys._core.simd cimport vectorized_void
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.decision_tree._node cimport MISSING, Node, branch_of, value_at

import numpy as np
from scipy.special import roots_legendre

cdef enum:
    BLOCK = 64
    MOST_ROOM = 1 << 18  # doubles; a very deep tree gets smaller blocks, which cost more a row

cdef double TINY = 1e-200  # keeps 1 / h finite in a branch that has no weight


cdef packed struct Branch:  # the way into a node; as BRANCH below
    double share  # of its parent's weight
    double z
    double earlier_z
    int32_t depth
    int32_t earlier_depth  # of the last branch above with the same player, or else 0
    int32_t player
    int32_t position  # among its siblings

BRANCH = np.dtype(
    [(name, np.float64) for name in ("share", "z", "earlier_z")]
    + [(name, np.int32) for name in ("depth", "earlier_depth", "player", "position")]
)


cdef struct Level:
    # For each row:
    double* o
    double* taken  # the position of the child that it goes to
    # For each point t and row:
    double* inverse  # 1 / h
    double* product  # of all players' h, and of the point's weight
    double* total  # over the leaves below, of value times product


@cython.final
cdef class Shapley:
    """`tree` holds trees end to end, from `roots` on. `players` has a number for each split.

    `reach` is each node's share of its tree's weight.
    """

    cdef const Node[::1] nodes
    cdef const int32_t[::1] categories
    cdef const int64_t[::1] roots
    cdef const double[::1] points, weights
    cdef Branch[::1] branches
    cdef int64_t[::1] tour  # a node on the way down, and its complement on the way up
    cdef bint spreads
    cdef Py_ssize_t room_per_row, most_rows
    cdef readonly object reach
    cdef readonly Py_ssize_t steps_per_row

    def __init__(self, tree, roots, const int32_t[::1] players, bint spreads):
        self.nodes, self.categories, self.roots = tree.nodes, tree.categories, roots
        self.spreads = spreads
        self.branches = branches = np.zeros(len(players), BRANCH)
        self.lay_out(players)
        degree = self.link_players(np.max(players, initial=0) + 1)
        # With 5 sqrt(degree) points, the error for a product of such factors is below rounding.
        points, weights = roots_legendre(min((degree + 1) // 2, int(5 * np.sqrt(degree))) or 1)
        self.points, self.weights = (points + 1) / 2, weights / 2
        self.room_per_row = (int(branches["depth"].max(initial=0)) + 1) * (3 * len(points) + 2)
        self.most_rows = max(1, min(BLOCK, MOST_ROOM // self.room_per_row))
        self.steps_per_row = len(players) * (len(points) + 2) * (1 + 32 // self.most_rows)

    cdef int lay_out(self, const int32_t[::1] players) except -1:
        """Fill the tour, and what a branch knows from its parent. Children follow their parents."""
        cdef Py_ssize_t node, child, tree, place, first, stop, n = self.nodes.shape[0]
        cdef int64_t[::1] sizes = np.ones(n, np.int64), places = np.empty(n, np.int64)
        cdef double[::1] reach = np.ones(n)
        cdef double total, share
        self.reach, self.tour = np.asarray(reach), np.empty(2 * n, np.int64)
        for node in range(n - 1, -1, -1):
            first = self.nodes[node].first_child
            for child in range(first, first + self.nodes[node].n_children):
                sizes[node] += sizes[child]
        for tree in range(self.roots.shape[0] - 1):
            places[self.roots[tree]] = 2 * self.roots[tree]
        for node in range(n):
            place, first, total = places[node], self.nodes[node].first_child, 0
            stop = first + self.nodes[node].n_children
            self.tour[place], self.tour[place + 2 * sizes[node] - 1] = node, ~node
            for child in range(first, stop):
                total += self.nodes[child].weight
            for child in range(first, stop):
                share = self.nodes[child].weight / total if total > 0 else 1.0 / (stop - first)
                self.branches[child] = Branch(
                    share, 0, 0, self.branches[node].depth + 1, 0, players[node], child - first
                )
                reach[child], places[child] = reach[node] * share, place + 1
                place += 2 * sizes[child]
        return 0

    cdef Py_ssize_t link_players(self, Py_ssize_t n_players) except -1:
        """Fill in the rest of each branch. Return the most players on one path."""
        cdef int32_t[::1] depths = np.zeros(n_players, np.int32)
        cdef double[::1] shares = np.ones(n_players)
        cdef Py_ssize_t step, node, n_met = 0, most = 0
        cdef Branch* branch
        for step in range(self.tour.shape[0]):
            node = self.tour[step]
            branch = &self.branches[max(node, ~node)]
            if branch.depth and node >= 0:
                branch.earlier_z = shares[branch.player]
                branch.earlier_depth = depths[branch.player]
                shares[branch.player] = branch.z = branch.earlier_z * branch.share
                depths[branch.player] = branch.depth
                n_met += branch.earlier_depth == 0
                most = max(most, n_met)
            elif branch.depth:
                shares[branch.player] = branch.earlier_z
                depths[branch.player] = branch.earlier_depth
                n_met -= branch.earlier_depth == 0
        return most

    cdef inline Level level(self, double* room, Py_ssize_t depth, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t size = self.points.shape[0] * n
        cdef double* tables = room + depth * (3 * size + 2 * n) + 2 * n
        return Level(tables - 2 * n, tables - n, tables, tables + size, tables + 2 * size)

    cdef inline void route(self, const Node* node, Rows X, Py_ssize_t first, Py_ssize_t n,
                           double* taken) noexcept nogil:
        cdef Py_ssize_t i, position, for_gaps = MISSING if self.spreads else node.missing_branch
        for i in range(n):
            position = branch_of(
                &self.nodes[0], <int32_t*>address_of(self.categories), node,
                value_at(X, first + i, node.column),
            )
            taken[i] = for_gaps if position == MISSING else position

    cdef inline void descend(self, Branch branch, double value, double* room,
                             Py_ssize_t n) noexcept nogil:
        cdef Level own = self.level(room, branch.depth, n)
        cdef Level parent = self.level(room, branch.depth - 1, n)
        cdef Level earlier = self.level(room, branch.earlier_depth, n)
        cdef Py_ssize_t i, point, at
        cdef double t, h, position = branch.position
        for i in range(n):
            h = branch.share if parent.taken[i] == MISSING else 0
            own.o[i] = earlier.o[i] * (1 if parent.taken[i] == position else h)
        for point in range(self.points.shape[0]):
            t, at = self.points[point], point * n
            for i in range(n):
                h = branch.z * (1 - t) + TINY + own.o[i] * t
                own.product[at + i] = parent.product[at + i] * earlier.inverse[at + i] * h
                own.inverse[at + i] = 1 / h
        for i in range(self.points.shape[0] * n):
            own.total[i] = value * own.product[i]

    cdef inline void ascend(self, Branch branch, double* room, Py_ssize_t n,
                            double* credits) noexcept nogil:
        cdef Level own = self.level(room, branch.depth, n)
        cdef Level parent = self.level(room, branch.depth - 1, n)
        cdef Level earlier = self.level(room, branch.earlier_depth, n)
        cdef Py_ssize_t i, point, at
        for point in range(self.points.shape[0]):
            at = point * n
            for i in range(n):
                credits[i] += own.total[at + i] * (
                    (own.o[i] - branch.z) * own.inverse[at + i]
                    - (earlier.o[i] - branch.earlier_z) * earlier.inverse[at + i]
                )
        for i in range(self.points.shape[0] * n):
            parent.total[i] += own.total[i]

    cdef vectorized_void run_block(self, Rows X, Py_ssize_t first, Py_ssize_t n, Py_ssize_t tree,
                                   const double* values, double* room, double* out,
                                   Py_ssize_t stride) noexcept nogil:
        cdef Level root = self.level(room, 0, n)
        cdef Py_ssize_t i, point, step, node
        cdef Branch branch
        for point in range(self.points.shape[0]):
            for i in range(n):
                root.o[i], root.inverse[point * n + i], root.total[point * n + i] = 1, 1, 0
                root.product[point * n + i] = self.weights[point]
        for step in range(2 * self.roots[tree], 2 * self.roots[tree + 1] - 1):
            node = self.tour[step]
            branch = self.branches[max(node, ~node)]
            if node < 0:
                self.ascend(branch, room, n, out + branch.player * stride)
                continue
            if branch.depth:
                self.descend(branch, values[node], room, n)
            if self.nodes[node].n_children:
                self.route(&self.nodes[node], X, first, n, self.level(room, branch.depth, n).taken)

    def add_values(self, Rows X, Py_ssize_t start, const int64_t[::1] trees,
                   const double[::1] values, double[:, ::1] out, int n_threads):
        """Add to `out`, by player and row from `start` on. `values` is 0 except at leaves."""
        cdef Py_ssize_t block, k, n = out.shape[1]
        cdef Py_ssize_t size = max(1, min(self.most_rows, n // n_threads))
        cdef Py_ssize_t room = size * self.room_per_row
        cdef double* totals = <double*>address_of(out)
        cdef double* rooms = <double*>allocate(n_threads * room * sizeof(double))
        for block in prange((n + size - 1) // size, num_threads=n_threads, nogil=True,
                            schedule="static", use_threads_if=n_threads > 1):
            for k in range(trees.shape[0]):
                self.run_block(X, start + block * size, min(size, n - block * size), trees[k],
                               &values[0], rooms + threadid() * room, totals + block * size, n)
        free(rooms)
