"""Words and lines. The text must end in a newline, and seven more bytes."""

from libc.string cimport memcmp


cdef inline bint is_blank(char c) noexcept nogil:
    return c == c' ' or c == c'\t'


cdef inline bint ends_line(char c) noexcept nogil:
    return c == c'\n' or c == c'\r'


cdef inline const char* skip_blanks(const char* p) noexcept nogil:
    while is_blank(p[0]):
        p += 1
    return p


cdef inline const char* first_word(const char* line) noexcept nogil:
    """Past any byte order mark. Joined files have several."""
    return skip_blanks(line + 3 * (memcmp(line, b"\xef\xbb\xbf", 3) == 0))


cdef inline const char* next_line(const char* end) noexcept nogil:
    return end + 1 + (end[0] == c'\r' and end[1] == c'\n')
