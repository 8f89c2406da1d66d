"""Cuts a numeric column into bins.

A column's bins are described by their upper bounds: a value belongs to the first bin whose bound is
not below it. NaN gets the bin after the last. With `max_bins` of 0, the bounds are the distinct
values themselves.
"""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabs, isnan
from libc.stdint cimport UINT32_MAX, int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sklearn_recsys._core.simd cimport vectorized_size
from sklearn_recsys._core.simd512 cimport may_use_avx512
from sklearn_recsys._core.types cimport real_t
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.tree._columns cimport Column, describe, read
from sklearn_recsys.tree._keys cimport key_of, position_of, sort_keys
from sklearn_recsys.tree._ranks cimport RANKS_AT_ONCE, fill_heap, heap_depth, rank_values
from sklearn_recsys.tree._search cimport locate
from sklearn_recsys.tree._sorting cimport Item, sort_items

import numpy as np

ctypedef fused bin_t:
    uint8_t
    uint32_t

cdef enum:
    BATCH = 256  # a multiple of RANKS_AT_ONCE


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


def rough_order(const real_t[:] values):
    """The stable order of the values as float32, with NaN last. A radix sort beats NumPy's."""
    cdef Py_ssize_t i, n = values.shape[0]
    buffer = np.empty(2 * n + 1, np.uint64)
    cdef uint64_t[::1] keys = buffer
    cdef const uint64_t* ordered
    cdef float value
    cdef uint32_t bits
    with nogil:
        for i in range(n):
            value = <float>(values[i] * INFINITY if fabs(values[i]) > FLT_MAX else values[i])
            memcpy(&bits, &value, 4)
            bits ^= (0 - (bits >> 31)) | 0x80000000U  # now they rise with the values
            keys[i] = key_of(UINT32_MAX if isnan(values[i]) else bits, i)
        ordered = sort_keys(&keys[0], n, UINT32_MAX)
        for i in range(n):
            keys[i] = position_of(ordered[i])
    return buffer[:n].view(np.int64)


def bounds_of_sorted(const real_t[::1] values, const double[::1] weights, Py_ssize_t max_bins):
    """The values are sorted, with any NaN last. `weights` may be None."""
    cdef Py_ssize_t i, n = 0
    buffer = np.empty((2, values.shape[0] + 1))
    cdef double[:, ::1] distinct = buffer
    with nogil:
        for i in range(values.shape[0]):
            if isnan(values[i]):
                break
            n = tally(&distinct[0, 0], &distinct[1, 0], n, values[i],
                      1 if weights is None else weights[i])
        n = find_bounds(&distinct[0, 0], &distinct[1, 0], n, max_bins)
    return buffer[0, :n].copy()


def bounds_of_counts(const double[::1] values, const double[::1] weights,
                     const int64_t[::1] starts, Py_ssize_t max_bins):
    """Each column has a stretch of distinct, rising values. Return all bounds, and their counts."""
    cdef Py_ssize_t column, i, size, n_bounds = 0
    cdef double[::1] bounds = np.empty(values.shape[0] + 1)
    cdef int64_t[::1] counts = np.empty(starts.shape[0] - 1, np.int64)
    with nogil:
        for column in range(counts.shape[0]):
            size = starts[column + 1] - starts[column]
            for i in range(size):
                bounds[n_bounds + i] = values[starts[column] + i]
            counts[column] = find_bounds(
                &bounds[n_bounds], <double*>address_of(weights) + starts[column], size, max_bins
            )
            n_bounds += counts[column]
    return np.array(bounds[:n_bounds]), np.asarray(counts)


def bins_of_entries(const double[::1] values, const int64_t[::1] first_bounds,
                    const int32_t[::1] n_bins, const double[::1] bounds):
    """Bin values that each have their own stretch of `bounds`."""
    cdef Py_ssize_t i
    cdef uint32_t[::1] bins = np.empty(values.shape[0], np.uint32)
    with nogil:
        for i in range(values.shape[0]):
            locate(&values[i], 1, <double*>address_of(bounds) + first_bounds[i], n_bins[i],
                   &bins[i])
    return np.asarray(bins)


cdef inline Py_ssize_t read_batch(const Column* column, const uint8_t* mask, Py_ssize_t start,
                                  Py_ssize_t n, double* batch) noexcept nogil:
    """Read `n` values, keep those in the mask, and return their number."""
    cdef Py_ssize_t i, n_kept = 0
    read(column, start, n, batch)
    if mask == NULL:
        return n
    for i in range(n):
        batch[n_kept] = batch[i]
        n_kept += mask[start + i] != 0
    return n_kept


cdef vectorized_size count_missing(const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, n_missing = 0
    for i in range(n):
        n_missing += values[i] != values[i]
    return n_missing


def assign_bins(values, const uint8_t[::1] mask, const double[::1] bounds, bin_t[::1] bins):
    """Bin the values in `mask`, or all if it is None. Return whether any is missing."""
    cdef double[BATCH] batch
    cdef double[256] heap
    cdef uint8_t[BATCH] ranks
    cdef Column column
    cdef Py_ssize_t i, n, start = 0, n_done = 0, n_missing = 0
    cdef Py_ssize_t n_rows = len(values), n_bins = bounds.shape[0]
    cdef const uint8_t* marks = <const uint8_t*>NULL if mask is None else <uint8_t*>address_of(mask)
    cdef bint uses_avx512 = may_use_avx512()
    cdef int depth = heap_depth(max(n_bins - 1, 0))
    values = describe(values, &column)
    with nogil:
        memset(batch, 0, sizeof(batch))
        if bin_t is uint8_t:
            fill_heap(heap, <double*>address_of(bounds), max(n_bins - 1, 0))
        while start < n_rows:
            n = read_batch(&column, marks, start, min(<Py_ssize_t>BATCH, n_rows - start), batch)
            n_missing += count_missing(batch, n)
            if bin_t is uint8_t:
                for i in range((n + RANKS_AT_ONCE - 1) // RANKS_AT_ONCE):
                    rank_values(uses_avx512, batch + i * RANKS_AT_ONCE, heap, depth, n_bins,
                                ranks + i * RANKS_AT_ONCE)
                memcpy(<uint8_t*>address_of(bins) + n_done, ranks, n)
            else:
                locate(&batch[0], n, <double*>address_of(bounds), n_bins,
                       <uint32_t*>address_of(bins) + n_done)
            start, n_done = start + BATCH, n_done + n
    return n_missing > 0


def bin_bytes(const int8_t[:] values, const uint8_t[::1] mask, const double[::1] weights,
              Py_ssize_t max_bins, uint8_t[::1] bins):
    """Bin the values in `mask` by counting them, and return the bounds.

    Target encodings come as such columns. `mask` and `weights` may be None.
    """
    cdef double[256] totals
    cdef uint8_t[256] bin_of
    cdef double[:, ::1] distinct = np.empty((2, 257))
    cdef Py_ssize_t i, row = 0, n = 0, n_bins = 0, n_kept = bins.shape[0]
    with nogil:
        while n < n_kept:
            bins[n] = values[row] + 128
            n, row = n + (mask is None or mask[row] != 0), row + 1
        weigh_bytes(<uint8_t*>address_of(bins), weights, n, totals)
        for i in range(256):
            if totals[i] > 0:
                n_bins = tally(&distinct[0, 0], &distinct[1, 0], n_bins, i - 128, totals[i])
        n_bins = find_bounds(&distinct[0, 0], &distinct[1, 0], n_bins, max_bins)
        n = 0
        for i in range(256):
            n += n < n_bins - 1 and distinct[0, n] < i - 128
            bin_of[i] = n
        map_bytes(<uint8_t*>address_of(bins), n_kept, bin_of)
    return np.array(distinct[0, :n_bins])


cdef void weigh_bytes(const uint8_t* values, const double[::1] weights, Py_ssize_t n,
                      double* totals) noexcept nogil:
    cdef uint32_t[4][256] counts  # in turns, as neighbours are often equal
    cdef Py_ssize_t i
    memset(counts, 0, sizeof(counts))
    for i in range(n if weights is None else 0):
        counts[i & 3][values[i]] += 1
    for i in range(256):
        totals[i] = counts[0][i] + counts[1][i] + counts[2][i] + counts[3][i]
    for i in range(0 if weights is None else n):
        totals[values[i]] += weights[i]


cdef void map_bytes(uint8_t* values, Py_ssize_t n, const uint8_t* table) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = table[values[i]]


cdef class SparseColumnCutter:
    """Cuts a sparse column as if its zeros were stored. Weight 0 leaves a row out."""

    cdef const double[::1] weights
    cdef double total_weight
    cdef Py_ssize_t n_rows
    cdef double[:, ::1] items
    cdef double[::1] tallies

    def __init__(self, weights, Py_ssize_t longest_column):
        self.weights, self.total_weight = weights, weights.sum()
        self.n_rows = np.count_nonzero(weights)
        self.items = np.empty((2 * longest_column + 2, 2))
        self.tallies = np.empty(longest_column + 1)

    cdef Py_ssize_t cut(self, const real_t* values, const int32_t* rows, Py_ssize_t n_entries,
                        Py_ssize_t max_bins, double* bounds) noexcept nogil:
        cdef Item* items = <Item*>&self.items[0, 0]
        cdef Py_ssize_t i, n = 0, n_items = 0, n_zeros = self.n_rows
        cdef double zero_weight = self.total_weight
        for i in range(n_entries):
            if self.weights[rows[i]]:
                n_zeros -= 1
                zero_weight -= self.weights[rows[i]]
                items[n_items] = Item(values[i], rows[i])
                n_items += not isnan(values[i])
        items[n_items] = Item(0, -1)
        n_items += n_zeros > 0
        sort_items(items, n_items, items + n_items)
        for i in range(n_items):
            n = tally(bounds, &self.tallies[0], n, items[i].key,
                      max(zero_weight, 0) if items[i].id < 0 else self.weights[items[i].id])
        return find_bounds(bounds, &self.tallies[0], n, max_bins)


def bin_sparse_columns(const real_t[::1] values, const int32_t[::1] rows, weights, sampled,
                       Py_ssize_t max_bins, uint32_t[::1] bins, const int64_t[::1] indptr):
    """Bin some columns of a CSC matrix. `sampled` is None, or the weights of a sample of the rows.

    Write the bin of each entry. Return all bounds, and per column the number of bins, the bin of
    zero and whether any value is missing.
    """
    cdef Py_ssize_t column, i, start, size, n, n_bounds = 0, n_columns = indptr.shape[0] - 1
    longest = np.diff(indptr).max(initial=0)
    cdef SparseColumnCutter whole = SparseColumnCutter(weights, longest)
    cdef SparseColumnCutter part = None if sampled is None else SparseColumnCutter(sampled, longest)
    cdef double zero = 0
    cdef double[::1] bounds = np.empty(indptr[n_columns] - indptr[0] + n_columns)
    cdef uint32_t[:, ::1] facts = np.zeros((3, n_columns), np.uint32)
    cdef const real_t* entries
    cdef const int32_t* entry_rows
    with nogil:
        for column in range(n_columns):
            start, size, n = indptr[column], indptr[column + 1] - indptr[column], -1
            entries = <real_t*>address_of(values) + start
            entry_rows = <int32_t*>address_of(rows) + start
            if part is not None:
                n = part.cut(entries, entry_rows, size, max_bins, &bounds[n_bounds])
            if n != max_bins:
                n = whole.cut(entries, entry_rows, size, max_bins, &bounds[n_bounds])
            facts[0, column] = n
            locate(entries, size, &bounds[n_bounds], n, <uint32_t*>address_of(bins) + start)
            locate(&zero, 1, &bounds[n_bounds], n, &facts[1, column])
            for i in range(start, start + size):
                facts[2, column] |= bins[i] == n
            n_bounds += n
    return np.array(bounds[:n_bounds]), *np.asarray(facts)
