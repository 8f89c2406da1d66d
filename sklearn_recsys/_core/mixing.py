"""The `mix` of `mixing.pxd`, for arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np


def mix(x: Any, shift_right: Callable[[Any, int], Any] = np.right_shift) -> Any:
    """`x` holds uint64. Another kind of array than NumPy's brings its own shift."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ shift_right(x, 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ shift_right(x, 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ shift_right(x, 31)
