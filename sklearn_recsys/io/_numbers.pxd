"""Numbers from text. Each reader returns where its number ends, or NULL if there is none.

The text must hold a newline after the number, and seven more bytes after that.
"""

from cpython.conversion cimport PyOS_string_to_double
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy


cdef enum:
    MAX_DIGITS = 19  # that always fit in 64 bits
    MAX_POWER = 280  # of ten, such that a product with those digits is a normal double


cdef struct Power:
    # A power of ten is (bits + a fraction) * scale / 2**64, where the top bit of `bits` is set.
    uint64_t bits
    double scale


cdef inline tabulate_powers(Power* powers):
    cdef object exponent, shift, ten = 10
    for position, exponent in enumerate(range(-MAX_POWER, MAX_POWER + 1)):
        exact = (ten ** max(exponent, 0) << 1024) // ten ** max(-exponent, 0)
        shift = exact.bit_length() - 64
        powers[position].bits = exact >> shift
        powers[position].scale = 2.0 ** (shift - 1024 + 64)


cdef inline bint is_digit(char c) noexcept nogil:
    return <uint8_t>(c - c'0') < 10


cdef inline const char* append_digits(const char* p, uint64_t* number) noexcept nogil:
    """Wraps around past MAX_DIGITS."""
    while is_digit(p[0]):
        number[0] = 10 * number[0] + (p[0] - c'0')
        p += 1
    return p


cdef inline uint64_t eight_bytes(const uint8_t* p) noexcept nogil:
    """The first byte is the lowest on any machine. Compilers make one load of this."""
    return (<uint64_t>p[0] | <uint64_t>p[1] << 8 | <uint64_t>p[2] << 16 | <uint64_t>p[3] << 24
            | <uint64_t>p[4] << 32 | <uint64_t>p[5] << 40 | <uint64_t>p[6] << 48
            | <uint64_t>p[7] << 56)


cdef inline const char* read_whole(const char* p, uint64_t* number) noexcept nogil:
    """Digits alone. A number past 64 bits reads as the largest that fits."""
    cdef uint64_t ones = 0x0101010101010101ULL
    cdef uint64_t digits = eight_bytes(<const uint8_t*>p) ^ 0x30 * ones
    cdef uint64_t others = (digits | digits + 0x76 * ones) & 0x80 * ones
    cdef uint64_t length
    cdef const char* end
    if others & 0x80:
        return NULL
    if not others:
        while p[0] == c'0':
            p += 1
        number[0] = 0
        end = append_digits(p, number)
        if end - p > MAX_DIGITS:
            number[0] = ~0ULL
        return end
    # Indices vary in length, so a loop over their digits would be mispredicted. This adds up
    # neighbouring digits, then pairs, then fours.
    length = (((others - 1) & ~others) >> 7 & ones) * ones >> 56
    digits <<= 64 - 8 * length
    digits = (10 * digits + (digits >> 8)) & 0x00FF00FF00FF00FFULL
    digits = (100 * digits + (digits >> 16)) & 0x0000FFFF0000FFFFULL
    number[0] = (10000 * digits + (digits >> 32)) & 0xFFFFFFFFULL
    return p + length


cdef inline uint64_t high_product(uint64_t a, uint64_t b) noexcept nogil:
    cdef uint64_t low = 0xFFFFFFFFULL
    cdef uint64_t first = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32)
    cdef uint64_t second = (a & low) * (b >> 32) + (first & low)
    return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)


cdef inline bint multiply(uint64_t digits, Power power, double* value) noexcept nogil:
    """Round a product of positive numbers correctly, unless it lies too near a tie to tell."""
    # The double's exponent counts the leading zeros. Clearing bits keeps it from rounding up.
    cdef double size = <double>(digits & ~(digits >> 1))
    cdef uint64_t size_bits
    memcpy(&size_bits, &size, 8)
    cdef int n_zeros = 1023 + 63 - (size_bits >> 52)
    cdef uint64_t product = high_product(digits << n_zeros, power.bits)
    value[0] = <double>product * power.scale / <double>(1ULL << n_zeros)
    return <double>product == <double>(product + 2)  # the exact product lies between the two


cdef inline const char* read_as_python(const char* p, double* value) noexcept with gil:
    """Slow, but right in every case and every locale."""
    cdef char* end
    try:
        value[0] = PyOS_string_to_double(p, &end, NULL)
    except ValueError:
        return NULL
    return end


cdef inline const char* read_real(const char* start, const Power* powers,
                                  double* value) noexcept nogil:
    """What Python's `float` makes of the text. `powers` points at the entry for 10**0."""
    cdef uint64_t digits = 0, written = 0
    cdef int64_t exponent = 0
    cdef const char* first = start + (start[0] == c'-' or start[0] == c'+')
    cdef const char* p = append_digits(first, &digits)
    cdef Py_ssize_t n_digits = p - first
    cdef const char* mark = p + 1
    if p[0] == c'.':
        p = append_digits(mark, &digits)
        n_digits += p - mark
        exponent = mark - p
    if n_digits == 0:  # NaN, infinity, or no number
        return read_as_python(start, value)
    if n_digits > MAX_DIGITS:
        while first[0] == c'0' or first[0] == c'.':
            n_digits -= first[0] == c'0'
            first += 1
    if p[0] == c'e' or p[0] == c'E':
        mark = p + 1
        p = read_whole(mark + (mark[0] == c'-' or mark[0] == c'+'), &written)
        if p == NULL or written > MAX_POWER:
            return read_as_python(start, value)
        exponent += -<int64_t>written if mark[0] == c'-' else <int64_t>written
    if n_digits > MAX_DIGITS or exponent < -MAX_POWER:
        return read_as_python(start, value)
    if exponent == 0 or digits == 0:
        value[0] = <double>digits
    elif not multiply(digits, powers[exponent], value):
        return read_as_python(start, value)
    if start[0] == c'-':
        value[0] = -value[0]
    return p
