"""Poisson inclusion (McMahan et al. 2013): each sighting gives a new feature a chance to enter.

It keeps nothing about the features that have not entered. A draw follows from the seed, the column
and the row's place in the stream, so the cuts between batches do not matter.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.mixing import mix
from .._data.fields import attach_fields, attached_fields


def included(
    X: Any,
    order: np.ndarray,
    has_entered: Callable[[np.ndarray], np.ndarray],
    probability: float,
    seed: int,
    n_rows_before: int,
) -> Any:
    """The rows of X in the given order, each without the features that have yet to enter."""
    fields, X = attached_fields(X), X if sp.issparse(X) else sp.csr_array(X)
    lengths = np.diff(X.indptr)[order]
    starts = np.append(0, np.cumsum(lengths))
    entries = np.arange(starts[-1]) + np.repeat(X.indptr[order] - starts[:-1], lengths)
    columns, is_kept = X.indices[entries], X.data[entries] != 0

    new = np.flatnonzero(is_kept & ~has_entered(columns))
    times = n_rows_before + np.repeat(np.arange(len(order)), lengths)[new]
    keys = mix((columns[new].astype(np.uint64) << np.uint64(32)) ^ np.uint64(seed))
    is_lucky = mix(keys ^ mix(times.astype(np.uint64))) < probability * 2.0**64
    entering, which = np.unique(columns[new], return_inverse=True)
    first_lucky = np.full(len(entering), len(columns))
    np.minimum.at(first_lucky, which[is_lucky], new[is_lucky])
    is_kept[new] = new >= first_lucky[which]

    entries, indptr = entries[is_kept], np.append(0, np.cumsum(is_kept))[starts]
    result = sp.csr_matrix((X.data[entries], columns[is_kept], indptr), (len(order), X.shape[1]))
    if fields:
        attach_fields(result, fields[0], fields[1][entries])
    return result
