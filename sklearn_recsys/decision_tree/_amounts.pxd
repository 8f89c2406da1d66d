cimport cython
from libc.stdint cimport uint32_t

from sklearn_recsys.decision_tree._sample cimport Entry


cdef struct Sum:
    double weight
    double deviation  # weighted, from the node's value


@cython.final
cdef class Amounts:
    cdef int criterion
    cdef const double[:, ::1] targets
    cdef Py_ssize_t n_targets
    cdef double[:, ::1] items

    # The node at hand.
    cdef const Entry* entries
    cdef const double* values
    cdef Py_ssize_t size, top_step
    cdef double risk
    cdef double[::1] totals, left

    # For the absolute error, by target: deviations in order, and Fenwick trees of their sums.
    cdef uint32_t[:, ::1] ranks
    cdef double[:, ::1] ordered
    cdef double[:, :, ::1] all_sums, left_sums

    cdef void sort(self, const Entry* entries, Py_ssize_t size, Py_ssize_t k) noexcept nogil
    cdef double describe(self, const Entry* entries, Py_ssize_t size, double weight,
                         double* values) noexcept nogil
    cdef void start(self, const Entry* entries, Py_ssize_t size, const double* values,
                    double scale, double risk) noexcept nogil
    cdef void all_right(self) noexcept nogil
    cdef double deviation(self, Py_ssize_t position, Py_ssize_t k) noexcept nogil
    cdef void move(self, Py_ssize_t position, double weight) noexcept nogil
    cdef double gain(self, double left, double right) noexcept nogil
    cdef double value(self, bint is_right, double weight) noexcept nogil
    cdef double descend(self, Py_ssize_t k, bint is_right, double weight, Sum* below) noexcept nogil
