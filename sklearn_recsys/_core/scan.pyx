"""Scans of an input, which tell whether a kernel may trust it."""

from cython.parallel cimport prange
from libc.math cimport INFINITY, fabs, fabsf

from sklearn_recsys._core.simd cimport prefetch_far, vectorized_size
from sklearn_recsys._core.types cimport index_t, real_t
from sklearn_recsys._core.views cimport address_of

cdef enum:
    # A scan goes in stretches, and prefetches a later one: the hardware stops at each page's end.
    STRETCH = 128
    AHEAD = 8 * STRETCH


cdef inline void prefetch_ahead(const void* start, Py_ssize_t item_size) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(STRETCH * item_size // 64):
        prefetch_far(<const char*>start + AHEAD * item_size + 64 * line)


cdef vectorized_size count_unbounded(const real_t* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, start = 0, count = 0
    cdef int in_stretch
    while start < n:
        prefetch_ahead(values + start, sizeof(real_t))
        in_stretch = 0
        for i in range(start, min(start + STRETCH, n)):
            if real_t is float:
                in_stretch += not fabsf(values[i]) < <float>INFINITY
            else:
                in_stretch += not fabs(values[i]) < INFINITY
        count += in_stretch
        start += STRETCH
    return count


def all_finite(const real_t[::1] values, int n_threads=1):
    """Whether there is neither NaN nor infinity."""
    cdef const real_t* first = <real_t*>address_of(values)
    cdef Py_ssize_t part, start, count = 0, n = values.shape[0]
    if n_threads == 1:
        return count_unbounded(first, n) == 0
    for part in prange(n_threads, nogil=True, num_threads=n_threads):
        start = n * part // n_threads
        count += count_unbounded(first + start, n * (part + 1) // n_threads - start)
    return count == 0


cdef vectorized_size count_descents(const index_t* indptr, const index_t* indices,
                                    Py_ssize_t n_lines, Py_ssize_t width) noexcept nogil:
    """How many entries fail to exceed the one before in their line, or -1 if one lies outside."""
    cdef Py_ssize_t i, start, line = 1, descents = 0, first = indptr[0], n = indptr[n_lines]
    if first == n:
        return 0
    cdef Py_ssize_t stop = first + 1
    cdef index_t in_stretch, lowest = indices[first], highest = indices[first]
    while stop < n:
        start, stop, in_stretch = stop, min(stop + STRETCH, n), 0
        prefetch_ahead(indices + start, sizeof(index_t))
        for i in range(start, stop):  # one flat loop vectorizes where a loop per line would not
            in_stretch += indices[i] <= indices[i - 1]
            lowest = min(lowest, indices[i])
            highest = max(highest, indices[i])
        descents += in_stretch
        while indptr[line] < stop:  # a descent is allowed where a line starts
            i = indptr[line]
            line += 1
            if first < i < indptr[line]:
                descents -= indices[i] <= indices[i - 1]
    return descents if lowest >= 0 and highest < width else -1


def compressed_structure(const index_t[::1] indptr, const index_t[::1] indices, Py_ssize_t width,
                         int n_threads=1):
    """Classify the index arrays of a CSR or CSC matrix, whose indptr is not empty."""
    cdef Py_ssize_t i, part, start, stop, found, descents = 0, n_outside = 0
    cdef Py_ssize_t n_lines = indptr.shape[0] - 1, n = indptr[n_lines]
    if indptr[0] != 0 or n > indices.shape[0]:
        return "bad indptr"
    for i in range(n_lines):
        if indptr[i] > indptr[i + 1]:
            return "bad indptr"
    if n == 0:
        return "canonical"
    if n_threads == 1:  # a request is too short for OpenMP
        with nogil:
            descents = count_descents(&indptr[0], &indices[0], n_lines, width)
        n_outside = descents < 0
    else:
        for part in prange(n_threads, nogil=True, num_threads=n_threads):
            start, stop = n_lines * part // n_threads, n_lines * (part + 1) // n_threads
            found = count_descents(&indptr[start], &indices[0], stop - start, width)
            descents += found
            n_outside += found < 0
    if n_outside:
        return "bad index"
    return "unsorted" if descents else "canonical"
