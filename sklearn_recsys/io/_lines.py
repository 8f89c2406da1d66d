"""From an open file to batches of parsed rows, or to an error that names the line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from .._core.scan import compressed_structure
from ._parser import PADDING, Parser

PIECE_BYTES = 2**18  # stays in the cache between being read and being parsed
MAX_LINE_BYTES = 2**24

_WORD = re.compile(rb"[^ \t\r\n]{0,60}")
_FAULTS = {
    "label": "{word} is not a label. Start each line with one number, and a header with #.",
    "no query id": "the label is not followed by qid:<integer>. Add it, or set query_id=False.",
    "query id": "{word} is not a query id. Write qid:<integer>, within 64 bits.",
    "entry": "{word} is not {form}. Use whole numbers from 0 before each colon, and a number "
    "such as 1 or -2.5e-3 after the last.",
    "index 0": "{word} has the index 0. Set zero_based=True.",
    "index": "the index of {word} is past {last_index:,}, the last that n_features={n_features} "
    "allows. Raise n_features, up to 2**31 - 1, or set zero_based=False if the file counts from 1.",
    "field": "the field of {word} is past {last_field:,}. Raise n_fields, up to 65,536, or "
    "number the fields from 0.",
}
_FORMS = {
    0: "index:value or field:index:value",
    2: "index:value, the form of this file's entries",
    3: "field:index:value, the form of this file's entries",
}
# What a word that cannot be read gives away, in place of the usual message.
_SIGNS = {
    rb"^(\x1f\x8b|BZh|\xfd7zXZ|PK\x03\x04|\x28\xb5\x2f\xfd)": "the file is compressed. Unpack "
    "it, or end its name in .gz, .bz2 or .xz if it is one of those.",
    rb"^(\xff\xfe|\xfe\xff)|\x00": "{word} is UTF-16 or binary data. Save the file as UTF-8.",
    rb"[\x80-\xff]": "{word} is not ASCII. Outside comments, use plain digits, signs and spaces.",
    rb"^\|": "{word} starts a Vowpal Wabbit namespace. Convert the file to libsvm text.",
    rb"[,;]": "{word} has a comma or semicolon. Use one label, decimal points, and spaces "
    "between entries. For CSV, use pandas.read_csv.",
}


def _with_room(array: np.ndarray, n_filled: int, n_needed: int) -> np.ndarray:
    if n_needed <= len(array):
        return array
    larger = np.empty(max(n_needed, 2 * len(array)), array.dtype)
    larger[:n_filled] = array[:n_filled]
    return larger


class Batch:
    """The arrays are longer than what is filled. Pages that are never written cost nothing."""

    def __init__(self, room_for_entries: int) -> None:
        self.n_rows = 0
        self.labels = np.empty(0)
        self.query_ids = np.empty(0, np.int64)
        self.indptr = np.zeros(1, np.int64)
        self.values = np.empty(room_for_entries)
        self.indices = np.empty(room_for_entries, np.int32)
        self.fields = np.empty(room_for_entries, np.int32)

    @property
    def n_entries(self) -> int:
        return int(self.indptr[self.n_rows])

    def make_room(self, n_bytes: int, max_rows: int) -> None:
        """For any text of that length: a row takes two bytes or more, and an entry four."""
        n_rows = min(self.n_rows + n_bytes // 2, max_rows)
        self.labels = _with_room(self.labels, self.n_rows, n_rows)
        self.query_ids = _with_room(self.query_ids, self.n_rows, n_rows)
        self.indptr = _with_room(self.indptr, self.n_rows + 1, n_rows + 1)
        self.values, self.indices, self.fields = (
            _with_room(array, self.n_entries, self.n_entries + n_bytes // 4)
            for array in (self.values, self.indices, self.fields)
        )

    def matrix(self, n_features: int, dtype: DTypeLike, has_fields: bool) -> tuple[Any, np.ndarray]:
        """Canonical CSR, and the field of each of its entries if they have any."""
        shape, filled = (self.n_rows, n_features), slice(self.n_entries)
        indptr = self.indptr[: self.n_rows + 1]
        X = sp.csr_matrix((self.values[filled], self.indices[filled], indptr), shape)
        fields = self.fields[: self.n_entries if has_fields else 0]
        if compressed_structure(X.indptr, X.indices, n_features) != "canonical":
            if has_fields:
                fields = fields[_first_arrivals(X)]
            X.sum_duplicates()
        return X.astype(dtype, copy=False), fields


def _first_arrivals(X: Any) -> np.ndarray:
    """For each entry of X's canonical form, the first of the entries that add up to it."""
    arrivals = sp.csr_matrix((np.arange(X.nnz), X.indices.copy(), X.indptr), X.shape)
    arrivals.sort_indices()
    is_new = np.ones(X.nnz + 1, bool)
    is_new[1:-1] = arrivals.indices[1:] != arrivals.indices[:-1]
    is_new[X.indptr] = True
    return np.minimum.reduceat(arrivals.data, np.flatnonzero(is_new[:-1]))


@dataclass
class Lines:
    """One pass over a file."""

    file: BinaryIO
    first_index: int
    n_features: int
    n_fields: int
    needs_query_id: bool

    def __post_init__(self) -> None:
        self._parser = Parser(self.first_index, self.n_features, self.n_fields, self.needs_query_id)

    @property
    def has_fields(self) -> bool:
        return self._parser.n_parts == 3

    def batches(self, max_rows: int) -> Iterator[Batch]:
        batch = Batch(0)
        for text in self._pieces():
            position = 0
            while position < len(text) - len(PADDING):
                batch.make_room(len(text) - position, max_rows)
                position, fault = self._parser.parse(text, position, batch, max_rows)
                if fault:
                    raise self._error(self._describe(fault, text, position))
                if batch.n_rows == max_rows:
                    room = batch.n_entries * 9 // 8 + PIECE_BYTES // 2  # to spare it from growing
                    yield batch
                    batch = Batch(room)
        if batch.n_rows:
            yield batch

    def _pieces(self) -> Iterator[bytes]:
        """Whole lines, with the parser's padding after them."""
        rest = bytearray()
        while piece := self.file.read(PIECE_BYTES):
            if isinstance(piece, str):
                raise TypeError("The file is open in text mode. Open it with 'rb', or pass a path.")
            if rest.endswith(b"\r") and not piece.startswith(b"\n"):
                yield bytes(rest) + PADDING
                rest.clear()
            if len(rest) + len(piece) > MAX_LINE_BYTES:
                self._check_length(rest + piece)
            # A last carriage return waits, because the next piece may start with its newline.
            end = piece.rfind(b"\n") + 1
            end = piece.rfind(b"\r", end, -1) + 1 or end
            if end:
                yield b"".join((rest, memoryview(piece)[:end], PADDING))
                rest.clear()
            rest += memoryview(piece)[end:]
        yield bytes(rest) + b"\n" + PADDING

    def _check_length(self, text: bytearray) -> None:
        if all(text.find(end, 0, MAX_LINE_BYTES + 1) < 0 for end in b"\n\r"):
            raise self._error(
                f"it is longer than the limit of {MAX_LINE_BYTES:,} bytes. Check that the file is "
                "text with a row on each line."
            )

    def _describe(self, fault: str, text: bytes, position: int) -> str:
        word = _WORD.findall(text, position, position + 60)[0]
        signs = (message for sign, message in _SIGNS.items() if re.search(sign, word))
        message = next(signs, _FAULTS[fault]) if fault in ("label", "entry") else _FAULTS[fault]
        return message.format(
            word=repr(word)[1:],
            form=_FORMS[self._parser.n_parts],
            n_features=self.n_features,
            last_index=self.n_features - 1 + self.first_index,
            last_field=self.n_fields - 1,
        )

    def _error(self, message: str) -> ValueError:
        name = getattr(self.file, "name", None) or "the file"
        return ValueError(f"Line {self._parser.line_number} of {name}: {message}")
