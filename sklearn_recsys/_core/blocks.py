"""Kernels are called a block at a time, which gives Ctrl-C its turn."""

from collections.abc import Iterator

STEPS_PER_BLOCK = 2**23  # of a few nanoseconds each


def blocks(n_items: int, steps_per_item: float) -> Iterator[slice]:
    size = max(1, int(STEPS_PER_BLOCK / max(steps_per_item, 1)))
    for start in range(0, n_items, size):
        yield slice(start, min(start + size, n_items))
