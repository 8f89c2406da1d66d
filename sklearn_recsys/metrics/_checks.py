"""The metrics' input, as checked vectors and as docstring paragraphs."""

from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d

from .._data.targets import as_vector, row_weights
from .._data.values import as_array, key_of, number_values

PARAGRAPHS = {
    "probabilities": """
y_true : array-like of shape (n_samples,)
    The labels.
y_proba : array-like of shape (n_samples,)
    The probability of the positive label.
""",
    "weights_and_label": """
sample_weight : array-like of shape (n_samples,), default=None
    The weight of each row.
pos_label : default=None
    The positive label. None is the greater of the two.
""",
    "rows": """
y_true : array-like of shape (n_samples,)
    The relevance of each row, 0 or more. Above 0 is relevant.
y_score : array-like of shape (n_samples,)
    Higher comes first. A row with ``-inf`` was not retrieved: it is never in the top `k`.
groups : array-like of shape (n_samples,)
    The user or query of each row, in any order.
k : int, default=10
    The number of ranks that count.
""",
    "mean": """
Returns
-------
float
    The mean over the groups that have a relevant row, from 0 to 1.
""",
}


def numbers(values: Any, name: str) -> np.ndarray:
    try:
        vector = column_or_1d(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold one number for each row. {error}") from error
    if not len(vector) or np.isnan(vector).any():
        raise ValueError(f"{name} is empty or contains NaN. Pass a number for each row.")
    return vector


def positives(y_true: Any, pos_label: Any) -> np.ndarray:
    """Whether each label is `pos_label`: by default the greater, as in `predict_proba(X)[:, 1]`."""
    labels = as_vector(y_true)
    classes = set(labels.tolist()) if labels.dtype == object else set(np.unique(labels).tolist())
    if len(classes) > 2 or any(key_of(label) is None for label in classes):
        raise ValueError("y_true must hold at most two labels, and no gaps. Compare it to a value.")
    if pos_label is None:
        if len({isinstance(label, str) for label in classes}) > 1:
            raise ValueError(f"y_true mixes text and numbers: {classes}. Give it one type.")
        if len(classes) < 2 and not classes <= {-1, 0, 1}:
            raise ValueError(f"y_true holds only {classes}. Name the positive label in pos_label.")
        pos_label = max(classes) if len(classes) == 2 else 1
    if len(classes) == 2 and pos_label not in classes:
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels, {classes}.")
    return labels == pos_label


def weights_of(sample_weight: Any, *vectors: np.ndarray) -> np.ndarray:
    check_consistent_length(*vectors)
    return row_weights(sample_weight, len(vectors[0]))


def group_codes(groups: Any) -> np.ndarray:
    """Number the groups from 0. Ids are matched by value, so 3, 3.0 and "3" are one."""
    codes = number_values(column_or_1d(as_array(groups)), "groups")
    if (codes < 0).any():
        raise ValueError("groups has missing ids. Drop those rows, or give them a group.")
    return codes
