"""The metrics' input, as checked vectors."""

from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d

from .._core.targets import check_weights
from ..tree._schema import category_of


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
    labels = column_or_1d(y_true)
    classes = set(labels.tolist()) if labels.dtype == object else set(np.unique(labels).tolist())
    if len(classes) > 2 or any(category_of(label) is None for label in classes):
        raise ValueError("y_true must hold at most two labels, and no gaps. Compare it to a value.")
    if pos_label is None:
        if len(classes) < 2 and not classes <= {-1, 0, 1}:
            raise ValueError(f"y_true holds only {classes}. Name the positive label in pos_label.")
        pos_label = max(classes) if len(classes) == 2 else 1
    if len(classes) == 2 and pos_label not in classes:
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels, {classes}.")
    return labels == pos_label


def weights_of(sample_weight: Any, *vectors: np.ndarray) -> np.ndarray:
    check_consistent_length(*vectors)
    n_rows = len(vectors[0])
    weights = np.ones(n_rows) if sample_weight is None else check_weights(sample_weight, n_rows)
    if not weights.any():
        raise ValueError("Every weight in sample_weight is zero. Give some rows a positive weight.")
    return weights


def group_codes(groups: Any) -> np.ndarray:
    """Number the groups from 0. Ids are matched by value, so 3, 3.0 and "3" are one."""
    ids = column_or_1d(np.array(groups, object) if isinstance(groups, list | tuple) else groups)
    if ids.dtype.kind in "biufM":
        has_gaps, codes = (ids != ids).any(), np.unique(ids, return_inverse=True)[1]
    else:
        cells = ids.tolist()
        found: dict[Any, int] = {}
        code_of = {v: found.setdefault(category_of(v), len(found)) for v in dict.fromkeys(cells)}
        has_gaps, codes = None in found, np.array([code_of[cell] for cell in cells], np.intp)
    if has_gaps:
        raise ValueError("groups has missing ids. Drop those rows, or give them a group.")
    return codes
