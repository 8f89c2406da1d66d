"""How Vowpal Wabbit hashes a name: a number is added to the seed, and text gets MurmurHash3."""

from libc.stdint cimport uint8_t, uint32_t

from sklearn_recsys.io._numbers cimport eight_bytes, is_digit


cdef inline uint32_t rotated(uint32_t x, int n) noexcept nogil:
    return x << n | x >> (32 - n)


cdef inline uint32_t scrambled(uint32_t block) noexcept nogil:
    return rotated(block * 0xCC9E2D51U, 15) * 0x1B873593U


cdef inline uint32_t murmur(const uint8_t* text, Py_ssize_t size, uint32_t h) noexcept nogil:
    """Appleby's 32-bit hash. It reads up to eight bytes past the text."""
    cdef Py_ssize_t _
    for _ in range(size >> 2):
        h = rotated(h ^ scrambled(<uint32_t>eight_bytes(text)), 13) * 5 + 0xE6546B64U
        text += 4
    h ^= scrambled(<uint32_t>eight_bytes(text) & ((1U << 8 * (size & 3)) - 1))
    h ^= <uint32_t>size
    h = (h ^ h >> 16) * 0x85EBCA6BU
    h = (h ^ h >> 13) * 0xC2B2AE35U
    return h ^ h >> 16


cdef inline uint32_t hash_name(const char* start, const char* end, uint32_t seed) noexcept nogil:
    cdef const char* p = start
    cdef uint32_t number = 0
    while p < end and is_digit(p[0]):
        number = 10 * number + (p[0] - c'0')
        p += 1
    return seed + number if p == end else murmur(<const uint8_t*>start, end - start, seed)
