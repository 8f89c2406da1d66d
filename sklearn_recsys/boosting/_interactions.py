"""`interaction_cst`, from what the user wrote to what the tree engine takes."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from .._core import parameters as accepts
from ..tree._rules import Interactions

MOST_COLUMNS = {"no_interactions": 1, "pairwise": 2}  # on a branch


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str)


INTERACTION_CST = (
    accepts.NONE
    | accepts.one_of(*MOST_COLUMNS)
    | accepts.Accepts("a list of sets of columns", lambda v: _is_list(v) and all(map(_is_list, v)))
)


def interactions_of(
    given: Any,
    n_columns: int,
    sources: Sequence[tuple[int, ...]],
    positions: Callable[[list[Any], str], list[int]],
) -> Interactions | None:
    """A target encoding counts as its source. The columns that no set names form one more."""
    if given is None:
        return None
    if any(len(columns) > 1 for columns in sources):
        raise ValueError(
            "The model has crosses of columns, which would break interaction_cst. Fit anew, with "
            "max_crosses=0."
        )
    listed = [] if isinstance(given, str) else given
    sets = np.zeros((len(listed) + 1, n_columns), np.uint8)
    for marks, columns in zip(sets, listed, strict=False):
        marks[positions(list(columns), "interaction_cst")] = True
    sets[-1] = ~sets.any(axis=0)
    owners = np.append(np.arange(n_columns), [columns[0] for columns in sources])
    return Interactions(owners, sets, MOST_COLUMNS[given] if isinstance(given, str) else n_columns)
