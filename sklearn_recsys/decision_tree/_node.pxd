"""A node of a single tree, and the branch that a row takes from it."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t

from sklearn_recsys._core.rows cimport Rows
from sklearn_recsys.tree._search cimport count_below

cdef enum:  # as in _structure.py
    THRESHOLD = 0
    SET = 1
    VALUES = 2
    MISSING = -1
    OTHERS = 0x7FFFFFFF

cdef enum:
    GINI
    ENTROPY
    SQUARED_ERROR  # this and the next regress
    POISSON
    ABSOLUTE_ERROR

cdef enum:
    MAX_EMPTY_BRANCHES = 64  # more share one leaf, or a tree on ids would be quadratic


cdef packed struct Node:  # as NODE in _structure.py
    double threshold
    double weight
    double impurity
    double loss
    int64_t first_category
    int64_t n_rows
    int32_t kind
    int32_t column
    int32_t first_child
    int32_t n_children
    int32_t missing_branch
    int32_t n_categories
    int32_t code
    int32_t depth


cdef inline double value_at(Rows X, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef const char* cell
    cdef Py_ssize_t middle, low, high, found
    if not X.is_sparse:
        cell = X.values + row * X.row_stride + column * X.column_stride
        return (<double*>cell)[0] if X.is_double else (<float*>cell)[0]
    low, high = X.start_of(row), X.start_of(row + 1)
    while low < high:
        middle = (low + high) // 2
        if X.has_wide_indices:
            found = (<int64_t*>X.indices)[middle]
        else:
            found = (<int32_t*>X.indices)[middle]
        if found == column:
            return (<double*>X.values)[middle] if X.is_double else (<float*>X.values)[middle]
        low, high = (middle + 1, high) if found < column else (low, middle)
    return 0


cdef inline Py_ssize_t branch_with(const Node* children, Py_ssize_t n, double code) noexcept nogil:
    """The child that has a code, or else the last."""
    cdef Py_ssize_t half, found = 0, size = n
    while size > 1:
        half = size // 2
        found += half * (children[found + half - 1].code < code)
        size -= half
    return found if children[found].code == code else n - 1


cdef inline Py_ssize_t branch_of(const Node* nodes, const int32_t* categories, const Node* node,
                                 double value) noexcept nogil:
    """MISSING if the value is."""
    cdef const int32_t* listed
    cdef Py_ssize_t i
    if node.kind == THRESHOLD:
        return MISSING if isnan(value) else value > node.threshold
    if not value >= 0:
        return MISSING
    if node.kind == VALUES:
        return branch_with(nodes + node.first_child, node.n_children, value)
    listed = categories + node.first_category
    i = count_below(listed, node.n_categories, value)
    return node.missing_branch ^ (i < node.n_categories and listed[i] == value)
