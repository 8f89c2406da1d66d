"""Lines of Vowpal Wabbit text, into the arrays of a CSR matrix."""

cimport cython
from libc.math cimport NAN, isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from sklearn_recsys._core.ranks cimport SHORT_ROW, count_smaller
from sklearn_recsys.io._numbers cimport MAX_POWER, Power, is_digit, read_real, tabulate_powers
from sklearn_recsys.io._text cimport ends_line, first_word, is_blank, next_line, skip_blanks
from sklearn_recsys.io._vw_hash cimport hash_name

from sklearn_recsys.io._parser import PADDING

cdef Power[2 * MAX_POWER + 1] powers
tabulate_powers(powers)

cdef uint8_t[256] ENDS_NAME = [byte in b"\0 \t\r\n|:" for byte in range(256)]


cdef inline bint ends_word(char c) noexcept nogil:
    return is_blank(c) or ends_line(c) or c == c'|'


cdef inline const char* end_of_name(const char* p) noexcept nogil:
    while not ENDS_NAME[<uint8_t>p[0]]:
        p += 1
    return p


cdef inline const char* read_finite(const char* p, double* value) noexcept nogil:
    """A word that is one finite number."""
    p = read_real(p, &powers[MAX_POWER], value)
    return p if p != NULL and ends_word(p[0]) and isfinite(value[0]) else NULL


cdef inline bint starts_number(const char* p) noexcept nogil:
    """Also at nan and inf, which are numbers gone wrong rather than categories."""
    cdef char a = p[0] | 32, b = p[1] | 32, c = p[2] | 32
    if is_digit(p[0]) or p[0] == c'-' or p[0] == c'+' or p[0] == c'.':
        return True
    if a == c'n' and b == c'a' and c == c'n':
        return ends_word(p[3])
    return a == c'i' and b == c'n' and c == c'f' and ends_word(p[3])


cdef Py_ssize_t sort_row(int32_t* indices, double* values, Py_ssize_t n) noexcept nogil:
    """Sort a short row, add up equal indices, and return its size. SciPy does the long ones."""
    cdef int32_t[SHORT_ROW + 8] columns, ranks
    cdef double[SHORT_ROW] amounts
    cdef Py_ssize_t i, size = 0, n_falls = 0
    for i in range(1, n):
        n_falls += indices[i - 1] >= indices[i]
    if n_falls == 0 or n > SHORT_ROW:
        return n
    # One loop that copies and clears gave zeros under GCC 12 at -O3.
    memcpy(columns, indices, n * sizeof(int32_t))
    memset(columns + n, 0, 8 * sizeof(int32_t))
    memcpy(amounts, values, n * sizeof(double))
    memset(indices, -1, n * sizeof(int32_t))
    memset(values, 0, n * sizeof(double))
    count_smaller(columns, n, ranks)
    for i in range(n):
        indices[ranks[i]] = columns[i]
        values[ranks[i]] += amounts[i]
    for i in range(n):
        indices[size], values[size] = indices[i], values[i]
        size += indices[i] >= 0
    return size


@cython.final
cdef class VWParser:
    """Reads a file's text piece by piece. It stops for good at the first fault."""

    cdef readonly Py_ssize_t line_number
    cdef uint32_t mask
    cdef bint takes_weights, takes_offsets, keeps_tags
    cdef const char* origin
    cdef const char* fault_name
    cdef const char* fault_place
    # The arrays of the batch, and how much of them is filled.
    cdef double* labels
    cdef double* weights
    cdef double* offsets
    cdef int64_t* tag_starts
    cdef int64_t* tag_ends
    cdef double* values
    cdef int32_t* indices
    cdef int64_t* indptr
    cdef Py_ssize_t n_rows, n_entries

    def __init__(self, n_features, takes_weights, takes_offsets, keeps_tags):
        self.mask, self.line_number = n_features - 1, 1
        self.takes_weights, self.takes_offsets = takes_weights, takes_offsets
        self.keeps_tags = keeps_tags

    def parse(self, bytes text, Py_ssize_t start, batch, Py_ssize_t max_rows):
        """Add rows to `batch`, which has room for them all, until it has `max_rows`.

        Return the position reached in `text`, and the name of the fault that lies there, or "".
        """
        cdef double[::1] labels = batch.labels, weights = batch.weights, offsets = batch.offsets
        cdef int64_t[::1] starts = batch.tag_starts, ends = batch.tag_ends, indptr = batch.indptr
        cdef double[::1] values = batch.values
        cdef int32_t[::1] indices = batch.indices
        self.origin = text
        cdef const char* end = self.origin + <Py_ssize_t>(len(text) - len(PADDING))
        cdef const char* p = self.origin + start
        cdef Py_ssize_t row
        self.labels, self.weights, self.offsets = &labels[0], &weights[0], &offsets[0]
        self.tag_starts, self.tag_ends, self.indptr = &starts[0], &ends[0], &indptr[0]
        self.values, self.indices = &values[0], &indices[0]
        self.n_rows, self.n_entries = batch.n_rows, batch.n_entries
        with nogil:
            while p != NULL and p < end and self.n_rows < max_rows:
                p = self.read_line(p)
        if self.keeps_tags:
            for row in range(batch.n_rows, self.n_rows):
                batch.tags.append(text[starts[row]:ends[row]].decode(errors="backslashreplace"))
        batch.n_rows = self.n_rows
        if p == NULL:
            return self.fault_place - self.origin, self.fault_name.decode("ascii")
        return p - self.origin, ""

    cdef const char* refuse(self, const char* name, const char* place) noexcept nogil:
        self.fault_name, self.fault_place = name, place
        return NULL

    cdef const char* read_line(self, const char* p) noexcept nogil:
        cdef Py_ssize_t first = self.n_entries
        p = first_word(p)
        if not ends_line(p[0]):
            p = self.read_head(p)
            while p != NULL and p[0] == c'|':
                p = self.read_namespace(p)
            if p == NULL:
                return NULL
            self.n_entries = first + sort_row(
                self.indices + first, self.values + first, self.n_entries - first
            )
            self.n_rows += 1
            self.indptr[self.n_rows] = self.n_entries
        self.line_number += 1
        return next_line(p)

    cdef const char* read_head(self, const char* word) noexcept nogil:
        """The label, weight, offset and tag, up to the first bar."""
        cdef double[3] numbers = [NAN, 1, 0]
        cdef int n_numbers = 0
        cdef const char* bar = word
        cdef const char* end
        while bar[0] != c'|':
            if ends_line(bar[0]):
                return self.refuse("no bar", word)
            bar += 1
        self.tag_starts[self.n_rows] = self.tag_ends[self.n_rows] = 0
        while word < bar:
            end = word
            while not ends_word(end[0]):
                end += 1
            if end == bar or (word[0] == c"'" and skip_blanks(end) == bar):
                self.tag_starts[self.n_rows] = word + (word[0] == c"'") - self.origin
                self.tag_ends[self.n_rows] = end - self.origin
                break
            if n_numbers == 3 or read_finite(word, &numbers[n_numbers]) == NULL:
                return self.refuse("head" if n_numbers else "label", word)
            if numbers[1] < 0:
                return self.refuse("negative weight", word)
            if numbers[1] != 1 and not self.takes_weights:
                return self.refuse("weight", word)
            if numbers[2] != 0 and not self.takes_offsets:
                return self.refuse("offset", word)
            n_numbers += 1
            word = skip_blanks(end)
        self.labels[self.n_rows] = numbers[0]
        self.weights[self.n_rows], self.offsets[self.n_rows] = numbers[1], numbers[2]
        return bar

    cdef const char* read_namespace(self, const char* bar) noexcept nogil:
        cdef const char* p = end_of_name(bar + 1)
        cdef const char* word
        cdef const char* name_end
        cdef uint32_t index, n_nameless = 0, seed = hash_name(bar + 1, p, 0)
        cdef double value, scale = 1
        if p[0] == c':':
            p = read_finite(p + 1, &scale) if p > bar + 1 else NULL
            if p == NULL:
                return self.refuse("namespace", bar)
        word = skip_blanks(p)
        while not ends_word(word[0]):
            p = name_end = end_of_name(word)
            index, value = hash_name(word, p, seed), scale
            if p[0] == c':' and starts_number(p + 1):
                p = read_finite(p + 1, &value)
                value *= scale
                if name_end == word:
                    index += n_nameless
                    n_nameless += 1
            elif p[0] == c':' and p > word and not ENDS_NAME[<uint8_t>p[1]]:  # colour:red
                p = end_of_name(p + 1)
                index, value = hash_name(name_end + 1, p, index), 1  # Vowpal Wabbit scales none
                if p[0] == c'|':
                    return self.refuse("bar in word", word)
            if p == NULL or not ends_word(p[0]):
                return self.refuse("feature", word)
            self.indices[self.n_entries], self.values[self.n_entries] = index & self.mask, value
            self.n_entries += value != 0
            word = skip_blanks(p)
        return word
