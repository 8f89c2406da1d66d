"""The arithmetic of the hashes, on uint64, and the bits of a float64."""

import math
from typing import Any

import numpy as np

from .._core import mixing
from ._graph import Tensor

LOWEST_EXPONENT, HIGHEST_EXPONENT = -1074, 1023
INFINITY_BITS, NAN_BITS = 0x7FF << 52, 0xFFF << 51


def shift_right(x: Tensor, n_bits: int) -> Tensor:
    return x.apply("BitShift", np.uint64(n_bits), direction="RIGHT")


def mix(x: Any) -> Any:
    """For a tensor or for an array."""
    return mixing.mix(x, shift_right) if isinstance(x, Tensor) else mixing.mix(x)


def choose(mask: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    """onnxruntime has no Where for uint64."""
    return if_false ^ ((if_true ^ if_false) * mask.cast(np.uint64))


def exponent_and_fraction(sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Exactly such that a finite, positive size is `2**exponent * (1 + fraction)`.

    Any other size, NaN too, gives numbers that are safe to compute with.
    """
    sizes = ((sizes < math.inf) & ~sizes.equals(0.0)).where(sizes, 1.0)
    # The logarithm only guesses, and a table decides. The root keeps subnormal numbers from it.
    guess = (sizes.apply("Sqrt").apply("Log") * (2 / math.log(2))).apply("Round").cast(np.int64)
    exponents = np.arange(LOWEST_EXPONENT, HIGHEST_EXPONENT + 1)
    powers = sizes.graph.constant(np.append(np.ldexp(1.0, exponents), np.inf))
    place = guess - LOWEST_EXPONENT
    place -= (sizes < place.rows_of(powers)).cast(np.int64)
    return place + LOWEST_EXPONENT, sizes / place.rows_of(powers) - 1.0


def as_float32(numbers: Tensor) -> Tensor:
    """Rounded, but float64 again."""
    return numbers.cast(np.float32).cast(np.float64)


def rounded_bits(numbers: Tensor) -> Tensor:
    """The bits of `as_float32(numbers)`. A number that is rounded to zero keeps its sign."""
    sizes = as_float32(numbers).apply("Abs")
    exponent, fraction = exponent_and_fraction(sizes)
    bits = (exponent + HIGHEST_EXPONENT) * 2**52 + (fraction * 2.0**52).cast(np.int64)
    bits = sizes.equals(0.0).where(0, sizes.equals(math.inf).where(INFINITY_BITS, bits))
    bits = sizes.apply("IsNaN").where(NAN_BITS, bits)
    return bits.cast(np.uint64) + (numbers < 0.0).cast(np.uint64) * np.uint64(2**63)
