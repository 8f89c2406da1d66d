"""The version of the stored format, and checks for what is read back.

A pickle names only the public class, such as `sklearn_recsys.FTRLClassifier`. Its state is a dict
of `format_version`, `attributes` (the parameters, and fitted attributes such as `classes_`) and
`model`. That is None, or arrays and plain values, whose keys the model's own module describes. The
hashes of `FieldHasher` and of `_data/row_keys.pyx` are part of the format.

Older formats differ in these ways:

- Format 2's hashers have no `model`, so they know their columns' names but not their forms. Its
  `objective` has no `tweedie_power`. The `cells` of a target encoding are always float64, where
  format 3 takes float32 if that loses nothing. Its single trees have one target and no `n_rows`,
  for which they get their weights, rounded up.
- Format 1's boosters have no `statistics`. They get none, and `target_statistics=False`.

A new parameter needs no new version if its default keeps the old behaviour, since an old model
takes the class's default. For any other change, raise `FORMAT_VERSION` and convert the older state
in the estimator's `_upgrade`.

`tests/storage/saved/` holds a small model of each estimator and solver, with its predictions, as
the release that introduced it wrote it. Every later release must open them, predict the same and go
on training. For a new case, add a line to `tests/storage/cases.py` and run `python -m storage.save`
in `tests/`, which never replaces a file.
"""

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
