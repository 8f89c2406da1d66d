cimport cython
from libc.stdint cimport int32_t, uint64_t

from sklearn_recsys.decision_tree._amounts cimport Amounts
from sklearn_recsys.decision_tree._node cimport Node
from sklearn_recsys.decision_tree._sample cimport Sample


@cython.final
cdef class Draft:
    cdef Node[::1] nodes
    cdef double[:, ::1] sums
    cdef int32_t[::1] categories
    cdef Py_ssize_t n_nodes, n_categories, n_sums
    cdef int criterion
    cdef bint spreads
    cdef Amounts amounts  # None unless the criterion follows single rows
    cdef const double[:, ::1] validation_targets
    cdef dict n_values
    cdef uint64_t[::1] keys
    cdef double[:, ::1] spare_entries
    cdef double[::1] spare_sums

    cdef Py_ssize_t add_nodes(self, Py_ssize_t n) except -1
    cdef int add_set(self, Py_ssize_t node, codes) except -1
    cdef void copy_split(self, Py_ssize_t source, Py_ssize_t node) noexcept
    cdef int describe(self, Py_ssize_t node, Sample sample, Py_ssize_t parent) except -1
    cdef double prediction(self, Py_ssize_t node) noexcept
    cdef Py_ssize_t majority(self, Py_ssize_t node) noexcept
    cdef double loss_on(self, Py_ssize_t node, Sample sample) noexcept
    cdef Py_ssize_t heaviest_branch(self, Py_ssize_t node) noexcept
    cdef list divide(self, Py_ssize_t node, Sample sample)
    cdef list branch_codes(self, Py_ssize_t node, Sample sample)
    cdef list sprout(self, Py_ssize_t node, Sample sample)
    cdef void route_missing(self, Py_ssize_t node) noexcept
