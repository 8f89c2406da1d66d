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


cdef inline uint64_t tagged(uint64_t tag, uint64_t bits) noexcept nogil:
    return mix(mix(~tag) ^ bits)


cdef inline uint64_t little_endian(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef uint64_t word = 0
    cdef uint16_t probe = 1
    cdef Py_ssize_t i
    if size == 8 and (<uint8_t*>&probe)[0]:  # the machine's own order; decided when compiling
        memcpy(&word, text, 8)
        return word
    for i in range(size):
        word |= <uint64_t>text[i] << (8 * i)
    return word


cdef inline uint64_t text_token(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef uint64_t token = mix(size)
    while size >= 8:
        token = mix(token ^ little_endian(text, 8))
        text += 8
        size -= 8
    return mix(token ^ little_endian(text, size)) if size else token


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
