"""Lines of libsvm, libFM or libffm text, into the arrays of a CSR matrix."""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcmp

from sklearn_recsys.io._numbers cimport MAX_POWER, Power, read_real, read_whole, tabulate_powers
from sklearn_recsys.io._text cimport ends_line, first_word, is_blank, next_line, skip_blanks

# What must follow the last newline of a text, because digits are read eight bytes at a time.
PADDING = bytes(7)

cdef Power[2 * MAX_POWER + 1] powers
tabulate_powers(powers)


cdef inline bint ends_row(char c) noexcept nogil:
    return ends_line(c) or c == c'#'


cdef inline bint ends_word(const char* p) noexcept nogil:
    return p != NULL and (is_blank(p[0]) or ends_row(p[0]))


cdef inline bint starts_with_index(const char* p) noexcept nogil:
    cdef uint64_t index
    p = read_whole(p, &index)
    return p != NULL and p[0] == c':'


@cython.final
cdef class Parser:
    """Reads a file's text piece by piece. It stops for good at the first fault.

    `n_parts` is 2 for index:value, 3 for field:index:value, and 0 until the first entry tells.
    """

    cdef readonly Py_ssize_t line_number
    cdef readonly int n_parts
    cdef uint64_t first_index, n_features, n_fields
    cdef bint needs_query_id
    cdef const char* fault_name
    cdef const char* fault_place
    # The arrays of the batch, and how much of them is filled.
    cdef double* labels
    cdef int64_t* query_ids
    cdef double* values
    cdef int32_t* indices
    cdef int32_t* fields
    cdef int64_t* indptr
    cdef Py_ssize_t n_rows

    def __init__(self, first_index, n_features, n_fields, needs_query_id):
        self.first_index, self.n_features, self.n_fields = first_index, n_features, n_fields
        self.needs_query_id = needs_query_id
        self.line_number = 1

    def parse(self, bytes text, Py_ssize_t start, batch, Py_ssize_t max_rows):
        """Add rows to `batch`, which has room for them all, until it has `max_rows`.

        Return the position reached in `text`, and the name of the fault that lies there, or "".
        """
        cdef double[::1] labels = batch.labels, values = batch.values
        cdef int64_t[::1] query_ids = batch.query_ids, indptr = batch.indptr
        cdef int32_t[::1] indices = batch.indices, fields = batch.fields
        cdef const char* origin = text
        cdef const char* end = origin + <Py_ssize_t>(len(text) - len(PADDING))
        cdef const char* p = origin + start
        self.labels, self.query_ids, self.indptr = &labels[0], &query_ids[0], &indptr[0]
        self.values, self.indices, self.fields = &values[0], &indices[0], &fields[0]
        self.n_rows = batch.n_rows
        with nogil:
            while p != NULL and p < end and self.n_rows < max_rows:
                p = self.read_line(p)
        batch.n_rows = self.n_rows
        if p == NULL:
            return self.fault_place - origin, self.fault_name.decode("ascii")
        return p - origin, ""

    cdef const char* refuse(self, const char* name, const char* place) noexcept nogil:
        self.fault_name, self.fault_place = name, place
        return NULL

    cdef const char* read_line(self, const char* p) noexcept nogil:
        p = first_word(p)
        if not ends_row(p[0]):
            p = self.read_row(p)
            if p == NULL:
                return NULL
        while not ends_line(p[0]):  # a comment
            p += 1
        self.line_number += 1
        return next_line(p)

    cdef const char* read_row(self, const char* word) noexcept nogil:
        cdef const char* p = read_real(word, &powers[MAX_POWER], &self.labels[self.n_rows])
        if not ends_word(p):
            return self.refuse("label", word)
        p = skip_blanks(p)
        if memcmp(p, b"qid:", 4) == 0:
            p = self.read_query_id(p)
            if p == NULL:
                return NULL
        elif self.needs_query_id:
            return self.refuse("no query id", p)
        return self.read_entries(p)

    cdef const char* read_query_id(self, const char* word) noexcept nogil:
        cdef uint64_t size
        cdef bint is_negative = word[4] == c'-'
        cdef const char* p = read_whole(word + 4 + is_negative, &size)
        if not ends_word(p) or size > <uint64_t>INT64_MAX + is_negative:
            return self.refuse("query id", word)
        self.query_ids[self.n_rows] = <int64_t>(0 - size if is_negative else size)
        return skip_blanks(p)

    cdef const char* read_entries(self, const char* word) noexcept nogil:
        cdef int64_t entry = self.indptr[self.n_rows]
        cdef uint64_t index, field
        cdef double value
        cdef const char* p
        while not ends_row(word[0]):
            p = read_whole(word, &index)
            if p == NULL or p[0] != c':':
                return self.refuse("entry", word)
            if self.n_parts == 0:
                self.n_parts = 3 if starts_with_index(p + 1) else 2
            if self.n_parts == 3:
                field = index
                p = read_whole(p + 1, &index)
                if p == NULL or p[0] != c':':
                    return self.refuse("entry", word)
                if field >= self.n_fields:
                    return self.refuse("field", word)
                self.fields[entry] = <int32_t>field
            if p[1] == c'1' and p[2] == c' ':  # nearly all of a one-hot file
                value, p = 1.0, p + 3
            else:
                p = read_real(p + 1, &powers[MAX_POWER], &value)
                if not ends_word(p):
                    return self.refuse("entry", word)
            if index - self.first_index >= self.n_features:
                return self.refuse("index 0" if index == 0 else "index", word)
            self.indices[entry], self.values[entry] = <int32_t>(index - self.first_index), value
            entry += 1
            word = skip_blanks(p)
        self.n_rows += 1
        self.indptr[self.n_rows] = entry
        return word
