"""Feeds an encoder from the columns of a table, or from a list of dicts."""

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint64_t

from sklearn_recsys._core.arrow cimport Text, TextStream
from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.simd cimport prefetch_far
from sklearn_recsys.preprocessing._encoder cimport (
    AUTO, CATEGORICAL, NUMBER, PLAIN, WORD, Encoder, Field, append,
)
from sklearn_recsys.preprocessing._layouts cimport add_cell, add_seconds
from sklearn_recsys.preprocessing._tokens cimport spells_integer, text_token

from collections.abc import Mapping

import numpy as np

from sklearn_recsys._data.spelling import seconds_of

cdef enum:
    BATCH = 64


cdef class Reader:
    cdef Field field
    cdef const uint8_t[:] missing

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        """Rows are read once each, in order."""


cdef class TextReader(Reader):
    """Hashes a batch of its column ahead, in a loop much tighter than the walk across a row."""

    cdef TextStream stream
    cdef Text texts[BATCH]
    cdef uint64_t keys[BATCH]  # 0 leaves the text to the encoder
    cdef Py_ssize_t first_row, end_row

    def __init__(self, TextStream stream):
        self.stream = stream

    cdef int read_ahead(self, Encoder encoder) except -1:
        cdef Py_ssize_t i, n = self.stream.read(self.texts, BATCH)
        cdef bint negative, takes_words = self.field.kind == AUTO or self.field.kind == CATEGORICAL
        cdef uint64_t magnitude, seed = self.field.seed
        cdef Text text
        cdef uint64_t any_key = 0
        self.first_row, self.end_row = self.end_row, self.end_row + n
        for i in range(n):
            if self.missing[self.first_row + i]:
                self.texts[i].size = 0
            text = self.texts[i]
            prefetch_far(text.start + BATCH * text.size)  # about where the next batch lies
            self.keys[i] = 0
            if takes_words and text.size:
                if not spells_integer(text.start, text.size, &negative, &magnitude):
                    self.keys[i] = mix(seed ^ text_token(text.start, text.size))
                    any_key |= self.keys[i]
        if any_key:
            self.field.forms |= WORD
        for i in range(n if self.first_row == 0 else 0):
            if self.keys[i]:
                encoder.note_word(self.field, self.texts[i].start, self.texts[i].size)
        return 0

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        if row == self.end_row:
            self.read_ahead(encoder)
        row -= self.first_row
        if self.keys[row]:
            return append(encoder, self.field, self.keys[row], 1)
        return encoder.add_text(self.field, self.texts[row].start, self.texts[row].size)


cdef class IntegerReader(Reader):
    cdef const int64_t[:] values
    cdef bint is_signed

    def __init__(self, values):
        self.is_signed = values.dtype.kind == "i"
        self.values = np.require(values, np.int64, "A")

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        cdef uint64_t bits = self.values[row]
        cdef bint negative = self.is_signed and self.values[row] < 0
        if self.missing[row]:
            return 0
        self.field.forms |= NUMBER
        return encoder.add_integer(self.field, negative, 0 - bits if negative else bits)


cdef class FloatReader(Reader):
    cdef const double[:] values

    def __init__(self, values):
        self.values = np.require(values, np.float64, "A")

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        return 0 if self.missing[row] else encoder.add_float(self.field, self.values[row])


cdef class ObjectReader(Reader):
    cdef list values

    def __init__(self, values):
        self.values = values.tolist()

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        return 0 if self.missing[row] else add_cell(encoder, self.field, self.values[row])


cdef class StringReader(Reader):
    """For text that is taken apart."""

    cdef TextStream stream

    def __init__(self, TextStream stream):
        self.stream = stream

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        cdef Text text
        self.stream.read(&text, 1)
        if self.missing[row] or text.size == 0:
            return 0
        cell = (<const char*>text.start)[:text.size].decode(errors="replace")
        return add_cell(encoder, self.field, cell)


cdef class TimeReader(Reader):
    cdef const double[:] seconds

    def __init__(self, times):
        self.seconds = seconds_of(times)

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        return 0 if self.missing[row] else add_seconds(encoder, self.field, self.seconds[row])


cdef Reader reader_of(Field field, column, nothing_missing):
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
    reader.missing = nothing_missing if column.missing is None else column.missing.view(np.uint8)
    return reader


def encode_columns(Encoder encoder, list fields, list columns, Py_ssize_t n_rows):
    cdef Py_ssize_t row, j, n_columns = len(columns)
    nothing_missing = np.broadcast_to(np.uint8(0), n_rows)
    readers = np.array(
        [reader_of(field, column, nothing_missing) for field, column in zip(fields, columns)],
        object,
    )
    for field in fields:
        encoder.enlist(field)
    # Borrowed pointers: counting references would cost as much as the reading.
    cdef PyObject** borrowed = <PyObject**><size_t>readers.ctypes.data
    for row in range(n_rows):
        for j in range(n_columns):
            (<Reader>borrowed[j]).read(row, encoder)
        encoder.end_row()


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
