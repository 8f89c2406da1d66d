"""The ranks that sort a short row."""

from libc.stdint cimport int32_t

from sklearn_recsys._core.simd cimport vectorized_void

cdef enum:
    SHORT_ROW = 256


cdef inline vectorized_void count_smaller(const int32_t* columns, Py_ssize_t n,
                                          int32_t* ranks) noexcept nogil:
    """Quadratic, but free of branches, so it beats a sort on short rows."""
    cdef Py_ssize_t i, j
    cdef Py_ssize_t padded = (n + 7) & ~7  # whole vectors; the arrays have room for it
    cdef int32_t a, b, c, d
    for j in range(padded):
        ranks[j] = 0
    for i in range(0, n, 4):
        a = columns[i]
        b = columns[i + 1] if i + 1 < n else 0x7FFFFFFF
        c = columns[i + 2] if i + 2 < n else 0x7FFFFFFF
        d = columns[i + 3] if i + 3 < n else 0x7FFFFFFF
        for j in range(padded):
            ranks[j] += (a < columns[j]) + (b < columns[j]) + (c < columns[j]) + (d < columns[j])
