"""Weighted quantiles, in linear time.

The q-quantile is the lowest value at which the running weight reaches q of the total, so a weight
of 3 is the same as three copies.
"""

from libc.stdint cimport int32_t, uint64_t

from sklearn_recsys._core.mixing cimport mix

import numpy as np


cdef struct Point:
    double value
    double weight


cdef double select(Point* points, Py_ssize_t n, double quantile) noexcept nogil:
    """Quickselect with three-way partitions. It reorders the points."""
    cdef Py_ssize_t i, n_below, first_above
    cdef double pivot, below, equal, wanted = 0
    cdef uint64_t state = 0
    for i in range(n):
        wanted += points[i].weight
    wanted *= quantile * (1 - 1e-12)  # an exact tie must not hang on the order of a sum
    while n:
        state = mix(state)
        pivot = points[state % n].value
        i, n_below, first_above, below, equal = 0, 0, n, 0, 0
        while i < first_above:
            if points[i].value > pivot:
                first_above -= 1
                points[i], points[first_above] = points[first_above], points[i]
                continue
            if points[i].value < pivot:
                below += points[i].weight
                points[i], points[n_below] = points[n_below], points[i]
                n_below += 1
            else:
                equal += points[i].weight
            i += 1
        if n_below and wanted <= below:
            n = n_below
        elif first_above == n or wanted <= below + equal:
            return pivot
        else:
            wanted -= below + equal
            points += first_above
            n -= first_above
    return 0


def group_quantiles(const double[::1] values, const double[::1] weights, const int32_t[::1] groups,
                    Py_ssize_t n_groups, double quantile):
    """The quantile of each group, or 0 for an empty one. `weights` may be None."""
    cdef Py_ssize_t i, group
    cdef double weight
    sizes = np.bincount(groups, minlength=n_groups)
    cdef Py_ssize_t[::1] starts = np.cumsum(sizes) - sizes, ends = starts.copy()
    cdef double[:, ::1] buffer = np.empty((values.shape[0] + 1, 2))
    cdef Point* points = <Point*>&buffer[0, 0]
    result = np.empty(n_groups)
    cdef double[::1] quantiles = result
    with nogil:
        for i in range(values.shape[0]):
            weight = 1 if weights is None else weights[i]
            if weight > 0:
                points[ends[groups[i]]] = Point(values[i], weight)
                ends[groups[i]] += 1
        for group in range(n_groups):
            quantiles[group] = select(points + starts[group], ends[group] - starts[group], quantile)
    return result


def weighted_quantile(values, weights, double quantile):
    return float(group_quantiles(values, weights, np.zeros(len(values), np.int32), 1, quantile)[0])
