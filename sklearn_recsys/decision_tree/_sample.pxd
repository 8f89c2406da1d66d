cimport cython

from sklearn_recsys._core.rows cimport Rows


cdef struct Entry:
    double weight
    double target  # a numeric target, or the index of a class
    Py_ssize_t row


@cython.final
@cython.no_gc
cdef class Sample:
    cdef Rows X
    cdef Entry* entries
    cdef Py_ssize_t size
    cdef Sample owner  # of the entries, if this is not
    cdef Sample unknown  # rows that count too, by `share` of their weight
    cdef double share

    cdef Sample part(self, Py_ssize_t start, Py_ssize_t stop)
    cdef Sample without(self, Sample part)
    cdef Sample merged(self)
    cdef double own_weight(self) noexcept
    cdef void add_class_weights(self, double* sums, double factor) noexcept
    cdef double mean_power(self, double center, int power, double weight) noexcept
