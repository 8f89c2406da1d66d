"""How columns, classes and values are named."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def listed(names: Any, size: int, parameter: str) -> list[Any]:
    if np.ndim(names) != 1 or len(names) != size:
        raise ValueError(f"{parameter} must be a list of {size:,} names, in the model's order.")
    return list(names)


def column_name(names: Sequence[Any] | None, column: int) -> str:
    return f"x{column}" if names is None else str(names[column])


def shown(name: str) -> str:
    """A name as it is, or quoted if part of it could not be seen."""
    return name if name and name.isprintable() and name == name.strip() else repr(name)


def set_of(first_members: list[Any], size: int) -> str:
    n_more = size - len(first_members)
    return "{" + ", ".join(map(repr, first_members)) + f", and {n_more:,} more" * (n_more > 0) + "}"


def output_of(label: Any, classes: np.ndarray | None) -> int:
    """`classes` is None unless there is a score for each."""
    if classes is None:
        if label is not None:
            raise ValueError("label is for models of more than two classes. Leave it out.")
        return 0
    if label not in classes.tolist():
        raise ValueError(f"label must be one of the classes {classes.tolist()}; got {label!r}.")
    return classes.tolist().index(label)
