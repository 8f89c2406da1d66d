"""The version of the stored format, and checks for what is read back. See doc/storage.md."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .parameters import integer

FORMAT_VERSION = 3


def check_version(version: Any, owner: str) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(f"This stored {owner} is damaged: it has no valid format version.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {owner} was stored by a newer release, in format {version}, and this release "
            f"reads formats up to {FORMAT_VERSION}. Upgrade sklearn_recsys to open it."
        )


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def check_attributes(attributes: Mapping[str, Any]) -> None:
    """scikit-learn's fitted attributes, which give a model its shape and its input its meaning."""
    width = attributes.get("n_features_in_", 0)
    integer(0).check("n_features_in_", width)
    for name, length in ("classes_", None), ("feature_names_in_", width):
        if name in attributes:
            array = attributes[name]
            is_vector = isinstance(array, np.ndarray) and array.ndim == 1
            require(is_vector and length in (None, len(array)), f"{name} does not match the model")


def stored_array(
    state: dict[str, Any],
    name: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    *,
    finite: bool = True,
) -> np.ndarray:
    """A checked, writable copy of `state[name]`. None in `shape` stands for any length."""
    array = state[name]
    require(
        isinstance(array, np.ndarray) and np.can_cast(array.dtype, dtype, "equiv"),
        f"{name} is not an array of {np.dtype(dtype)}",
    )
    require(
        array.ndim == len(shape)
        and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True)),
        f"{name} has shape {array.shape}, not {shape}",
    )
    require(not finite or np.isfinite(array).all(), f"{name} holds NaN or infinity")
    return np.array(array, dtype, order="C")


def stored_columns(state: dict[str, Any], n_columns: int) -> np.ndarray:
    """The rising positions of the features that have any state."""
    seen = stored_array(state, "seen", np.uint32, (None,)).astype(np.int64)
    require((np.diff(seen) > 0).all() and (seen < n_columns).all(), "a feature is out of range")
    return seen
