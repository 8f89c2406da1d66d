"""A 64-bit token for each raw value. Stored models depend on these: they must never change."""

from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from sklearn_recsys._core.mixing cimport mix

# Tags keep apart tokens that are made from the same bits.
cdef enum:
    POSITIVE = 1
    NEGATIVE = 2
    FRACTION = 3
    BIN = 4
    VALUE = 5
    QUANTILE = 6
    POSITION = 7
    HOUR = 8
    WEEKDAY = 9


cdef inline uint64_t unmixed_tagged(uint64_t tag, uint64_t bits) noexcept nogil:
    return mix(~tag) ^ bits


cdef inline uint64_t tagged(uint64_t tag, uint64_t bits) noexcept nogil:
    return mix(unmixed_tagged(tag, bits))


cdef inline uint64_t little_endian(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Of up to 8 bytes. A constant size makes it one load."""
    cdef uint64_t word = 0
    cdef uint16_t probe = 1
    cdef Py_ssize_t i
    if (<uint8_t*>&probe)[0]:  # the machine's own order; decided when compiling
        memcpy(&word, text, size)
        return word
    for i in range(size):
        word |= <uint64_t>text[i] << (8 * i)
    return word


cdef inline uint64_t last_word(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """The `size % 8` bytes that end the text, from loads that overlap, and so without a loop."""
    cdef Py_ssize_t middle = size // 2
    if size > 8:
        return little_endian(text + size - 8, 8) >> (64 - 8 * (size & 7))
    if size >= 4:
        return little_endian(text, 4) | little_endian(text + size - 4, 4) << (8 * (size - 4))
    return text[0] | text[middle] << (8 * middle) | text[size - 1] << (8 * (size - 1))


cdef inline uint64_t unmixed_text(const uint8_t* text, Py_ssize_t size,
                                  uint64_t mixed_size) noexcept nogil:
    """The token of a text that is not empty, before its last `mix`."""
    cdef Py_ssize_t word
    if size < 8:
        return mixed_size ^ last_word(text, size)
    cdef uint64_t token = mixed_size ^ little_endian(text, 8)
    for word in range(1, size >> 3):
        token = mix(token) ^ little_endian(text + 8 * word, 8)
    return mix(token) ^ last_word(text, size) if size & 7 else token


cdef inline uint64_t text_token(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    return mix(unmixed_text(text, size, mix(size)) if size else 0)


cdef inline bint spells_decimal(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Whether the text is digits with one point or comma. This changes no token."""
    cdef Py_ssize_t i, n_points = 0
    for i in range(text[0] == c"-", size):
        if text[i] == c"." or text[i] == c",":
            n_points += 1
        elif not c"0" <= text[i] <= c"9":
            return False
    return n_points == 1 and size > 1


cdef inline bint spells_integer(const uint8_t* text, Py_ssize_t size, bint* negative,
                                uint64_t* magnitude) noexcept nogil:
    """Whether the text is what `str` makes of an integer whose size is below 2**64."""
    cdef uint64_t digit, total = 0
    cdef Py_ssize_t i, start = text[0] == c"-"
    if size == start or size - start > 20 or not c"1" <= text[start] <= c"9":
        negative[0], magnitude[0] = False, 0
        return size == 1 and text[0] == c"0"
    for i in range(start, size):
        digit = text[i] - c"0"
        if digit > 9 or (i - start == 19 and total > (<uint64_t>-1 - digit) // 10):
            return False
        total = 10 * total + digit
    negative[0], magnitude[0] = start, total
    return True
