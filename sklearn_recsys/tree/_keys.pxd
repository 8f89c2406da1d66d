"""A radix sort of keys, which hold a small integer in their upper half and a position below it."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

cdef enum:
    MAX_DIGIT_BITS = 11


cdef inline uint64_t key_of(uint64_t value, uint64_t position) noexcept nogil:
    return value << 32 | position


cdef inline int bit_length(uint64_t number) noexcept nogil:
    cdef int n = 0
    while number >> n:
        n += 1
    return n


cdef inline uint64_t* sort_keys(uint64_t* keys, Py_ssize_t n, uint64_t largest) noexcept nogil:
    """Sort stably by values up to `largest`. `keys` has room for 2 n; return the sorted half."""
    cdef Py_ssize_t[1 << MAX_DIGIT_BITS] starts
    cdef uint64_t* target = keys + n
    cdef uint64_t key, mask
    cdef Py_ssize_t i, j, total
    cdef int digit, shift, n_digits, digit_bits, n_bits = bit_length(largest | 1)
    if n <= 24:
        for i in range(1, n):
            key, j = keys[i], i
            while j and key < keys[j - 1]:
                keys[j] = keys[j - 1]
                j -= 1
            keys[j] = key
        return keys
    n_digits = 1 + (n_bits - 1) // min(bit_length(n), <int>MAX_DIGIT_BITS)
    digit_bits = 1 + (n_bits - 1) // n_digits
    mask = (1 << digit_bits) - 1
    for digit in range(n_digits):
        shift = 32 + digit * digit_bits
        memset(starts, 0, (mask + 1) * sizeof(Py_ssize_t))
        for i in range(n):
            starts[keys[i] >> shift & mask] += 1
        total = 0
        for i in range(<Py_ssize_t>mask + 1):
            starts[i], total = total, total + starts[i]
        for i in range(n):
            key = keys[i]
            j = starts[key >> shift & mask]
            starts[key >> shift & mask] = j + 1
            target[j] = key
        keys, target = target, keys
    return keys


cdef inline uint32_t value_of(uint64_t key) noexcept nogil:
    return key >> 32


cdef inline uint32_t position_of(uint64_t key) noexcept nogil:
    return <uint32_t>key
