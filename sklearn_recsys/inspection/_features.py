"""The raw features that carry the largest weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.turns import inspects
from .._core import parameters as accepts
from ..fm._base import Factorization
from ..linear._base import Linear
from ._names import column_name, listed, output_of
from ._pipelines import final_model, input_names, model_input
from ._raw_columns import feature_name

MAX_ROWS_TO_ASK = 9


@inspects
def strongest_features(
    estimator: Any,
    X: Any = None,
    *,
    k: int = 10,
    label: Any = None,
    feature_names: Sequence[str] | None = None,
) -> list[tuple[str, float]]:
    """Find the features with the largest weights, of either sign, in a linear model or an FM.

    Parameters
    ----------
    estimator : fitted linear model or factorization machine, or a Pipeline that ends in one
        Of an FM, the weights are those of its linear term.
    X : data frame, array-like, sparse matrix or list of dicts, default=None
        If given, only the features of these rows count. Those of a `FieldHasher` then get names,
        such as "site=news". Of features that collide, the more common one gives the name.
    k : int, default=10
        The most features to return.
    label : class label, default=None
        With more than two classes, the one whose weights to take.
    feature_names : list of str, default=None
        A name for each column that the model reads. By default those known, or "x0", "x1"...

    Returns
    -------
    list of (str, float)
        The name and the weight, the strongest first. A weight of zero is left out.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_recsys import FieldHasher, FTRLClassifier
    >>> from sklearn_recsys.inspection import strongest_features
    >>> log = [{"title": f"{a} {b}"} for a in ("Free", "Red", "Old") for b in ("hat", "car")] * 50
    >>> clicked = ["Free" in row["title"] for row in log]
    >>> hasher = FieldHasher(text_features=["title"])
    >>> model = make_pipeline(hasher, FTRLClassifier(random_state=0)).fit(log, clicked)
    >>> strongest_features(model, log)[0][0]
    'title:free'
    """
    model: Any = final_model(estimator)
    if not isinstance(model, Linear | Factorization):
        raise TypeError(f"{type(model).__name__} has no weights for features. Use explain.")
    accepts.integer(1).check("k", k)
    if feature_names is not None:
        feature_names = listed(feature_names, model.n_features_in_, "feature_names")
    by_output = np.atleast_2d(model.coef_)
    weights = by_output[output_of(label, model.classes_ if len(by_output) > 1 else None)]
    columns = np.flatnonzero(weights)
    if given := None if X is None else model_input(estimator, X):
        holds = sp.csr_array(given.X) != 0
        columns = np.intersect1d(columns, holds.indices)
    columns = columns[np.argsort(-abs(weights[columns]), kind="stable")[:k]]
    if given and given.parts and feature_names is None:
        rows_of = holds[:, columns].T.tolil().rows
        names = [
            feature_name(given, rows[:: 1 + len(rows) // MAX_ROWS_TO_ASK], column)
            for rows, column in zip(rows_of, columns.tolist(), strict=True)
        ]
    else:
        known = input_names(estimator) if feature_names is None else feature_names
        names = [column_name(known, column) for column in columns.tolist()]
    return list(zip(names, weights[columns].tolist(), strict=True))
