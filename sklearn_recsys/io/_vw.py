"""Batches from Vowpal Wabbit text."""

import os
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from .._core import parameters as accepts
from ._lines import BATCH_SIZE, FLOAT, SOURCE, Batch, Lines, opened, sign_of_other_file
from ._vw_parser import VWParser

_HEAD = "[label [weight [offset]]] ['tag] |namespace features"
_FAULTS = {
    "no bar": f"it starts with {{word}} and has no |. Write {_HEAD}, with no header or comments. "
    "For libsvm text use iter_svmlight, and for CSV pandas.read_csv.",
    "label": "{word} is not a label. Start each line with one finite number, such as -1 or 0.5. "
    "The labels of bandits, costs and multilabel tasks are not read.",
    "head": f"{{word}} is no weight, offset or tag. Write {_HEAD}, with decimal points.",
    "negative weight": "the importance weight {word} is negative. Use 0 or more.",
    "weight": "it has the importance weight {word}. Set sample_weight=True, and pass them on.",
    "offset": "it has the base {word}. Set offset=True, and pass them on.",
    "namespace": "{word} is not |name or |name:scale. Use a name, and a finite number as scale.",
    "bar in word": "Vowpal Wabbit takes the | in {word} as part of the category. Put a space "
    "before it if it starts a namespace, or else replace it.",
    "feature": "{word} is not name, name:number or name:word. Use one colon, and after it a "
    "finite number such as -2.5e-3, or a word that does not start like a number.",
}
_WIDTH = accepts.Accepts(
    "a power of two up to 2**30", lambda v: accepts.integer(1, 2**30).test(v) and not v & (v - 1)
)


class VWBatch(Batch):
    ROW_ARRAYS = "labels", "weights", "offsets", "tag_starts", "tag_ends"
    ENTRY_ARRAYS = "values", "indices"
    ENTRY_BYTES = 2

    def __init__(self, room_for_entries: int) -> None:
        super().__init__(room_for_entries)
        self.weights, self.offsets = np.empty((2, 0))
        self.tag_starts, self.tag_ends = np.empty((2, 0), np.int64)  # in the piece being parsed
        self.tags: list[str] = []


class VWLines(Lines):
    new_batch = VWBatch

    def _describe(self, fault: str, word: bytes) -> str:
        return (sign_of_other_file(word) or _FAULTS[fault]).format(word=repr(word)[1:])


def iter_vw(
    source: str | os.PathLike[str] | BinaryIO,
    *,
    n_features: int = 2**18,
    batch_size: int | None = BATCH_SIZE,
    dtype: DTypeLike = np.float64,
    sample_weight: bool = False,
    offset: bool = False,
    tags: bool = False,
) -> Iterator[tuple[Any, ...]]:
    """Read Vowpal Wabbit text in batches, with memory that follows the batch's size.

    A line is ``[label [weight [offset]]] ['tag] |namespace[:scale] name[:value] ... |...``. Each
    feature gets the column that Vowpal Wabbit's own hash gives it.

    Parameters
    ----------
    source : path or binary file
        A path that ends in .gz, .bz2 or .xz is unpacked as it is read. A file is left open.
    n_features : int, default=2**18
        The width of every batch, a power of two. ``2**b`` is Vowpal Wabbit's ``-b b``.
    batch_size : int or None, default=20_000
        The number of rows in each batch but the last. None makes the whole file one batch.
    dtype : {np.float64, np.float32}, default=np.float64
        The type of X.
    sample_weight : bool, default=False
        Whether to yield the importance weights. If not, a weight other than 1 is refused.
    offset : bool, default=False
        Whether to yield what Vowpal Wabbit calls the base. If not, one other than 0 is refused.
    tags : bool, default=False
        Whether to yield the tags.

    Yields
    ------
    X : csr_matrix of shape (n_rows, n_features)
        Indices are sorted. The values of features that repeat or collide are added.
    y : ndarray of shape (n_rows,)
        The labels, as float64. A line without one has NaN.
    sample_weight : ndarray of shape (n_rows,)
        Only with ``sample_weight=True``.
    offset : ndarray of shape (n_rows,)
        Only with ``offset=True``.
    tags : ndarray of shape (n_rows,)
        Strings, empty where a line has none. Only with ``tags=True``.

    Raises
    ------
    ValueError
        When the iteration reaches a line that is malformed or longer than 16 MiB.

    Examples
    --------
    >>> from io import BytesIO
    >>> from sklearn_recsys import FTRLClassifier, fit_stream, iter_vw
    >>> file = BytesIO(b"1 2 |ad shoes price:0.5\\n-1 |ad loans price:0.5\\n" * 100)
    >>> batches = iter_vw(file, sample_weight=True)
    >>> model = fit_stream(FTRLClassifier(), batches, classes=[-1, 1], sample_weight=2)
    >>> [(X, _, tags)] = iter_vw(BytesIO(b"'first |ad shoes"), tags=True)
    >>> tags.tolist(), model.predict(X).tolist()
    (['first'], [1])
    """
    SOURCE.check("source", source)
    _WIDTH.check("n_features", n_features)
    (accepts.integer(1, sys.maxsize) | accepts.NONE).check("batch_size", batch_size)
    FLOAT.check("dtype", dtype)
    for name, flag in ("sample_weight", sample_weight), ("offset", offset), ("tags", tags):
        accepts.BOOLEAN.check(name, flag)

    def batches() -> Iterator[tuple[Any, ...]]:
        with opened(source) as file:
            lines = VWLines(file, VWParser(int(n_features), sample_weight, offset, tags))
            for batch in lines.batches(int(batch_size or sys.maxsize)):
                rows = slice(batch.n_rows)
                extras = [batch.weights[rows]] if sample_weight else []
                extras += [batch.offsets[rows]] if offset else []
                extras += [np.array(batch.tags, object)] if tags else []
                yield batch.matrix(int(n_features), dtype)[0], batch.labels[rows], *extras

    return batches()
