"""Turns the raw values of one row after another into a canonical CSR matrix.

doc/hashing.md specifies the result, which is part of the stored format.
"""

cimport cython
from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport fabs, floor, frexp, isinf, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.ranks cimport SHORT_ROW, count_smaller
from sklearn_recsys._core.simd cimport bits_of
from sklearn_recsys.preprocessing._sorting cimport place, rank_by_radix, to_columns
from sklearn_recsys.preprocessing._tokens cimport (
    BIN, FRACTION, NEGATIVE, POSITIVE, QUANTILE, VALUE, spells_decimal, spells_integer, tagged,
    text_token,
)

import numpy as np

from sklearn_recsys._data.spelling import read_number
from sklearn_recsys._data.values import plain_value

cdef enum:
    MAX_ROW_SIZE = 10_000_000

cdef double TWO_TO_64 = 18446744073709551616.0, TWO_TO_53 = 9007199254740992.0
cdef double LARGEST_FLOAT32 = 3.4028234663852886e38


cdef inline uint64_t bin_token(double number, int bins_per_octave) noexcept nogil:
    """Equal slices of each doubling. No logarithm is taken, since libms round it differently."""
    cdef int exponent = 2000
    cdef int64_t index = 0
    cdef double mantissa = 0.5
    if number != 0:
        if not isinf(number):
            mantissa = frexp(fabs(number), &exponent)
        index = (exponent + 2000) * bins_per_octave + <int>((2 * mantissa - 1) * bins_per_octave)
    return tagged(BIN, -index if number < 0 else index)


cdef inline uint64_t quantile_token(double number, const double* cuts, Py_ssize_t n) noexcept nogil:
    """By the number of cuts below. There is at least one cut."""
    cdef Py_ssize_t half, low = 0
    while n > 1:
        half = n // 2
        low += half * (cuts[low + half - 1] < number)
        n -= half
    return tagged(QUANTILE, low + (cuts[low] < number))


cpdef tuple new_room(Py_ssize_t size):
    return np.empty(size, np.float32), np.empty(size, np.int32), np.empty(size, np.uint8)


cpdef shortened(array, Py_ssize_t size):
    if array.base is not None:
        return array[:size]
    array.resize(size, refcheck=False)  # SciPy would copy a small view
    return array


cdef grown(view, Py_ssize_t n_used, Py_ssize_t size):
    old = np.asarray(view)
    new = np.empty(size, old.dtype)
    new[:n_used] = old[:n_used]
    return new


@cython.final
cdef class Field:
    """A named column. It remembers where its features lie in the row being built.

    `cuts` holds the rising edges of its bins as doubles, or is None for the log scale.
    """

    def __init__(self, str name, Kind kind, bytes cuts=None, Layout layout=PLAIN,
                 ngram_range=None):
        cdef Py_ssize_t size
        cdef const char* text = PyUnicode_AsUTF8AndSize(name, &size)
        self.name, self.kind, self.row = name, kind, -1
        self.seed = mix(text_token(<const uint8_t*>text, size))
        self.layout = layout
        if layout == TEXT:
            self.shortest_gram, self.longest_gram = ngram_range
        if cuts is not None:
            self.cuts, self.n_cuts = cuts, len(cuts) // sizeof(double)
            self.first_cut = <const double*><const char*>cuts


cdef inline Py_ssize_t size_of(Field field) noexcept nogil:
    return field.stop - field.start


@cython.final
cdef class Encoder:
    """Call the `add_` methods for a row's values, a field at a time, and then `end_row`.

    Numbers and words need no GIL. An encoder and its fields belong to one thread. It writes
    its data, indices and fields into the arrays of `room`, until it outgrows them.
    """

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t n_fields, Py_ssize_t n_features,
                 int bins_per_octave, list crosses, Py_ssize_t first_row=0, room=None):
        cdef Py_ssize_t i
        self.first_row, self.used_fields = first_row, []
        self.n_features = n_features
        self.bins_per_octave = bins_per_octave
        self.crosses, self.n_crosses = crosses, len(crosses)
        crossed = [field for cross in crosses for field in (*cross, None)]
        self.crossed = <PyObject**>allocate(len(crossed) * sizeof(PyObject*))
        for i, field in enumerate(crossed):
            self.crossed[i] = NULL if field is None else <PyObject*><Field?>field
        self.keys, self.values = np.empty(128, np.uint64), np.empty(128)
        self.columns, self.ranks = np.empty(128 + 16, np.int32), np.empty(128 + 16, np.int32)
        self.row_fields = np.empty(128, np.uint8)
        self.field_names = [" x ".join([field.name for field in cross]) for cross in crosses]
        self.indptr = np.zeros(n_rows + 1, np.int64)
        if room is None:  # for two features a field; pages that stay untouched cost nothing
            room = new_room(min(2 * n_rows * (n_fields + len(crosses)), 2**28) + 1)
        self.data, self.indices, self.fields = room

    def __dealloc__(self):
        free(self.crossed)

    cdef int enlist(self, Field field) except -1:
        field.number = min(len(self.field_names), 255)
        self.field_names.append(field.name)
        self.used_fields.append(field)
        return 0

    def lost_digits(self):
        """The names of the columns that held ids too large for a float."""
        return [field.name for field in self.used_fields if (<Field>field).has_lost_digits]

    def surprises(self, dict fitted_forms):
        """Pairs of a name and a Form that the column should not have held, or maybe not."""
        cdef Field field
        cdef int odd
        found = []
        for field in self.used_fields:
            odd = field.forms & VECTOR
            if field.kind == AUTO and self.n_rows > 1:
                odd |= field.forms & DECIMAL
            if field.layout == PLAIN and takes_words(field):
                fitted = fitted_forms.get(field.name)
                if fitted is not None:
                    odd |= field.forms & (NUMBER | WORD) & ~<int>fitted
            if odd:
                found += [(field.name, form) for form in Form if odd & form]
        return found

    cdef int refuse_amount(self, Field field, double number) except -1 with gil:
        raise ValueError(
            f"Column {field.name!r} holds {number} in row {self.first_row + self.n_rows}, which is "
            "too large for raw_features. Clip it, or move the column to binned_features."
        )

    cdef int grow_row(self, Py_ssize_t size) except -1 with gil:
        if size > MAX_ROW_SIZE:
            raise ValueError(
                f"Row {self.first_row + self.n_rows} gives more than {MAX_ROW_SIZE:,} features. "
                "Shorten its lists, or cross fewer list columns."
            )
        size = min(2 * size, MAX_ROW_SIZE)
        self.keys = grown(self.keys, self.size, size)
        self.values = grown(self.values, self.size, size)
        self.row_fields = grown(self.row_fields, self.size, size)
        self.columns, self.ranks = np.empty(size + 16, np.int32), np.empty(size + 16, np.int32)
        return 0

    cdef int grow_matrix(self, Py_ssize_t size) except -1 with gil:
        self.indices = grown(self.indices, self.n_stored, 2 * size)
        self.data = grown(self.data, self.n_stored, 2 * size)
        self.fields = grown(self.fields, self.n_stored, 2 * size)
        return 0

    cdef int emit(self, Field field, uint64_t token, double value) except -1 nogil:
        return append(self, field, mix(field.seed ^ token), value)

    cdef int add_amount(self, Field field, double number) except -1 nogil:
        if field.n_cuts:
            return self.emit(field, quantile_token(number, field.first_cut, field.n_cuts), 1)
        if field.kind != RAW:
            return self.emit(field, bin_token(number, self.bins_per_octave), 1)
        if not fabs(number) <= LARGEST_FLOAT32:
            return self.refuse_amount(field, number)
        return self.emit(field, tagged(VALUE, 0), number)

    cdef int add_integer(self, Field field, bint negative, uint64_t magnitude) except -1 nogil:
        if takes_words(field):
            self.emit(field, tagged(NEGATIVE if negative else POSITIVE, magnitude), 1)
        if field.kind != CATEGORICAL:
            self.add_amount(field, -<double>magnitude if negative else <double>magnitude)
        return 0

    cdef int add_float(self, Field field, double number) except -1 nogil:
        if isnan(number):
            return 0
        field.forms |= NUMBER
        if floor(number) == number and fabs(number) < TWO_TO_64:
            if fabs(number) > TWO_TO_53 and takes_words(field):
                field.has_lost_digits = True
            return self.add_integer(field, number < 0, <uint64_t>fabs(number))
        if field.kind == CATEGORICAL:  # rounded, so that float32 and float64 chunks agree
            return self.emit(field, tagged(FRACTION, bits_of(<float>number)), 1)
        return self.add_amount(field, number)

    cdef void note_word(self, Field field, const uint8_t* text, Py_ssize_t size) noexcept nogil:
        field.forms |= WORD
        if self.first_row + self.n_rows < FIRST_ROWS and spells_decimal(text, size):
            field.forms |= DECIMAL

    cdef int add_text(self, Field field, const uint8_t* text, Py_ssize_t size) except -1 nogil:
        cdef bint negative = False
        cdef uint64_t magnitude = 0
        if size == 0:  # some CSV readers give "" where others give a null
            return 0
        if spells_integer(text, size, &negative, &magnitude):
            return self.add_integer(field, negative, magnitude)
        if takes_words(field):
            self.note_word(field, text, size)
            return self.emit(field, text_token(text, size), 1)
        return self.add_spelled(field, text, size)

    cdef int add_spelled(self, Field field, const uint8_t* text,
                         Py_ssize_t size) except -1 with gil:
        word = (<const char*>text)[:size].decode(errors="replace")
        try:
            number = read_number(word)
        except ValueError:
            raise ValueError(
                f"Column {field.name!r} is read as numbers, but row {self.n_rows} holds {word!r}. "
                "Clean it, or if it holds ids, list it in categorical_features alone."
            ) from None
        return self.add_float(field, number)

    cdef int add_object(self, Field field, value, bint in_list=False) except -1:
        cdef Py_ssize_t size
        cdef const char* text
        if type(value) is str:
            text = PyUnicode_AsUTF8AndSize(value, &size)
            return self.add_text(field, <const uint8_t*>text, size)
        if type(value) is float:
            return self.add_float(field, value)
        if type(value) is int:
            magnitude = abs(value)
            if magnitude >> 64:
                return self.add_object(field, str(value))
            field.forms |= NUMBER
            return self.add_integer(field, value < 0, magnitude)
        if type(value) is bytes:
            return self.add_text(field, <const uint8_t*><const char*>value, len(value))
        if type(value) is list and not in_list:
            if field.kind == RAW and len(<list>value) > 1:
                field.forms |= VECTOR
            for item in <list>value:
                self.add_object(field, item, True)
        elif value is not None:
            self.add_object(field, plain_value(value, field.name, in_list), in_list)
        return 0

    cdef int add_cross(self, PyObject** fields, Py_ssize_t n_fields,
                       uint8_t number) except -1 nogil:
        """A feature for each way to pick one feature from every field."""
        cdef Py_ssize_t j, way, rest, pick, n_ways = 1
        cdef uint64_t key
        cdef double value
        for j in range(n_fields):
            if (<Field>fields[j]).row != self.n_rows:
                return 0
            n_ways = min(n_ways * size_of(<Field>fields[j]), MAX_ROW_SIZE + 1)
        if self.size + n_ways > self.keys.shape[0]:
            self.grow_row(self.size + n_ways)
        for way in range(n_ways):
            key, value, rest = 0, 1, way
            for j in range(n_fields):
                pick = (<Field>fields[j]).start + rest % size_of(<Field>fields[j])
                rest //= size_of(<Field>fields[j])
                key = mix(key ^ self.keys[pick])
                value *= self.values[pick]
            self.keys[self.size], self.values[self.size] = key, value
            self.row_fields[self.size] = number
            self.size += 1
        return 0

    cdef int end_row(self) except -1 nogil:
        cdef Py_ssize_t number, n
        cdef PyObject** cross = self.crossed
        for number in range(self.n_crosses):
            n = 0
            while cross[n] != NULL:
                n += 1
            self.add_cross(cross, n, min(number, 255))
            cross += n + 1
        n = self.size
        if self.n_stored + n > self.indices.shape[0]:
            self.grow_matrix(self.n_stored + n)
        to_columns(&self.keys[0], n, self.n_features, &self.columns[0])
        if n <= SHORT_ROW:
            count_smaller(&self.columns[0], n, &self.ranks[0])
        else:  # the keys have served
            rank_by_radix(&self.columns[0], n, <int32_t*>&self.keys[0], &self.ranks[0])
        self.n_stored += place(
            &self.ranks[0], &self.columns[0], &self.values[0], &self.row_fields[0], n,
            &self.indices[0] + self.n_stored, &self.data[0] + self.n_stored,
            &self.fields[0] + self.n_stored,
        )
        self.size = 0
        self.n_rows += 1
        self.indptr[self.n_rows] = self.n_stored
        return 0

    def finish(self):
        """The data, indices and indptr of the rows, and each entry's place in `field_names`."""
        arrays = self.data.base, self.indices.base, self.fields.base
        self.data, self.indices, self.fields = None, None, None
        data, indices, fields = [shortened(array, self.n_stored) for array in arrays]
        index_dtype = np.int32 if self.n_stored < 2**31 else np.int64
        return data, indices, self.indptr.base.astype(index_dtype, copy=False), fields
