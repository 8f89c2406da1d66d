"""Draws the features of a split. A node's key follows from its path, not from when it was made."""

from libc.stdint cimport uint8_t, uint64_t

from sklearn_recsys._core.mixing cimport mix


cdef inline uint64_t next_key(uint64_t key, uint64_t step) noexcept nogil:
    """SplitMix64."""
    return mix(key + step * 0x9E3779B97F4A7C15ULL)


cdef inline void keep_some(uint8_t* marks, Py_ssize_t n, Py_ssize_t n_kept,
                           uint64_t key) noexcept nogil:
    """Clear all but `n_kept` of the marks, by Knuth's selection sampling."""
    cdef Py_ssize_t i, n_left = 0
    key = next_key(key, 0xFFFFFFFFULL)  # apart from the keys of the children
    for i in range(n):
        n_left += marks[i]
    for i in range(n):
        if marks[i]:
            marks[i] = <Py_ssize_t>((next_key(key, i) >> 32) * n_left >> 32) < n_kept
            n_kept -= marks[i]
            n_left -= 1
