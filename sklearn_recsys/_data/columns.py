"""The check that X has the columns that an estimator was fitted on.

It behaves like scikit-learn's `validate_data`, which costs more than scoring a row, and which
ignores the names of an Arrow table in some of the releases that we support.
"""

import warnings
from typing import Any

import numpy as np

from .._core.limits import check_width


def _feature_names(X: Any) -> list[str] | None:
    if not (hasattr(X, "columns") and hasattr(X, "shape")):
        return None
    names = list(X.column_names if hasattr(type(X), "column_names") else X.columns)  # Arrow's
    n_strings = sum(isinstance(name, str) for name in names)
    if 0 < n_strings < len(names):
        raise TypeError(
            "Some column names of X are strings and some are not. Make them all strings, with "
            "X.columns = X.columns.astype(str)."
        )
    return names if n_strings else None


def check_columns(estimator: Any, X: Any, n_columns: int, *, reset: bool) -> None:
    """With `reset`, record the width and the names. Otherwise they have to match."""
    names = _feature_names(X)
    if reset:
        check_width(n_columns)
        estimator.n_features_in_ = n_columns
        if names is not None:
            estimator.feature_names_in_ = np.array(names, object)
        return
    owner = type(estimator).__name__
    fitted = getattr(estimator, "feature_names_in_", None)
    if names is None and fitted is not None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warnings.warn(message, stacklevel=2)
    elif names is not None and fitted is None:
        message = f"X has feature names, but {owner} was fitted without feature names"
        warnings.warn(message, stacklevel=2)
    elif names is not None and fitted is not None and names != fitted.tolist():
        raise ValueError(_mismatch(set(fitted), set(names)))
    if n_columns != estimator.n_features_in_:
        raise ValueError(
            f"X has {n_columns} features, but {owner} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def _mismatch(fitted: set[str], given: set[str]) -> str:
    """In scikit-learn's words, which users search for and its checks expect."""
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("Feature names unseen at fit time:", given - fitted),
        ("Feature names seen at fit time, yet now missing:", fitted - given),
    ):
        if names:
            lines += [heading, *(f"- {name}" for name in sorted(names)[:20])]
    if fitted == given:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join([*lines, "Select them with X[estimator.feature_names_in_]."])
