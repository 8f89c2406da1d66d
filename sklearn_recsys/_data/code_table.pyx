"""The compiled part of a `Vocabulary`: a hash table from categories to their codes.

Integers are told apart exactly. Other categories are told apart by a 64-bit hash, so among a
million of them a new value is taken for a known one with a chance of 1 in 10**13.
"""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.simd cimport prefetch
from sklearn_recsys._data.slots cimport Slot, Slots, home_of, probe, slots_for

import numpy as np

from .values import category_of

cdef enum:
    AHEAD = 8  # values whose slots are on their way from memory


cdef uint64_t key_for(category) except? 0:
    """Equal categories have equal keys, within this process. Text keeps its hash, once made."""
    cdef int overflow
    cdef long long number
    if type(category) is str:
        return text_key(<PyObject*>category)
    if isinstance(category, int):
        number = PyLong_AsLongLongAndOverflow(category, &overflow)
        return mix(key_for(hex(category))) if overflow else mix(number)
    if type(category) is float and category.is_integer():
        return key_for(int(category))
    return mix(key_for(repr(category)))


cdef enum Form:
    WORD
    DIGITS  # perhaps an integer, or nothing at all
    SPELLING  # perhaps another way to write a number, a truth value or a time


cdef Form form_of(str text) noexcept:
    """A first look, which saves the regular expressions of `key_of` and `spelled_by`."""
    cdef const char* letters
    cdef Py_ssize_t i, size
    cdef bint are_digits = True
    try:
        letters = PyUnicode_AsUTF8AndSize(text, &size)
    except UnicodeEncodeError:  # a lone surrogate
        return WORD
    if size == 0:
        return DIGITS
    if letters[0] in b"tfTF":
        return SPELLING if 4 <= size <= 5 else WORD
    if not (c"0" <= letters[0] <= c"9" or letters[0] == c"-"):
        return WORD
    for i in range(1, size):
        if letters[i] in b".-+":
            return SPELLING
        are_digits &= c"0" <= letters[i] <= c"9"
    return DIGITS if are_digits and (letters[0] != c"0" or size == 1) else WORD


cdef quick_category_of(value):
    if type(value) is int or value is None or (type(value) is str and form_of(value) != DIGITS):
        return value
    if type(value) is str and 0 < len(value) <= 20 and value[0] != "-":
        return int(value)
    return category_of(value)


def categories_among(values):
    """Numbers come before text, and each are sorted, so the order of the rows does not matter."""
    cdef set numbers = set()
    cdef list texts = []
    for value in values:
        category = quick_category_of(value)
        if type(category) is str:
            texts.append(category)
        elif category is not None:
            numbers.add(category)
    texts.sort()
    cdef list found = sorted(numbers)
    latest = ""
    for text in texts:  # a set of them would take longer than all the rest
        if <str>text != <str>latest:
            found.append(text)
        latest = text
    return found


cdef class CodeTable:
    """Its methods take a list or, far more quickly and without the GIL, a buffer of int64."""

    def __cinit__(self):
        self.reserve(0)

    def __dealloc__(self):
        free(self.table.slots)

    def __len__(self):
        return self.n_distinct

    def __contains__(self, category):
        return probe(self.table, key_for(category)).position >= 0

    def get(self, category, default):
        cdef int32_t code = probe(self.table, key_for(category)).position
        return default if code < 0 else code

    cdef int reserve(self, Py_ssize_t n_keys) except -1:
        cdef Slots old = self.table
        cdef Py_ssize_t i, size = slots_for(max(n_keys, 2 * self.n_distinct))
        if slots_for(n_keys) <= <Py_ssize_t>old.size:
            return 0
        self.table = Slots(<Slot*>memset(allocate(size * sizeof(Slot)), 255, size * sizeof(Slot)),
                           size)
        for i in range(<Py_ssize_t>old.size):
            if old.slots[i].position >= 0:
                probe(self.table, old.slots[i].key)[0] = old.slots[i]
        free(old.slots)
        return 0

    def _append(self, categories):
        cdef const int64_t[:] integers
        cdef Py_ssize_t i, n = len(categories)
        self.reserve(self.n_codes + n)
        if type(categories) is not list:
            integers = categories
            with nogil:
                for i in range(n):
                    prefetch(home_of(self.table, mix(integers[min(i + AHEAD, n - 1)])))
                    insert(self, mix(integers[i]))
            return
        for i, category in enumerate(categories):
            prefetch(home_of(self.table, key_for(categories[min(i + AHEAD, n - 1)])))
            insert(self, key_for(category))
            self.has_spellings |= type(category) is str and form_of(category) == SPELLING

    def _absent_among(self, values):
        """The categories that are not in the table, each with the first value that spells it."""
        cdef dict found = {}
        for value in values:
            category = quick_category_of(value)
            if category is not None and not (self.n_distinct and category in self):
                found.setdefault(category, value)
        return found

    cdef int32_t code_of(self, value, int32_t missing, int32_t unknown) except? -9:
        category = quick_category_of(value)
        if category is None:
            return missing
        cdef uint64_t key = key_for(category)
        cdef int32_t code = probe(self.table, key).position
        if code >= 0:
            return code
        is_text = type(category) is str
        may_fall_back = form_of(category) == SPELLING if is_text else self.has_spellings
        return self._fall_back(category, unknown) if may_fall_back else unknown

    def encode(self, values, int32_t missing, int32_t unknown):
        """The code of each value, whatever its form."""
        codes = np.empty(len(values), np.int32)
        cdef int32_t[::1] out = codes
        cdef const int64_t[:] integers
        cdef Py_ssize_t i, n = out.shape[0]
        if type(values) is not list and not self.has_spellings:
            integers = values
            with nogil:
                for i in range(n):
                    prefetch(home_of(self.table, mix(integers[min(i + AHEAD, n - 1)])))
                    out[i] = probe(self.table, mix(integers[i])).position
                    out[i] = unknown if out[i] < 0 else out[i]
            return codes
        cdef tuple cells = tuple(values if type(values) is list else values.tolist())
        for i in range(n):
            coming = cells[min(i + AHEAD, n - 1)]
            if type(coming) is str or type(coming) is int:
                prefetch(home_of(self.table, key_for(coming)))
            out[i] = self.code_of(cells[i], missing, unknown)
        return codes


cdef inline void insert(CodeTable self, uint64_t key) noexcept nogil:
    cdef Slot* slot = probe(self.table, key)
    self.n_distinct += slot.position < 0
    slot[0] = Slot(key, self.n_codes)
    self.n_codes += 1
