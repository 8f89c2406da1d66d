"""Turns a compressed sparse matrix from rows to columns, or back, on threads."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint32_t

from sklearn_recsys._core.simd cimport prefetch
from sklearn_recsys._core.views cimport address_of

import numpy as np

ctypedef fused value_t:
    float
    double
    uint32_t

cdef enum:
    MIN_ENTRIES_FOR_THREADS = 50_000
    AHEAD = 16  # entries


def transposed(const int64_t[::1] starts, const int32_t[::1] indices, const value_t[::1] values,
               Py_ssize_t width, int n_threads, bint with_indices=True):
    """Return the new starts, the rising indices if wanted, and the values. Zeros are dropped."""
    cdef Py_ssize_t part, line, j, place, n_entries = starts[starts.shape[0] - 1]
    cdef int n_parts = max(min(n_threads, n_entries // (width + MIN_ENTRIES_FOR_THREADS)), 1)
    cdef const int64_t[::1] first_lines = np.searchsorted(
        starts, np.arange(n_parts + 1) * n_entries // n_parts
    )
    counts = np.zeros((n_parts, width), np.int64)
    cdef int64_t[:, ::1] places = counts
    for part in prange(n_parts, num_threads=n_parts, nogil=True, schedule="static"):
        for j in range(starts[first_lines[part]], starts[first_lines[part + 1]]):
            places[part, indices[j]] += values[j] != 0
    new_starts = np.append(0, counts.sum(axis=0).cumsum())
    counts[:] = new_starts[:width] + counts.cumsum(axis=0) - counts

    cdef int32_t[::1] new_indices = np.empty(new_starts[width] * with_indices, np.int32)
    cdef value_t[::1] new_values = np.empty(new_starts[width], np.asarray(values).dtype)
    for part in prange(n_parts, num_threads=n_parts, nogil=True, schedule="static"):
        for line in range(first_lines[part], first_lines[part + 1]):
            for j in range(starts[line], starts[line + 1]):
                place = places[part, indices[min(j + AHEAD, n_entries - 1)]]
                prefetch(<value_t*>address_of(new_values) + place)
                prefetch(<int32_t*>address_of(new_indices) + place * with_indices)
                if values[j] != 0:
                    place = places[part, indices[j]]
                    places[part, indices[j]] = place + 1
                    new_values[place] = values[j]
                    if with_indices:
                        new_indices[place] = line
    return new_starts, np.asarray(new_indices), np.asarray(new_values)
