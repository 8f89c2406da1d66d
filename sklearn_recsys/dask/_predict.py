"""Lazy predictions, partition by partition."""

from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from sklearn.utils.validation import check_is_fitted

from .._base.pipelines import steps_of
from .._base.supervised import Supervised
from ._partitions import ALIGN, as_input, blocks_of, chunked_like, is_frame
from ._tasks import graph_of, lazy, new_key, shared


def predict(estimator: Any, X: Any, *, offset: Any = None) -> da.Array:
    """Return `estimator.predict(X)` as a lazy array.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
        Any whose prediction for a row does not depend on the other rows.
    X : Dask frame, or Dask array of dense or sparse blocks
        The rows to score.
    offset : Dask series or array, default=None
        It is added to the raw scores, and partitioned as X is.

    Returns
    -------
    Dask array of shape (n_samples,)
        It has a chunk for each partition of X. Their sizes are unknown if X is a frame.

    Examples
    --------
    >>> import dask.array as da
    >>> from sklearn_recsys import GBDT
    >>> from sklearn_recsys.dask import predict
    >>> model = GBDT().fit([[0], [1]], ["no", "yes"])
    >>> predict(model, da.ones((3, 1), chunks=2)).compute().tolist()
    ['yes', 'yes', 'yes']
    """
    return _lazily(estimator, "predict", X, offset)


def predict_proba(estimator: Any, X: Any, *, offset: Any = None) -> da.Array:
    """Return `estimator.predict_proba(X)` as a lazy array.

    Parameters
    ----------
    estimator : fitted classifier or Pipeline
        Any whose prediction for a row does not depend on the other rows.
    X : Dask frame, or Dask array of dense or sparse blocks
        The rows to score.
    offset : Dask series or array, default=None
        It is added to the raw scores, and partitioned as X is.

    Returns
    -------
    Dask array of shape (n_samples, n_classes)
        It has a chunk for each partition of X. The columns follow ``classes_``.

    Examples
    --------
    >>> import dask.array as da
    >>> from sklearn_recsys import GBDT
    >>> from sklearn_recsys.dask import predict_proba
    >>> model = GBDT().fit([[0], [1]], ["no", "yes"])
    >>> predict_proba(model, da.ones((3, 1), chunks=2)).shape
    (3, 2)
    """
    return _lazily(estimator, "predict_proba", X, offset)


def _lazily(estimator: Any, method: str, X: Any, offset: Any) -> da.Array:
    check_is_fitted(estimator)
    getattr(estimator, method)  # a missing method fails now, and not on the workers
    blocks, model = blocks_of(_pruned(X) if offset is None else X, "X"), shared(estimator)
    inputs = [blocks] if offset is None else [blocks, blocks_of(chunked_like(X, offset), "offset")]
    if len(inputs[-1]) != len(blocks):
        raise ValueError(f"X has {len(blocks)} partitions, and offset {len(inputs[-1])}. {ALIGN}")
    empty = _known_form(estimator, method)
    if empty is None:
        trials = (lazy(_form_of, block, model, method) for block in blocks)
        forms = (Delayed(t.key, graph_of([t], t.key)).compute() for t in trials)
        empty = next((form for form in forms if form is not None), np.empty(0))
    sizes = X.chunks[0] if isinstance(X, da.Array) else (np.nan,) * len(blocks)
    name, corner = new_key(method), (0,) * (empty.ndim - 1)
    tasks = [
        lazy(_predict, method, empty, model, *parts, key=(name, index, *corner))
        for index, parts in enumerate(zip(*inputs, strict=True))
    ]
    chunks = sizes, *((width,) for width in empty.shape[1:])
    return da.Array(graph_of(tasks, name), name, chunks, meta=empty)


def _pruned(X: Any) -> Any:
    """So that only the columns in use are read. Dask's full optimization would join partitions."""
    if is_frame(X) and (simple := X.simplify()).npartitions == X.npartitions:
        return simple
    return X


def _known_form(estimator: Any, method: str) -> np.ndarray | None:
    """The prediction for no rows, if it can be told without a trial."""
    estimator = steps_of(estimator)[-1]
    classes = getattr(estimator, "classes_", None)
    if not isinstance(estimator, Supervised):
        return None
    if classes is None:
        n_targets = getattr(estimator, "n_outputs_", 1)
        return np.empty((0, n_targets) if n_targets > 1 else 0)
    return classes[:0] if method == "predict" else np.empty((0, len(classes)))


def _form_of(block: Any, estimator: Any, method: str) -> np.ndarray | None:
    if not block.shape[0]:
        return None
    return np.asarray(getattr(estimator, method)(as_input(block)))[:0].copy()


def _predict(
    method: str, empty: np.ndarray, estimator: Any, block: Any, offset: Any = None
) -> np.ndarray:
    if not block.shape[0]:
        return empty
    options = {} if offset is None else {"offset": offset}
    return np.asarray(getattr(estimator, method)(as_input(block), **options))
