"""Encodes the dicts of a request, without a list or an array for each column."""

from cpython.dict cimport PyDict_Next
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.math cimport NAN
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.simd cimport prefetch
from sklearn_recsys._data.code_table cimport CodeTable, PyUnicode_CheckExact, key_for, text_key
from sklearn_recsys._data.slots cimport home_of, probe

import numpy as np

from .._data.spelling import seconds_of
from .._data.values import key_of

cdef enum:
    NO_KEY = 0
    AHEAD = 32  # rows whose slots are on their way from memory

cdef tuple USUAL_NUMBERS = (bool, np.float64, np.float32, np.int64, np.int32)


cdef enum Kind:
    NUMBER
    TIME
    CATEGORY


cdef struct Field:
    Kind kind
    bint occurs


cdef struct Place:  # the first, second or later item of a dict, as the last dict had it
    PyObject* key
    Py_ssize_t column  # -1 for a key that is no column


cdef union Cell:
    double number
    uint64_t key  # of a category, until it is looked up


def encode_records(records, list names, dict vocabularies, tuple times, int32_t missing,
                   int32_t unseen):
    """The matrix of `Schema.encode`, or None, which leaves anything unusual to that."""
    cdef Py_ssize_t i, j, n = len(records), n_columns = len(names)
    matrix = np.empty((n_columns, n))
    cdef double[:, ::1] view = matrix
    cdef Cell* cells = <Cell*>&view[0, 0]
    cdef Field* fields = <Field*>allocate(n_columns * (sizeof(Field) + sizeof(Place)))
    try:
        for j in range(n_columns):
            fields[j] = Field(CATEGORY if j in vocabularies else NUMBER, False)
            for i in range(j * n, (j + 1) * n):
                if fields[j].kind == CATEGORY:
                    cells[i].key = NO_KEY
                else:
                    cells[i].number = NAN
        for j in times:
            fields[j].kind = TIME
        records = tuple(records)
        if not read_cells(records, names, fields, <Place*>(fields + n_columns), cells):
            return None
    finally:
        free(fields)
    for j, vocabulary in vocabularies.items():
        look_up(vocabulary, records, names[j], cells + j * n, missing, unseen)
    return matrix.T


cdef int read_cells(tuple records, list names, Field* fields, Place* places, Cell* cells) except -1:
    """The dicts of a request mostly share their keys, and in one order. Those need no look-up."""
    cdef dict columns = {name: position for position, name in enumerate(names)}
    cdef list keys = names.copy()  # keeps those of `places` alive
    cdef Py_ssize_t i, j, place, cursor, n = len(records), n_columns = len(names)
    cdef PyObject* key
    cdef PyObject* value
    cdef bint has_spare_key = False
    if len(columns) < n_columns:
        return False
    for j in range(n_columns):
        places[j] = Place(<PyObject*>names[j], j)
    for i, record in enumerate(records):
        if type(record) is not dict:
            return False
        place = cursor = 0
        while PyDict_Next(record, &cursor, &key, &value):
            if place < n_columns and places[place].key == key:
                j = places[place].column
            else:
                name, held = <object>key, <object>value  # a key's `__eq__` could free the value
                j = columns.get(name, -1)
                if place < n_columns:
                    keys[place], places[place] = name, Place(key, j)
            place += 1
            if j < 0:
                has_spare_key = True
                continue
            fields[j].occurs = True
            if fields[j].kind == CATEGORY and PyUnicode_CheckExact(value):
                cells[j * n + i].key = text_key(value)
                continue
            held = <object>value
            if not read_cell(held, fields[j].kind, cells + j * n + i):
                return False
        if i % 1024 == 1023:
            PyErr_CheckSignals()
    for j in range(n_columns):
        if has_spare_key and not fields[j].occurs:  # it may have been renamed
            return False
    return True


cdef inline int read_cell(value, Kind kind, Cell* cell) except -1:
    if value is None:
        return True
    if kind == TIME:
        try:
            cell.number = NAN if key_of(value) is None else seconds_of(value)
        except ValueError:
            return False
    elif kind == CATEGORY and type(value) is int:
        cell.key = key_for(value)
    elif not (type(value) is float or type(value) is int or type(value) in USUAL_NUMBERS):
        return False
    elif kind == NUMBER:
        cell.number = value
    return True


cdef int look_up(CodeTable vocabulary, tuple records, name, Cell* cells, int32_t missing,
                 int32_t unseen) except -1:
    """Most values are their own category. The others are read again."""
    cdef Py_ssize_t i, n = len(records)
    cdef int32_t code
    cdef bint has_known = False, has_unseen = False
    for i in range(min(n, AHEAD)):
        prefetch(home_of(vocabulary.table, cells[i].key))
    for i in range(n):
        if i + AHEAD < n:
            prefetch(home_of(vocabulary.table, cells[i + AHEAD].key))
        code = -1 if cells[i].key == NO_KEY else probe(vocabulary.table, cells[i].key).position
        if code < 0:
            code = vocabulary.code_of((<dict>records[i]).get(name), missing, unseen)
        cells[i].number = code
        has_known |= code >= 0
        has_unseen |= code == unseen
    if has_unseen and not has_known:
        vocabulary.warn_if_foreign(name, [record.get(name) for record in records])
    return 0
