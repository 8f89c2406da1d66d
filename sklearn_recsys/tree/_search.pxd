"""Binary searches without branches."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, uint32_t

from sklearn_recsys._core.types cimport real_t


cdef inline Py_ssize_t count_below(const int32_t* values, Py_ssize_t n, double x) noexcept nogil:
    cdef Py_ssize_t half, found = 0
    while n > 1:
        half = n // 2
        found += half * (values[found + half - 1] < x)
        n -= half
    return found + (n > 0 and values[found] < x)


cdef inline void locate_together(const real_t* values, Py_ssize_t n, const double* bounds,
                                 Py_ssize_t n_bins, uint32_t* bins) noexcept nogil:
    """Up to eight searches in step, which hides the latency of each."""
    cdef size_t[8] found
    cdef Py_ssize_t i, half, size = n_bins
    for i in range(n):
        found[i] = 0
    while size > 1:
        half = size >> 1
        for i in range(n):
            found[i] += half & -<Py_ssize_t>((bounds + half - 1)[found[i]] < values[i])
        size -= half
    for i in range(n):
        bins[i] = n_bins if isnan(values[i]) else found[i]


cdef inline void locate(const real_t* values, Py_ssize_t n, const double* bounds, Py_ssize_t n_bins,
                        uint32_t* bins) noexcept nogil:
    """The first bin whose bound is not below each value, or else the last. NaN gets `n_bins`."""
    cdef Py_ssize_t i
    for i in range(0, n - 7, 8):
        locate_together(values + i, 8, bounds, n_bins, bins + i)
    locate_together(values + n - n % 8, n % 8, bounds, n_bins, bins + n - n % 8)
