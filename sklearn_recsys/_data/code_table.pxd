from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint64_t

from sklearn_recsys._data.slots cimport Slots


cdef extern from "Python.h":
    Py_ssize_t PyObject_Hash(PyObject* text)
    Py_ssize_t PyUnicode_GetLength(PyObject* text)
    bint PyUnicode_CheckExact(PyObject* value)


cdef inline uint64_t text_key(PyObject* text) noexcept:
    """Python hashes a text's bytes in memory, which are the same for "US" and "\u5355"."""
    return PyObject_Hash(text) ^ PyUnicode_GetLength(text)


cdef uint64_t key_for(category) except? 0


cdef class CodeTable:
    cdef Slots table
    cdef Py_ssize_t n_codes, n_distinct
    cdef bint has_spellings

    cdef int reserve(self, Py_ssize_t n_keys) except -1
    cdef int32_t code_of(self, value, int32_t missing, int32_t unknown) except? -9
