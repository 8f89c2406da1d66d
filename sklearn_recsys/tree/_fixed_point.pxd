cimport cython
from libc.stdint cimport int32_t, int64_t

from sklearn_recsys._loss.base cimport Loss
from sklearn_recsys.tree._sums cimport Sums


cdef struct Conversion:
    double gradient_scale, hessian_scale  # 0 for none
    bint packs, counts


@cython.final
cdef class RowSums:
    cdef readonly object derivatives
    cdef Sums* sums
    cdef const int32_t* packed  # NULL, unless it stands in for `sums`
    cdef int32_t[::1] packed_room
    cdef Py_ssize_t n_rows, n_count_bits
    cdef int n_threads
    cdef bint may_pack, needs_counts, has_equal_counts
    cdef const int64_t[::1] counts
    cdef dict last_scales

    cdef object magnitudes  # of what it follows, once they are measured
    cdef Loss loss
    cdef const double[:, ::1] scores
    cdef const double[::1] targets, weights
    cdef Py_ssize_t output
    cdef bint with_hessians

    cdef void read_block(self, Py_ssize_t start, Py_ssize_t n, double* gradients,
                         double* hessians, double* total) noexcept nogil
    cdef void pass_block(self, Py_ssize_t start, Conversion how, int64_t* sizes,
                         double* total) noexcept nogil
    cdef object pass_rows(self, scales, double* totals)
