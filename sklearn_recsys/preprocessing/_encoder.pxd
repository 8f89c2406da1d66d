from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cpdef enum Kind:
    AUTO
    CATEGORICAL
    BINNED
    RAW

# How a cell is taken apart. All but the first come with the kind CATEGORICAL.
cpdef enum Layout:
    PLAIN
    TEXT
    WEIGHTED
    VECTORS
    TIME

cdef enum:
    MAX_NGRAM = 16
    FIRST_ROWS = 64  # enough to tell whether a column of text holds decimals

# What a column's cells have been. Text that spells an integer is none of these.
cpdef enum Form:
    NUMBER = 1
    WORD = 2
    DECIMAL = 4  # a word such as "1.5"
    VECTOR = 8


cdef class Field:
    cdef readonly str name
    cdef readonly Kind kind
    cdef int forms
    cdef bint has_lost_digits
    cdef object cuts  # keeps the next two alive
    cdef const double* first_cut
    cdef Py_ssize_t n_cuts
    cdef uint64_t seed
    cdef uint8_t number  # in the order of first use; the last one stands for all that follow
    cdef Py_ssize_t row, start, stop
    cdef readonly Layout layout
    cdef int shortest_gram, longest_gram


cdef class Encoder:
    cdef Py_ssize_t n_features, n_rows, n_stored, size
    cdef int bins_per_octave
    cdef Py_ssize_t first_row  # in X, of which this may encode a part
    cdef readonly list field_names
    cdef list crosses, used_fields
    cdef Py_ssize_t n_crosses
    cdef PyObject** crossed  # the fields of each cross in turn, with NULL after each cross
    cdef uint64_t[::1] keys
    cdef double[::1] values
    cdef int32_t[::1] columns
    cdef int32_t[::1] ranks
    cdef int64_t[::1] indptr
    cdef int32_t[::1] indices
    cdef float[::1] data
    cdef uint8_t[::1] row_fields, fields

    cdef int enlist(self, Field field) except -1
    cdef int refuse_amount(self, Field field, double number) except -1 with gil
    cdef int grow_row(self, Py_ssize_t size) except -1 with gil
    cdef int grow_matrix(self, Py_ssize_t size) except -1 with gil
    cdef int emit(self, Field field, uint64_t token, double value) except -1 nogil
    cdef int add_amount(self, Field field, double number) except -1 nogil
    cdef int add_integer(self, Field field, bint negative, uint64_t magnitude) except -1 nogil
    cdef int add_float(self, Field field, double number) except -1 nogil
    cdef void note_word(self, Field field, const uint8_t* text, Py_ssize_t size) noexcept nogil
    cdef int add_spelled(self, Field field, const uint8_t* text, Py_ssize_t size) except -1 with gil
    cdef int add_text(self, Field field, const uint8_t* text, Py_ssize_t size) except -1 nogil
    cdef int add_object(self, Field field, value, bint in_list=*) except -1
    cdef int add_cross(self, PyObject** fields, Py_ssize_t n_fields, uint8_t number) except -1 nogil
    cdef int end_row(self) except -1 nogil


cdef inline bint takes_words(Field field) noexcept nogil:
    return field.kind == AUTO or field.kind == CATEGORICAL


cdef inline int append(Encoder encoder, Field field, uint64_t key, double value) except -1 nogil:
    if encoder.size == encoder.keys.shape[0]:
        encoder.grow_row(encoder.size + 1)
    if encoder.n_crosses:
        if field.row != encoder.n_rows:
            field.row, field.start = encoder.n_rows, encoder.size
        field.stop = encoder.size + 1
    encoder.keys[encoder.size], encoder.values[encoder.size] = key, value
    encoder.row_fields[encoder.size] = field.number
    encoder.size += 1
    return 0
