"""Checks of labels, regression targets and row weights."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from .._core.warn import warn

MAX_CLASSES = 10_000
LARGEST_VALUE = 1e100  # of a target or weight, so that squares and sums stay finite


def as_vector(values: Any, *, warn: bool = False) -> np.ndarray:
    """`column_or_1d`, but as objects where that would make text of NaN, or round an integer."""
    vector = column_or_1d(values, warn=warn)
    if isinstance(values, np.ndarray):
        return vector
    if vector.dtype.kind in "SU":
        cells = np.array(values, object).ravel()
        is_mixed = isinstance(values, list) and set(map(type, values)) & {float, int}
        return cells if is_mixed or (cells != cells).any() else vector
    is_rounded = vector.dtype == np.float64 and (np.abs(vector) >= 2**53).any()
    return np.array(values, object).ravel() if is_rounded else vector


def check_vector(y: Any, n_rows: int) -> np.ndarray:
    """y as a 1-D array with an entry per row."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c"):
        y = as_vector(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}. "
            "Pass one target per row."
        )
    return y


def find_classes(labels: np.ndarray, regressor: str) -> np.ndarray:
    """The sorted, distinct labels. `regressor` is what to suggest for a continuous target."""
    try:
        classes = np.unique(labels)
    except TypeError as error:
        raise ValueError(
            "y mixes labels of different types, or has missing labels. Give every row a label, "
            "all of one type."
        ) from error
    if classes.dtype == object and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())
    if classes.dtype.kind == "f":
        if not np.isfinite(classes).all():
            raise ValueError("y contains NaN or infinity. Drop the rows that have no label.")
        if (classes != np.round(classes)).any():
            raise ValueError(
                f"Unknown label type: continuous. To predict amounts, use {regressor}."
            )
    if len(classes) < 2:
        raise ValueError(f"A classifier needs two classes or more, but got one class: {classes}.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            f"To predict amounts, use {regressor}."
        )
    return classes


def encode_labels(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The index in `classes` of each label, as float64."""
    try:
        if len(classes) == 2:
            codes = labels == classes[1]
            unknown = labels[codes == (labels == classes[0])]
        else:
            codes = np.searchsorted(classes[:-1], labels)
            unknown = labels[classes[codes] != labels]
    except TypeError:  # labels that cannot be compared with the classes
        known = set(classes.tolist())
        unknown = np.array([label for label in labels.tolist() if label not in known], object)
    if len(unknown):
        raise ValueError(
            f"y holds the label {unknown[:1].tolist()[0]!r}, which is not among the classes "
            f"{classes}. Drop such rows, or start a new model that is given every class."
        )
    return codes.astype(np.float64)


def _for_kernels(values: np.ndarray) -> np.ndarray:
    values = np.ascontiguousarray(values, np.float64)
    return values if values.flags.aligned else values.copy()


def check_numeric_target(y: np.ndarray) -> np.ndarray:
    """A regression target as float64."""
    if y.dtype.kind in "mM":  # NaT would become -2**63
        y = np.where(np.isnat(y), np.nan, y.astype(np.float64))
    try:
        y = _for_kernels(y)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers; for labels, use a classifier. {error}") from error
    if not np.abs(y).max() <= LARGEST_VALUE:
        raise ValueError(
            f"y contains NaN, infinity or a value past {LARGEST_VALUE}. Drop or rescale those rows."
        )
    return y


def check_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    if not (type(weights) is np.ndarray and weights.dtype == np.float64):
        weights = check_array(
            weights, ensure_2d=False, dtype=np.float64, ensure_all_finite=False, input_name=name
        )
    if weights.shape != (n_rows,):
        raise ValueError(f"{name} has shape {weights.shape}; pass one weight per row: ({n_rows},).")
    if not (weights.min() >= 0 and weights.max() <= LARGEST_VALUE):
        raise ValueError(
            f"{name} holds NaN, a negative value or one past {LARGEST_VALUE}. "
            "Use a weight of 0 to leave a row out."
        )
    return _for_kernels(weights)


def require_weight(weights: np.ndarray | None, name: str = "sample_weight") -> None:
    if weights is not None and not weights.any():
        raise ValueError(f"Every weight in {name} is zero. Give some rows a positive weight.")


def row_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Checked weights that are not all zero, or ones in place of None."""
    weights = np.ones(n_rows) if sample_weight is None else check_weights(sample_weight, n_rows)
    require_weight(weights)
    return weights


def class_factors(
    class_weight: Any, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """The factor by which `class_weight` multiplies the weights of each class."""
    if class_weight == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    labels = classes.tolist()
    unknown = class_weight.keys() - set(labels)
    # A fold may lack a class, so extra keys only count as typos when a class is left without one.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
    factors = [class_weight.get(label, 1.0) for label in labels]
    return check_weights(factors, len(labels), "class_weight")


def warn_if_light(total_weight: float, n_rows: int) -> None:
    if total_weight < 0.05 * n_rows:
        warn(
            f"A weight counts as that many rows, and these add up to {total_weight:.3g}, so "
            "the model will learn little. Scale sample_weight to a mean of 1."
        )
