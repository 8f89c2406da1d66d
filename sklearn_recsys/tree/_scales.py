"""Chooses the fixed-point units of a tree's gradients and Hessians.

A row keeps up to 50 bits of each. A large fit rounds them to 16 bits, which halves the cells that
rows are added to, unless a typical row would keep too few digits. The choice rests on maxima and
on sums of integers, and a row's rounding on its own values, so shards change neither.
"""

from math import frexp, ldexp
from typing import NamedTuple

MIN_ROWS_TO_SHORTEN = 2**16
MOST_BITS_LOST = 8  # by a typical row, against the largest; it is then rounded by under 1%


class Scales(NamedTuple):
    """Powers of two. If `is_short`, each row fits in 16 bits, and no rows are counted."""

    gradient: float
    hessian: float
    is_short: bool


class Magnitudes(NamedTuple):
    """Of the gradients and Hessians of some rows."""

    largest_gradient: float
    largest_hessian: float
    gradient_exponents: int  # summed. Their mean is that of a typical row, whatever the outliers.
    hessian_exponents: int
    needs_counts: bool  # whether some row is too light to be a leaf by itself

    def joined(self, other: "Magnitudes") -> "Magnitudes":
        return Magnitudes(
            max(self.largest_gradient, other.largest_gradient),
            max(self.largest_hessian, other.largest_hessian),
            self.gradient_exponents + other.gradient_exponents,
            self.hessian_exponents + other.hessian_exponents,
            self.needs_counts or other.needs_counts,
        )

    def scales(self, n_rows: int) -> Scales:
        """They keep the most digits without letting any sum overflow."""
        largest = self.largest_gradient, self.largest_hessian
        gradient, hessian = (frexp(size * (1 + 2**-14))[1] for size in largest)  # it may round up
        if (
            n_rows >= MIN_ROWS_TO_SHORTEN
            and not self.needs_counts
            and self.gradient_exponents >= (gradient - MOST_BITS_LOST) * n_rows
            and self.hessian_exponents >= (hessian - MOST_BITS_LOST) * n_rows
        ):
            return Scales(_power_of_two(15 - gradient), _power_of_two(16 - hessian), True)
        n_bits = min(50, 62 - n_rows.bit_length())
        gradient, hessian = (frexp(size)[1] for size in largest)
        return Scales(_power_of_two(n_bits - gradient), _power_of_two(n_bits - hessian), False)


def _power_of_two(exponent: int) -> float:
    return ldexp(1, min(exponent, 1000))
