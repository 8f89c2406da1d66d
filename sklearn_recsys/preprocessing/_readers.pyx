"""Feeds an encoder from the columns of a table, or from a list of dicts."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from sklearn_recsys._core.arrow cimport TextStream
from sklearn_recsys.preprocessing._encoder cimport Encoder, Field

from collections.abc import Mapping

import numpy as np


cdef class Reader:
    cdef Field field
    cdef const uint8_t[:] missing

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        """Rows are read once each, in order."""


cdef class TextReader(Reader):
    cdef TextStream stream

    def __init__(self, TextStream stream):
        self.stream = stream

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        cdef const uint8_t* text
        cdef Py_ssize_t size = self.stream.next(&text)
        return 0 if self.missing[row] else encoder.add_text(self.field, text, size)


cdef class IntegerReader(Reader):
    cdef const int64_t[:] values
    cdef bint is_signed

    def __init__(self, values):
        self.is_signed = values.dtype.kind == "i"
        self.values = values.astype(np.int64, copy=False)

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        cdef uint64_t bits = self.values[row]
        cdef bint negative = self.is_signed and self.values[row] < 0
        if self.missing[row]:
            return 0
        return encoder.add_integer(self.field, negative, 0 - bits if negative else bits)


cdef class FloatReader(Reader):
    cdef const double[:] values

    def __init__(self, values):
        self.values = values.astype(np.float64, copy=False)

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        return 0 if self.missing[row] else encoder.add_float(self.field, self.values[row])


cdef class ObjectReader(Reader):
    cdef list values

    def __init__(self, values):
        self.values = values.tolist()

    cdef int read(self, Py_ssize_t row, Encoder encoder) except -1:
        return 0 if self.missing[row] else encoder.add_object(self.field, self.values[row])


cdef Reader reader_of(Field field, column, nothing_missing):
    cdef Reader reader
    values = column.values
    if isinstance(values, TextStream):
        reader = TextReader(values)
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
    cdef Py_ssize_t row
    nothing_missing = np.broadcast_to(np.uint8(0), n_rows)
    cdef list readers = [reader_of(f, c, nothing_missing) for f, c in zip(fields, columns)]
    for row in range(n_rows):
        for reader in readers:
            (<Reader>reader).read(row, encoder)
        encoder.end_row()


def encode_records(Encoder encoder, fields, list records):
    """`fields` maps a key to its Field."""
    for record in records:
        if type(record) is not dict:
            if not isinstance(record, Mapping):
                raise TypeError(
                    f"Row {encoder.n_rows} is a {type(record).__name__}, but the first is a dict. "
                    "Pass a dict for every row."
                )
            record = dict(record)
        for key, value in (<dict>record).items():
            encoder.add_object(fields[key], value)
        encoder.end_row()
