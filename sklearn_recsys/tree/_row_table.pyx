"""The narrow features of a tree by row, for histograms, which read all those of scattered rows.

With sampled columns it is made anew for each tree: a row then takes one cache line, or less.
"""

cimport cython
from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from sklearn_recsys._core.simd cimport prefetch_far, vectorized_void
from sklearn_recsys._core.views cimport address_of

import numpy as np

from .._core.memory import aligned_zeros

cdef enum:
    BLOCK = 512  # rows
    MIN_CELLS_FOR_THREADS = 100_000


cdef vectorized_void transpose(const uint8_t* columns, Py_ssize_t height, const int64_t* slots,
                               Py_ssize_t n_slots, Py_ssize_t n, uint8_t* rows,
                               Py_ssize_t stride) noexcept nogil:
    """Eight columns at a time, which a compiler interleaves in vectors."""
    cdef uint8_t[BLOCK] zeros
    cdef uint8_t[8 * BLOCK] woven
    cdef const uint8_t* eight[8]
    cdef Py_ssize_t first, i, k
    memset(zeros, 0, BLOCK)
    for first in range(0, n_slots, 8):
        for k in range(8):
            eight[k] = columns + slots[first + k] * height if first + k < n_slots else &zeros[0]
            for i in range(0, BLOCK, 64):
                prefetch_far(eight[k] + BLOCK + i)
        for i in range(n):
            for k in range(8):
                woven[8 * i + k] = eight[k][i]
        for i in range(n):
            memcpy(rows + i * stride + first, &woven[8 * i], 8)


@cython.final
cdef class RowTable:
    """A row is `stride` of the `cells`, padded with bin 0. `places` has each slot's byte in it."""

    def __init__(self, Bins bins, int n_threads):
        self.bins, self.n_threads = bins, n_threads
        self.cells = np.empty(0, np.uint8)

    cdef int hold(self, slots) except -1:
        if self.slots is not None and np.array_equal(slots, self.slots):
            return 0
        cdef const int64_t[::1] chosen = slots
        cdef Py_ssize_t block, first, n_rows = self.bins.n_rows, n_slots = len(slots)
        cdef const uint8_t* columns = <uint8_t*>address_of(self.bins.narrow)
        self.stride = (n_slots + 7) // 8 * 8
        self.stride += 8 * (self.stride % 32 == 24)  # so that rows do not straddle cache lines
        if self.cells.shape[0] < n_rows * self.stride:
            self.cells = aligned_zeros((n_rows * self.stride,), np.uint8)
        self.places = np.searchsorted(slots, np.arange(self.bins.narrow.shape[0])).astype(np.int32)
        for block in prange((n_rows + BLOCK - 1) // BLOCK, num_threads=self.n_threads, nogil=True,
                            schedule="static",
                            use_threads_if=n_rows * n_slots >= MIN_CELLS_FOR_THREADS):
            first = block * BLOCK
            transpose(columns + first, n_rows, <int64_t*>address_of(chosen), n_slots,
                      min(BLOCK, n_rows - first),
                      <uint8_t*>address_of(self.cells) + first * self.stride, self.stride)
        self.slots = slots
        return 0
