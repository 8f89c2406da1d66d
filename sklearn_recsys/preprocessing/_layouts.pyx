"""The features of a cell that holds free text, weighted tags, a vector or a time.

doc/hashing.md specifies them, and they are part of the stored format.
"""

from libc.math cimport fabs, floor, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys.preprocessing._encoder cimport (
    MAX_NGRAM, TEXT, VECTORS, WEIGHTED, Encoder, Field, append,
)
from sklearn_recsys.preprocessing._sorting cimport to_columns
from sklearn_recsys.preprocessing._tokens cimport HOUR, POSITION, WEEKDAY, tagged, text_token

import unicodedata
from collections.abc import Mapping

import numpy as np

from sklearn_recsys._data.column import unwrapped
from sklearn_recsys._data.spelling import TIMES, is_gap, seconds_of
from sklearn_recsys._data.values import LISTS, key_of, number_of, plain_value

cdef double LARGEST_FLOAT32 = 3.4028234663852886e38


class _Letters(dict):
    """A table for `str.translate` that keeps letters, marks and digits, and blanks the rest."""

    def __missing__(self, code):
        self[code] = kept = code if unicodedata.category(chr(code))[0] in "LMN" else ord(" ")
        return kept


cdef object LETTERS = _Letters()
cdef bytes ASCII_LETTERS = bytes([LETTERS[code] for code in range(128)]).lower() + bytes(128)


cpdef bytes folded(cell, str name):
    """The words of a cell in lower case and UTF-8, with blanks between them."""
    if type(cell) is not str:
        if isinstance(cell, (*LISTS, Mapping, *TIMES)) and key_of(cell) is not None:
            raise TypeError(f"it holds a {type(cell).__name__}. Pass one string")
        key = key_of(plain_value(cell, name, False))
        cell = "" if key is None else str(key)
    if cell.isascii():
        return cell.encode().translate(ASCII_LETTERS)
    return unicodedata.normalize("NFKC", cell).casefold().translate(LETTERS).encode()


cdef int add_words(Encoder encoder, Field field, bytes words) except -1:
    cdef const uint8_t* text = words
    cdef Py_ssize_t n, start = 0, stop, n_words = 0, size = len(words)
    cdef uint64_t word
    cdef uint64_t[MAX_NGRAM] grams  # grams[n] is of the last n + 1 words
    for stop in range(size + 1):
        if stop < size and text[stop] != c" ":
            continue
        if stop > start:
            word = text_token(text + start, stop - start)
            n_words = min(n_words + 1, field.longest_gram)
            for n in range(n_words - 1, 0, -1):
                grams[n] = mix(mix(grams[n - 1]) ^ word)
            grams[0] = word
            for n in range(field.shortest_gram - 1, n_words):
                append(encoder, field, mix(field.seed ^ grams[n]), 1)
        start = stop + 1
    return 0


cpdef list weighted_tags(cell, str name):
    """Arrow's maps arrive as lists of pairs, and those of polars as dicts of key and value."""
    if isinstance(cell, Mapping):
        pairs = cell.items()
    else:
        pairs = [_pair(item) for item in (cell if isinstance(cell, LISTS) else [cell])]
    return [
        (tag if type(tag) is str else plain_value(tag, name, True),
         weight if type(weight) is float else number_of(weight))
        for tag, weight in pairs
    ]


cdef _pair(item):
    if isinstance(item, Mapping) and item.keys() == {"key", "value"}:
        return item["key"], item["value"]
    return item if isinstance(item, (list, tuple)) and len(item) == 2 else (item, 1.0)


cdef inline double amount(double number) except? -1:
    """Rounded, so that float32 and float64 chunks agree in a cross too. A missing one is 0."""
    if isnan(number):
        return 0
    if fabs(number) > LARGEST_FLOAT32:
        raise ValueError(f"it holds {number}, which is too large. Clip it")
    return <float>number


cdef int add_tags(Encoder encoder, Field field, cell) except -1:
    cdef Py_ssize_t start
    cdef double weight
    for tag, number in weighted_tags(cell, field.name):
        start, weight = encoder.size, amount(number)
        if weight:
            encoder.add_object(field, tag, True)
        if encoder.size > start:
            encoder.values[start] = weight
    return 0


cdef int add_vector(Encoder encoder, Field field, cell) except -1:
    cdef const double[:] numbers
    cdef Py_ssize_t i
    cdef double value
    if not isinstance(cell, (list, tuple, np.ndarray)):
        if key_of(cell) is None or (isinstance(cell, str) and is_gap(cell)):
            return 0
        raise TypeError(f"it holds {cell!r:.60}. Pass a list or an array of numbers")
    vector = np.asarray(unwrapped(cell))
    if vector.ndim != 1:
        raise TypeError(f"it has shape {vector.shape}. Flatten it")
    if vector.dtype.kind not in "biuf":
        vector = [number_of(item) for item in vector]
    numbers = np.require(vector, np.float64, "A")
    for i in range(numbers.shape[0]):
        value = amount(numbers[i])
        if value:
            append(encoder, field, mix(field.seed ^ tagged(POSITION, i)), value)
    return 0


cdef int add_seconds(Encoder encoder, Field field, double seconds) except -1 nogil:
    if isnan(seconds):
        return 0
    # The hour of the week. 1970 began on a Thursday, and weeks begin on Monday.
    cdef int64_t hour = ((<int64_t>floor(seconds / 3600) + 3 * 24) % 168 + 168) % 168
    encoder.emit(field, tagged(HOUR, hour % 24), 1)
    return encoder.emit(field, tagged(WEEKDAY, hour // 24), 1)


cdef int add_time(Encoder encoder, Field field, cell) except -1:
    if key_of(cell) is None:
        return 0
    if not isinstance(cell, (str, *TIMES)):
        raise ValueError(f"it holds {cell!r:.60}. Convert it with pandas.to_datetime(unit=...)")
    return add_seconds(encoder, field, seconds_of(cell))


cdef int take_apart(Encoder encoder, Field field, cell) except -1:
    try:
        if field.layout == TEXT:
            return add_words(encoder, field, folded(cell, field.name))
        if field.layout == WEIGHTED:
            return add_tags(encoder, field, cell)
        if field.layout == VECTORS:
            return add_vector(encoder, field, cell)
        return add_time(encoder, field, cell)
    except (TypeError, ValueError) as error:
        expected = [
            None, "free text", "tags with numbers as weights", "vectors of numbers",
            "dates, timestamps or ISO 8601 text",
        ][field.layout]
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            f"Column {field.name!r} is declared to hold {expected}, but row {encoder.n_rows} "
            f"does not: {str(error).rstrip('.')}."
        ) from None


def keys_of(Field field, cell, int bins_per_octave):
    """The keys of a cell's features, in the order of their making."""
    cdef Encoder encoder = Encoder(1, 1, 1, bins_per_octave, [])
    add_cell(encoder, field, cell)
    return [encoder.keys[i] for i in range(encoder.size)]


def column_of(tuple keys, Py_ssize_t n_features):
    """The output column of one key, or of the cross of several."""
    cdef uint64_t part, key = 0
    cdef int32_t column
    for part in keys:
        key = mix(key ^ part) if len(keys) > 1 else part
    to_columns(&key, 1, n_features, &column)
    return column
