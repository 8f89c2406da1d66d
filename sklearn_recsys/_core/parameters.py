"""The values that a parameter accepts, and the error that says so."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Accepts(NamedTuple):
    description: str
    test: Callable[[Any], Any]

    def __or__(self, other: "Accepts") -> "Accepts":
        return Accepts(
            f"{self.description} or {other.description}", lambda v: self.test(v) or other.test(v)
        )

    def check(self, name: str, value: Any) -> None:
        if not self.test(value):
            raise ValueError(f"{name} must be {self.description}; got {value!r}.")


def _is_number(value: Any, kind: type) -> bool:
    # The exact types come first because isinstance on an abstract class is slow.
    return type(value) is int or (isinstance(value, kind) and not isinstance(value, bool))


def integer(lowest: int, highest: int = 2**31 - 1) -> Accepts:
    return Accepts(
        f"an integer from {lowest:,} to {highest:,}",
        lambda v: _is_number(v, Integral) and lowest <= v <= highest,
    )


def real(description: str, test: Callable[[float], bool]) -> Accepts:
    return Accepts(description, lambda v: (type(v) is float or _is_number(v, Real)) and test(v))


def one_of(*options: str) -> Accepts:
    return Accepts(" or ".join(map(repr, options)), lambda v: isinstance(v, str) and v in options)


def instance(description: str, *types: type) -> Accepts:
    return Accepts(description, lambda v: isinstance(v, types))


NONE = Accepts("None", lambda v: v is None)
BOOLEAN = instance("a bool", bool, np.bool_)
SEQUENCE = Accepts("a list", lambda v: np.ndim(v) == 1)
POSITIVE = real("a finite number above 0", lambda v: 0 < v < math.inf)
NON_NEGATIVE = real("a finite number, 0 or more", lambda v: 0 <= v < math.inf)
OPEN_FRACTION = real("a number between 0 and 1, exclusive", lambda v: 0 < v < 1)
FRACTION = real("a number above 0, up to 1", lambda v: 0 < v <= 1)
TWEEDIE_POWER = real('a number between 1 (loss="poisson") and 2, exclusive', lambda v: 1 < v < 2)
N_JOBS = NONE | integer(1, 1024) | integer(-1024, -1)
RANDOM_STATE = NONE | integer(0, 2**32 - 1) | instance("a RandomState", np.random.RandomState)
CLASS_WEIGHT = NONE | one_of("balanced") | instance("a dict from class to weight", dict)
VERBOSE = BOOLEAN | integer(0)
# Bounded, so that products with gradients and scores stay finite.
RATE = real("a number from 1e-100 to 1e100", lambda v: 1e-100 <= v <= 1e100)
PENALTY = real("a number from 0 to 1e100", lambda v: 0 <= v <= 1e100)
ITERATIVE = {
    "early_stopping": BOOLEAN | one_of("auto"),
    "validation_fraction": OPEN_FRACTION,
    "n_iter_no_change": integer(1),
    "tol": NON_NEGATIVE,
    "warm_start": BOOLEAN,
    "random_state": RANDOM_STATE,
    "verbose": VERBOSE,
}


def position_of(parameter: str, column: Any, names: list[Any]) -> int:
    """Of the column of X that a parameter gives by its name or by its position."""
    if column not in (names if isinstance(column, str) else range(len(names))):
        raise ValueError(f"{parameter}={column!r} is not a column of X, which has {names[:20]}.")
    return names.index(column) if isinstance(column, str) else int(column)
