from libc.stdint cimport int32_t, uint8_t

from sklearn_recsys.tree._bins cimport Bins
from sklearn_recsys.tree._gain cimport Limits
from sklearn_recsys.tree._node cimport Node
from sklearn_recsys.tree._screen cimport Screen
from sklearn_recsys.tree._splitter cimport Search, SetRules, Splitter
from sklearn_recsys.tree._sums cimport Sums


cdef struct Growing:
    Search search
    Py_ssize_t depth, n_categories


cdef class Planner:
    cdef object rules, node_array, category_array
    cdef Bins bins
    cdef Splitter splitter
    cdef Screen screen
    cdef SetRules set_shares
    cdef Py_ssize_t max_depth, max_nodes, n_nodes, n_categories
    cdef double min_gain, gradient_scale, hessian_scale
    cdef Limits root_limits
    cdef Node[::1] nodes
    cdef int32_t[::1] categories
    cdef uint8_t[::1] goes_right
    cdef Growing* growing

    cdef int start(self, scales, draw) except -1
    cdef void add_root(self, Sums total) noexcept nogil
    cdef void add_node(self, Sums total, Limits limits, Py_ssize_t depth) noexcept nogil
    cdef bint has_room(self, Py_ssize_t node) noexcept nogil
    cdef int find_splits(self, const Py_ssize_t* leaves, Py_ssize_t n) except -1 nogil
    cdef int note_categories(self, Py_ssize_t node) except -1 nogil
    cdef void write_rule(self, Node* node, const Growing* leaf) noexcept nogil
    cdef Py_ssize_t add_children(self, Py_ssize_t node) noexcept nogil
