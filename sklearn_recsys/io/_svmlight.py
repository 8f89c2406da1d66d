"""Batches from libsvm, libFM and libffm text."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from .._core import parameters as accepts
from .._core.limits import MAX_FEATURES
from .._core.warn import warn
from .._data.fields import attach_fields
from ._lines import BATCH_SIZE, FLOAT, SOURCE, Batch, Lines, opened, sign_of_other_file
from ._parser import Parser

MAX_FIELDS = 2**16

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
_SIGNS = {
    rb"[\x80-\xff]": "{word} is not ASCII. Outside comments, use plain digits, signs and spaces.",
    rb"^\|": "{word} starts a Vowpal Wabbit namespace. Read the file with iter_vw.",
    rb"[,;]": "{word} has a comma or semicolon. Use one label, decimal points, and spaces "
    "between entries. For CSV, use pandas.read_csv.",
}


@dataclass
class SvmlightLines(Lines):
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

    def _describe(self, fault: str, word: bytes) -> str:
        sign = sign_of_other_file(word, _SIGNS) if fault in ("label", "entry") else None
        return (sign or _FAULTS[fault]).format(
            word=repr(word)[1:],
            form=_FORMS[self._parser.n_parts],
            n_features=self.n_features,
            last_index=self.n_features - 1 + self.first_index,
            last_field=self.n_fields - 1,
        )


def iter_svmlight(
    source: str | os.PathLike[str] | BinaryIO,
    *,
    n_features: int | None = None,
    zero_based: bool = True,
    batch_size: int | None = BATCH_SIZE,
    dtype: DTypeLike = np.float64,
    query_id: bool = False,
    fields: bool = False,
    n_fields: int | None = None,
) -> Iterator[tuple[Any, ...]]:
    """Read libsvm, libFM or libffm text in batches, with memory that follows the batch's size.

    A line is ``label [qid:id] index:value ... [# comment]``. In libffm text, each entry is
    ``field:index:value``, and X carries the fields to an `FFMClassifier`.

    Parameters
    ----------
    source : path or binary file
        A path that ends in .gz, .bz2 or .xz is unpacked as it is read. A file is left open.
    n_features : int, default=None
        The width of every batch. None reads the file once more, beforehand, to find it. Give the
        same width for all files that one model will see.
    zero_based : bool, default=True
        Whether index 0 or index 1 is the first column. True reads any file, and leaves column 0
        empty in one that counts from 1.
    batch_size : int or None, default=20_000
        The number of rows in each batch but the last. None makes the whole file one batch.
    dtype : {np.float64, np.float32}, default=np.float64
        The type of X.
    query_id : bool, default=False
        Whether to yield the query ids, which every row must then have.
    fields : bool, default=False
        Whether to yield the fields of libffm text.
    n_fields : int, default=None
        One more than the highest field of libffm text. An `FFMClassifier` needs it when the first
        batch lacks that field, unless ``n_features=None`` has had the whole file read.

    Yields
    ------
    X : csr_matrix of shape (n_rows, n_features)
        Indices are sorted. The values of an index that a line repeats are added.
    y : ndarray of shape (n_rows,)
        The labels, as float64.
    query_id : ndarray of shape (n_rows,)
        As int64. Only with ``query_id=True``.
    fields : ndarray of shape (X.nnz,)
        The field of each entry of ``X.data``, as int32. Only with ``fields=True``.

    Raises
    ------
    ValueError
        When the iteration reaches a line that is malformed or longer than 16 MiB.

    Examples
    --------
    >>> from io import BytesIO
    >>> from sklearn_recsys import FTRLClassifier, iter_svmlight
    >>> file = BytesIO(b"1 0:1 2:0.5\\n0 1:1 2:0.5\\n" * 100)
    >>> model = FTRLClassifier()
    >>> for X, y in iter_svmlight(file, n_features=3, batch_size=50):
    ...     model = model.partial_fit(X, y, classes=[0, 1])
    >>> X.shape, model.score(X, y)
    ((50, 3), 1.0)
    """
    SOURCE.check("source", source)
    FLOAT.check("dtype", dtype)
    for name, flag in ("zero_based", zero_based), ("query_id", query_id), ("fields", fields):
        accepts.BOOLEAN.check(name, flag)
    for name, size, highest in (
        ("n_features", n_features, MAX_FEATURES),
        ("n_fields", n_fields, MAX_FIELDS),
        ("batch_size", batch_size, sys.maxsize),
    ):
        (accepts.integer(1, highest) | accepts.NONE).check(name, size)

    def batches() -> Iterator[tuple[Any, ...]]:
        with opened(source) as file:
            limits = int(n_features or MAX_FEATURES), int(n_fields or MAX_FIELDS)
            lines = SvmlightLines(file, int(not zero_based), *limits, query_id)
            n_named = n_fields or 0
            if n_features is None:
                width, n_used = _measure(lines)
                lines, n_named = replace(lines, n_features=width), max(n_named, n_used)
            for number, batch in enumerate(lines.batches(int(batch_size or sys.maxsize))):
                if number == 0 and lines.has_fields:
                    _warn_if_indices_restart(batch)
                X, entry_fields = batch.matrix(lines.n_features, dtype, lines.has_fields)
                if len(entry_fields) == X.nnz:  # libffm text, or no entry yet to tell by
                    n_named = max(n_named, int(entry_fields.max(initial=-1)) + 1)
                    if n_named:
                        attach_fields(X, [str(field) for field in range(n_named)], entry_fields)
                elif fields:
                    raise ValueError("fields=True needs libffm text: field:index:value.")
                extras = [batch.query_ids[: batch.n_rows]] if query_id else []
                extras += [entry_fields] if fields else []
                yield X, batch.labels[: batch.n_rows], *extras

    return batches()


def _warn_if_indices_restart(batch: Batch) -> None:
    """Hashed indices collide here and there. Those that restart overlap for most of a field."""
    first = slice(min(batch.n_entries, BATCH_SIZE))
    pairs = np.unique(batch.indices[first].astype(np.int64) * MAX_FIELDS + batch.fields[first])
    indices, fields = np.divmod(pairs, MAX_FIELDS)
    _, positions, n_owners = np.unique(indices, return_inverse=True, return_counts=True)
    n_shared = np.bincount(fields, n_owners[positions] > 1)
    if len(found := np.flatnonzero((n_shared > 1) & (n_shared > 0.75 * np.bincount(fields)))):
        warn(
            f"Most indices of field {found[0]} also occur in other fields, and an index names one "
            "feature in all of them. Number the features across fields, not from 0 in each."
        )


def _measure(lines: SvmlightLines) -> tuple[int, int]:
    """The numbers of features and of fields that the file needs. It is rewound afterwards."""
    if not lines.file.seekable():
        raise ValueError("This stream cannot be read twice to find its width. Pass n_features.")
    start, last_index, last_field = lines.file.tell(), 0, -1
    for batch in lines.batches(BATCH_SIZE):
        last_index = int(batch.indices[: batch.n_entries].max(initial=last_index))
        if lines.has_fields:
            last_field = int(batch.fields[: batch.n_entries].max(initial=last_field))
    lines.file.seek(start)
    return last_index + 1, last_field + 1
