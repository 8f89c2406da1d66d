"""From an open file to batches of parsed rows, or to an error that names the line."""

import bz2
import gzip
import lzma
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from .._core import parameters as accepts
from .._core.scan import compressed_structure
from ._parser import PADDING

BATCH_SIZE = 20_000
PIECE_BYTES = 2**18  # stays in the cache between being read and being parsed
MAX_LINE_BYTES = 2**24

_WORD = re.compile(rb"[^ \t\r\n]{0,60}")
# What a word that cannot be read gives away, in place of the usual message.
_SIGNS = {
    rb"^(\x1f\x8b|BZh|\xfd7zXZ|PK\x03\x04|\x28\xb5\x2f\xfd)": "the file is compressed. Unpack "
    "it, or end its name in .gz, .bz2 or .xz if it is one of those.",
    rb"^(\xff\xfe|\xfe\xff)|\x00": "{word} is UTF-16 or binary data. Save the file as UTF-8.",
}
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SOURCE = accepts.Accepts(
    "a path or a binary file", lambda v: isinstance(v, str | os.PathLike) or hasattr(v, "read")
)
FLOAT = accepts.Accepts("float32 or float64", lambda v: np.dtype(v) in (np.float32, np.float64))


def opened(source: Any) -> AbstractContextManager[BinaryIO]:
    if not isinstance(source, str | os.PathLike):
        return nullcontext(source)
    return _OPENERS.get(Path(source).suffix.lower(), open)(source, "rb")


def sign_of_other_file(word: bytes, more_signs: dict[bytes, str] | None = None) -> str | None:
    signs = _SIGNS | (more_signs or {})
    return next((message for sign, message in signs.items() if re.search(sign, word)), None)


def _with_room(array: np.ndarray, n_filled: int, n_needed: int) -> np.ndarray:
    if n_needed <= len(array):
        return array
    larger = np.empty(max(n_needed, 2 * len(array)), array.dtype)
    larger[:n_filled] = array[:n_filled]
    return larger


class Batch:
    """The arrays are longer than what is filled. Pages that are never written cost nothing."""

    ROW_ARRAYS: ClassVar[tuple[str, ...]] = "labels", "query_ids"
    ENTRY_ARRAYS: ClassVar[tuple[str, ...]] = "values", "indices", "fields"
    ENTRY_BYTES: ClassVar = 4  # the fewest; a row takes two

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
        """For any text of that length."""
        n_rows = min(self.n_rows + n_bytes // 2, max_rows)
        n_entries = self.n_entries + n_bytes // self.ENTRY_BYTES
        self.indptr = _with_room(self.indptr, self.n_rows + 1, n_rows + 1)
        for name in self.ROW_ARRAYS:
            setattr(self, name, _with_room(getattr(self, name), self.n_rows, n_rows))
        for name in self.ENTRY_ARRAYS:
            setattr(self, name, _with_room(getattr(self, name), self.n_entries, n_entries))

    def matrix(
        self, n_features: int, dtype: DTypeLike, has_fields: bool = False
    ) -> tuple[Any, np.ndarray]:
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


class Lines:
    """One pass over a file. Each format has a subclass, and a parser."""

    new_batch: ClassVar[type[Batch]] = Batch

    def __init__(self, file: BinaryIO, parser: Any) -> None:
        self.file, self._parser = file, parser

    def batches(self, max_rows: int) -> Iterator[Any]:
        batch = self.new_batch(0)
        for text in self._pieces():
            position = 0
            while position < len(text) - len(PADDING):
                batch.make_room(len(text) - position, max_rows)
                position, fault = self._parser.parse(text, position, batch, max_rows)
                if fault:
                    word = _WORD.findall(text, position, position + 60)[0]
                    raise self._error(self._describe(fault, word))
                if batch.n_rows == max_rows:
                    room = batch.n_entries * 9 // 8 + PIECE_BYTES  # to spare it from growing
                    yield batch
                    batch = self.new_batch(room)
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

    def _describe(self, fault: str, word: bytes) -> str:
        raise NotImplementedError

    def _error(self, message: str) -> ValueError:
        name = getattr(self.file, "name", None) or "the file"
        return ValueError(f"Line {self._parser.line_number} of {name}: {message}")
