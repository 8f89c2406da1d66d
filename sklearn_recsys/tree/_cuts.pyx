"""Cuts a numeric column into bins.

A column's bins are described by their upper bounds: a value belongs to the first bin whose bound is
not below it. NaN gets the bin after the last. With `max_bins` of 0, the bounds are the distinct
values themselves.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from sklearn_recsys._core.types cimport real_t
from sklearn_recsys.tree._sorting cimport Item, sort_items

import numpy as np

ctypedef fused bin_t:
    uint8_t
    uint32_t

cdef enum:
    BATCH = 128


cdef inline Py_ssize_t tally(double* values, double* weights, Py_ssize_t n, double value,
                             double weight) noexcept nogil:
    """Add to `n` distinct values one that is not below them, and return their new number."""
    if n and value == values[n - 1]:
        weights[n - 1] += weight
        return n
    values[n], weights[n] = value + 0.0, weight  # -0.0 becomes 0.0
    return n + 1


cdef Py_ssize_t find_bounds(double* values, const double* weights, Py_ssize_t n,
                            Py_ssize_t max_bins) noexcept nogil:
    """Overwrite the distinct values with the bounds of bins of equal weight. Return how many."""
    cdef Py_ssize_t i, attempt, n_bins = 0
    cdef double cap = INFINITY, left = 0, filled = 0, share, heaviest
    if max_bins == 0 or n == 0:
        return n
    # One very common value needs only one bin, so it may count for little more than that.
    for attempt in range(8):
        left, heaviest = 0, 0
        for i in range(n):
            left += min(weights[i], cap)
            heaviest = max(heaviest, min(weights[i], cap))
        if n <= max_bins or heaviest <= 1.7 * left / max_bins or attempt == 7:
            break
        cap = left / max_bins
    share = left / max_bins * (1 - 1e-9)
    for i in range(n - 1):
        filled += min(weights[i], cap)
        if n_bins == max_bins - 1:
            break
        if filled >= share or weights[i + 1] >= cap or n - i <= max_bins - n_bins:
            values[n_bins] = midpoint(values[i], values[i + 1])
            n_bins += 1
            left -= filled
            filled, share = 0, left / (max_bins - n_bins) * (1 - 1e-9)
    values[n_bins] = INFINITY
    return n_bins + 1


cdef inline void locate(const real_t* values, Py_ssize_t n, const double* bounds, Py_ssize_t n_bins,
                        uint32_t* bins) noexcept nogil:
    """Binary searches in step with each other, which hides the latency of each."""
    cdef Py_ssize_t i, half, size = n_bins
    for i in range(n):
        bins[i] = 0
    while size > 1:
        half = size // 2
        for i in range(n):
            bins[i] += half * (bounds[bins[i] + half - 1] < values[i])
        size -= half
    for i in range(n):
        if isnan(values[i]):
            bins[i] = n_bins


def bounds_of_sorted(const real_t[::1] values, const double[::1] weights, Py_ssize_t max_bins):
    """The values are sorted, with any NaN last. `weights` may be None."""
    cdef Py_ssize_t i, n = 0
    buffer = np.empty((2, values.shape[0]))
    cdef double[:, ::1] distinct = buffer
    with nogil:
        for i in range(values.shape[0]):
            if isnan(values[i]):
                break
            n = tally(&distinct[0, 0], &distinct[1, 0], n, values[i],
                      1 if weights is None else weights[i])
        n = find_bounds(&distinct[0, 0], &distinct[1, 0], n, max_bins)
    return buffer[0, :n].copy()


def assign_bins(const real_t[::1] values, const double[::1] bounds, bin_t[::1] bins):
    cdef uint32_t batch[BATCH]
    cdef Py_ssize_t start = 0, i, n
    with nogil:
        while start < values.shape[0]:
            n = min(BATCH, values.shape[0] - start)
            locate(&values[start], n, &bounds[0], bounds.shape[0], batch)
            for i in range(n):
                bins[start + i] = <bin_t>batch[i]
            start += n


def bin_sparse_columns(const real_t[::1] values, const int32_t[::1] rows, const int64_t[::1] indptr,
                       const double[::1] weights, Py_ssize_t max_bins):
    """Bin each column of a CSC matrix as if its zeros were stored.

    Return the bin of each entry, all bounds, and per column the number of bins, the bin of zero
    and whether any value is missing.
    """
    cdef Py_ssize_t column, i, n, n_items, n_bounds = 0, n_columns = indptr.shape[0] - 1
    cdef Py_ssize_t longest = np.diff(indptr).max(initial=0) + 1, n_rows = weights.shape[0]
    cdef double zero = 0, zero_weight, total_weight = np.sum(weights)
    cdef double[:, ::1] scratch = np.empty((2 * longest, 2))
    cdef Item* items = <Item*>&scratch[0, 0]
    cdef double[::1] tallies = np.empty(longest), bounds = np.empty(values.shape[0] + n_columns)
    cdef uint32_t[::1] bins = np.empty(values.shape[0], np.uint32)
    cdef uint32_t[:, ::1] facts = np.zeros((3, n_columns), np.uint32)
    for column in range(n_columns):
        n_items, zero_weight = 0, total_weight
        for i in range(indptr[column], indptr[column + 1]):
            zero_weight -= weights[rows[i]]
            if isnan(values[i]):
                facts[2, column] = True
            else:
                items[n_items] = Item(values[i], rows[i])
                n_items += 1
        if indptr[column + 1] - indptr[column] < n_rows:
            items[n_items] = Item(0, -1)
            n_items += 1
        sort_items(items, n_items, items + longest)
        n = 0
        for i in range(n_items):
            n = tally(&bounds[n_bounds], &tallies[0], n, items[i].key,
                      max(zero_weight, 0) if items[i].id < 0 else weights[items[i].id])
        facts[0, column] = n = find_bounds(&bounds[n_bounds], &tallies[0], n, max_bins)
        i = indptr[column]
        locate(&values[i], indptr[column + 1] - i, &bounds[n_bounds], n, &bins[i])
        locate(&zero, 1, &bounds[n_bounds], n, &facts[1, column])
        n_bounds += n
        PyErr_CheckSignals()
    return np.asarray(bins), np.array(bounds[:n_bounds]), *np.asarray(facts)
