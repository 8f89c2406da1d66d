"""Feeds an encoder from the columns of a table, or from a list of dicts."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from sklearn_recsys._core.arrow cimport Text, TextStream
from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.simd cimport vectorized_void
from sklearn_recsys.preprocessing._encoder cimport (
    AUTO, CATEGORICAL, FIRST_ROWS, NUMBER, PLAIN, WORD, Encoder, Field, append, takes_words,
)
from sklearn_recsys.preprocessing._layouts cimport add_cell, add_seconds
from sklearn_recsys.preprocessing._tokens cimport (
    NEGATIVE, POSITIVE, spells_integer, unmixed_tagged, unmixed_text,
)

from collections.abc import Mapping

import numpy as np

from sklearn_recsys._core.blocks import blocks
from sklearn_recsys._data.spelling import seconds_of

cdef enum:
    BATCH = 64  # rows
    STEPS_PER_CELL = 4

cdef uint64_t[64] MIXED_SIZES = [mix(size) for size in range(64)]
cdef uint8_t[256] FIELD_NUMBERS = list(range(256))


cdef class Reader:
    """Rows are read once each, in order, a batch at a time."""

    cdef Field field
    cdef const uint8_t[:] missing

    cdef Py_ssize_t n_ready(self) except -1 nogil:
        """The most rows that the next batch may have."""
        return BATCH

    cdef int begin(self, Py_ssize_t first, Py_ssize_t n, Encoder encoder,
                   uint64_t* keys) except -1 nogil:
        """Begin a batch. A cell that is one feature of value 1 may leave its key, in a loop much
        tighter than the walk across a row. A key of 0 leaves the cell to `read`.
        """

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1 nogil:
        """Add a cell that is not marked as missing."""


cdef inline uint64_t unmixed_id(bint negative, uint64_t magnitude) noexcept nogil:
    return unmixed_tagged(NEGATIVE, magnitude) if negative else unmixed_tagged(POSITIVE, magnitude)


cdef vectorized_void to_keys(uint64_t seed, Py_ssize_t n, uint64_t* unmixed) noexcept nogil:
    """Finish the tokens, and join them with their field. A 0 stays."""
    cdef Py_ssize_t i
    for i in range(n):
        unmixed[i] = mix(seed ^ mix(unmixed[i])) & -<uint64_t>(unmixed[i] != 0)


cdef class TextReader(Reader):
    cdef TextStream stream
    cdef Text texts[BATCH]
    cdef Py_ssize_t first

    def __init__(self, TextStream stream):
        self.stream = stream

    cdef Py_ssize_t n_ready(self) except -1 nogil:
        return self.stream.n_ready()

    cdef int begin(self, Py_ssize_t first, Py_ssize_t n, Encoder encoder,
                   uint64_t* keys) except -1 nogil:
        cdef Py_ssize_t i, n_words = 0
        cdef bint negative, is_id = self.field.kind == CATEGORICAL
        cdef uint64_t magnitude, mixed_size
        cdef Text text
        self.first = first
        self.stream.read(self.texts, n)
        for i in range(n if self.missing is not None else 0):
            if self.missing[first + i]:
                self.texts[i].size = 0
        if not takes_words(self.field):
            return 0
        for i in range(n):
            text = self.texts[i]
            if text.size == 0:
                keys[i] = 0
            elif spells_integer(text.start, text.size, &negative, &magnitude):
                keys[i] = unmixed_id(negative, magnitude) if is_id else 0
            else:
                mixed_size = MIXED_SIZES[text.size] if text.size < 64 else mix(text.size)
                keys[i] = unmixed_text(text.start, text.size, mixed_size)
                n_words += 1
        to_keys(self.field.seed, n, keys)
        if n_words:
            self.field.forms |= WORD
        for i in range(min(n, FIRST_ROWS - encoder.first_row - first)):
            text = self.texts[i]
            if text.size and not spells_integer(text.start, text.size, &negative, &magnitude):
                encoder.note_word(self.field, text.start, text.size)
        return 0

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1 nogil:
        cdef Text text = self.texts[row - self.first]
        return encoder.add_text(self.field, text.start, text.size)


cdef class IntegerReader(Reader):
    cdef const int64_t[:] values
    cdef bint is_signed

    def __init__(self, values):
        self.is_signed = values.dtype.kind == "i"
        self.values = np.require(values, np.int64, "A")

    cdef int begin(self, Py_ssize_t first, Py_ssize_t n, Encoder encoder,
                   uint64_t* keys) except -1 nogil:
        cdef Py_ssize_t i
        cdef uint64_t bits
        cdef bint negative
        if self.field.kind != CATEGORICAL:
            return 0
        for i in range(n):
            keys[i] = 0
            if self.missing is None or not self.missing[first + i]:
                bits = self.values[first + i]
                negative = self.is_signed and <int64_t>bits < 0
                keys[i] = unmixed_id(negative, 0 - bits if negative else bits)
                self.field.forms |= NUMBER
        to_keys(self.field.seed, n, keys)
        return 0

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1 nogil:
        cdef uint64_t bits = self.values[row]
        cdef bint negative = self.is_signed and self.values[row] < 0
        self.field.forms |= NUMBER
        return encoder.add_integer(self.field, negative, 0 - bits if negative else bits)


cdef class FloatReader(Reader):
    cdef const double[:] values

    def __init__(self, values):
        self.values = np.require(values, np.float64, "A")

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1 nogil:
        return encoder.add_float(self.field, self.values[row])


cdef class ObjectReader(Reader):
    cdef list values

    def __init__(self, values):
        self.values = values.tolist()

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1 with gil:
        return add_cell(encoder, self.field, self.values[row])


cdef class StringReader(TextReader):
    """For text that is taken apart."""

    cdef int begin(self, Py_ssize_t first, Py_ssize_t n, Encoder encoder,
                   uint64_t* keys) except -1 nogil:
        self.first = first
        return self.stream.read(self.texts, n)

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1 with gil:
        cdef Text text = self.texts[row - self.first]
        if text.size == 0:
            return 0
        cell = (<const char*>text.start)[:text.size].decode(errors="replace")
        return add_cell(encoder, self.field, cell)


cdef class TimeReader(Reader):
    cdef const double[:] seconds

    def __init__(self, times):
        self.seconds = seconds_of(times)

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1 nogil:
        return add_seconds(encoder, self.field, self.seconds[row])


cdef Reader reader_of(Field field, column):
    cdef Reader reader
    values = column.values
    if isinstance(values, TextStream):
        reader = TextReader(values) if field.layout == PLAIN else StringReader(values)
    elif values.dtype.kind == "M":
        reader = TimeReader(values)
    elif field.layout != PLAIN:
        reader = ObjectReader(values)
    elif values.dtype.kind in "biu":
        reader = IntegerReader(values)
    elif values.dtype.kind == "f":
        reader = FloatReader(values)
    else:
        reader = ObjectReader(values)
    reader.field = field
    reader.missing = None if column.missing is None else column.missing.view(np.uint8)
    return reader


def needs_gil(Field field, column):
    """Whether its cells are Python objects, or become them."""
    if isinstance(column.values, TextStream):
        return field.layout != PLAIN or not takes_words(field)
    return column.values.dtype.kind not in ("Mbiuf" if field.layout == PLAIN else "M")


cdef inline Py_ssize_t copy_leading(Encoder encoder, Py_ssize_t n_columns,
                                    const uint64_t* keys) noexcept nogil:
    """Begin a row with the keys before the first 0, as `append` would where nothing is crossed."""
    cdef Py_ssize_t j, n = 0, most = min(n_columns, encoder.keys.shape[0], 256)
    cdef uint64_t* row_keys = &encoder.keys[0]
    cdef double* values = &encoder.values[0]
    cdef uint8_t* numbers = &encoder.row_fields[0]
    while n < most and keys[n * BATCH]:
        row_keys[n] = keys[n * BATCH]
        n += 1
    for j in range(n):
        values[j] = 1
    memcpy(numbers, FIELD_NUMBERS, n)
    encoder.size = n
    return n


cdef int encode_row(Encoder encoder, PyObject** readers, Py_ssize_t n_columns,
                    const uint64_t* keys) except -1 nogil:
    """`keys[j * BATCH]` is what column j has left for the row."""
    cdef Py_ssize_t j, row = encoder.n_rows
    for j in range(0 if encoder.n_crosses else copy_leading(encoder, n_columns, keys), n_columns):
        if keys[j * BATCH]:
            append(encoder, (<Reader>readers[j]).field, keys[j * BATCH], 1)
        elif (<Reader>readers[j]).missing is None or not (<Reader>readers[j]).missing[row]:
            (<Reader>readers[j]).read(row, encoder)
    return encoder.end_row()


cdef int encode_until(Py_ssize_t stop, Encoder encoder, PyObject** readers, Py_ssize_t n_columns,
                      uint64_t* keys) except -1 nogil:
    cdef Py_ssize_t i, j, n, n_ready
    while encoder.n_rows < stop:
        n = min(stop - encoder.n_rows, BATCH)
        for j in range(n_columns):
            n_ready = (<Reader>readers[j]).n_ready()
            n = min(n, n_ready)
        for j in range(n_columns):
            (<Reader>readers[j]).begin(encoder.n_rows, n, encoder, keys + j * BATCH)
        for i in range(n):
            encode_row(encoder, readers, n_columns, keys + i)
    return 0


def encode_columns(Encoder encoder, list fields, list columns, Py_ssize_t n_rows):
    cdef Py_ssize_t stop, n_columns = len(columns)
    cdef uint64_t[::1] keys = np.zeros(n_columns * BATCH + 1, np.uint64)
    readers = np.array([reader_of(field, column) for field, column in zip(fields, columns)], object)
    cdef PyObject** borrowed = <PyObject**><size_t>readers.ctypes.data
    for field in fields:
        encoder.enlist(field)
    if any(map(needs_gil, fields, columns)):  # taking it for each cell would cost more
        while encoder.n_rows < n_rows:
            stop = min(encoder.n_rows + BATCH, n_rows)
            encode_until(stop, encoder, borrowed, n_columns, &keys[0])
            PyErr_CheckSignals()
        return
    for block in blocks(n_rows, STEPS_PER_CELL * (n_columns + encoder.n_crosses)):
        stop = block.stop
        with nogil:
            encode_until(stop, encoder, borrowed, n_columns, &keys[0])
        PyErr_CheckSignals()


def encode_records(Encoder encoder, dict declared, list records):
    """`declared` holds the Field of each name that the parameters mention."""
    cdef dict fields = {}
    cdef object auto = AUTO  # converted once
    for record in records:
        if type(record) is not dict:
            if not isinstance(record, Mapping):
                raise TypeError(
                    f"Row {encoder.n_rows} is a {type(record).__name__}, but the first is a dict. "
                    "Pass a dict for every row."
                )
            record = dict(record)
        for key, value in (<dict>record).items():
            name = key if type(key) is str else f"{key}"
            field = fields.get(name)
            if field is None:
                field = fields[name] = declared.get(name) or Field(name, auto)
                encoder.enlist(field)
            add_cell(encoder, <Field>field, value)
        encoder.end_row()
        if encoder.n_rows % 256 == 0:
            PyErr_CheckSignals()
