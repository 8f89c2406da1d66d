"""The loop over a stream."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from operator import length_hint
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._core import parameters as accepts
from .._core.warn import warn
from .._data.table import is_arrow_reader, is_frame
from .ahead import ahead
from .batches import read_batches
from .checkpoint import Checkpoint
from .progress import Progress
from .steps import Steps, is_fitted

Model = TypeVar("Model")

_PLACE = accepts.instance("a column's name", str) | accepts.integer(0)
_PATH = accepts.NONE | accepts.instance("a path", str, os.PathLike)


def fit_stream(
    model: Model,
    batches: Iterable[Any],
    *,
    target: str | int | None = None,
    classes: ArrayLike | None = None,
    sample_weight: str | int | None = None,
    offset: str | int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
    read_ahead: int = 2,
    verbose: bool = False,
) -> Model:
    """Train a model on one batch after another, while another thread reads and hashes ahead.

    The result is that of a loop over `transform` and `partial_fit`, bit for bit. A fitted model
    goes on from where it is. An error names its batch, counted from 1, and the model keeps what
    the batches before it taught.

    Parameters
    ----------
    model : estimator with `partial_fit`, or a Pipeline that ends in one
        Earlier steps learn from each batch if they have `partial_fit`. Others must be fitted or
        need no fit, except that a `FieldHasher` takes its quantile bins from the first batch.
    batches : iterable
        Of pandas or polars frames, Arrow batches or tables, lists of dicts, or ``(X, y)`` pairs.
    target : column name, default=None
        The column that holds y. Pairs need none.
    classes : array-like of shape (n_classes,), default=None
        Every label that will ever come. A new classifier needs it.
    sample_weight : column name or int, default=None
        The column of weights, which is then no feature. If the batches are tuples, an integer is
        a position: 2 for ``(X, y, weights)``.
    offset : column name or int, default=None
        Likewise, what to add to each row's score.
    checkpoint : path, default=None
        A file that keeps the model and its place in the stream. If it exists, the run resumes
        from it, and passes over the batches that it has learned. It is a pickle, so use only a
        file that you trust.
    checkpoint_seconds : float, default=60.0
        The time between checkpoints. The end of the stream writes one too.
    read_ahead : int, default=2
        The most batches that wait to be learned. As many of an Arrow reader's may wait to be
        transformed. With 0, all is done on the calling thread.
    verbose : bool, default=False
        Whether to show a progress bar with the recent loss, on standard error.

    Returns
    -------
    model
        The same object, trained.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_recsys import FieldHasher, FTRLClassifier, fit_stream
    >>> batch = [{"ad": "shoes", "clicked": 1}, {"ad": "loans", "clicked": 0}] * 50
    >>> model = make_pipeline(FieldHasher(), FTRLClassifier())
    >>> model = fit_stream(model, [batch] * 4, target="clicked", classes=[0, 1])
    >>> model.predict([{"ad": "shoes"}, {"ad": "loans"}]).tolist()
    [1, 0]
    """
    given = {"target": target, "sample_weight": sample_weight, "offset": offset}
    places = {role: place for role, place in given.items() if place is not None}
    for role, place in places.items():
        _PLACE.check(role, place)
    _PATH.check("checkpoint", checkpoint)
    accepts.NON_NEGATIVE.check("checkpoint_seconds", checkpoint_seconds)
    accepts.integer(0).check("read_ahead", read_ahead)
    accepts.VERBOSE.check("verbose", verbose)
    if is_frame(batches) or isinstance(batches, str | bytes | os.PathLike | Mapping):
        raise TypeError(
            f"batches must yield batches, but is a {type(batches).__name__}. Pass [frame], or a "
            "reader such as pandas.read_csv(path, chunksize=100_000)."
        )
    steps, total = Steps(model, classes), length_hint(batches)
    saved, is_empty = None, True
    with ExitStack() as stack:
        stream = read_batches(stack.enter_context(_items_of(batches, read_ahead)), places)
        if checkpoint is not None:
            arguments = given | {"classes": np.asarray(classes).tolist()}
            saved = Checkpoint(checkpoint, checkpoint_seconds, model, arguments)
            saved.resume(stream)
            is_empty = saved.n_rows == 0
        progress = Progress(steps.final, total, saved.n_rows if saved else 0) if verbose else None
        if progress:
            stack.callback(progress.show)
        for batch in stack.enter_context(closing(ahead(map(steps.prepare, stream), read_ahead))):
            steps.learn(batch)
            is_empty = False
            if saved:
                saved.record(batch)
            if progress:
                progress.record(batch.number, len(batch.y))
    if is_empty:
        fault = "The stream has no rows. If it is a reader that has been used, open a new one."
        if not is_fitted(steps.final):
            raise ValueError(fault)
        warn(fault)
    elif saved:
        saved.save()
    return model


@contextmanager
def _items_of(batches: Iterable[Any], depth: int) -> Iterator[Iterator[Any]]:
    """An Arrow reader gets a thread of its own. Others may fill the same arrays again, so each of
    their batches is transformed before the next is read.
    """
    if not is_arrow_reader(batches):
        yield iter(batches)
        return
    items = ahead(iter(batches), depth)
    try:
        yield items
    finally:
        with suppress(ValueError):  # the thread that takes the items still waits for a pipe
            items.close()
