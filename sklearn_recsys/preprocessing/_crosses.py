"""Which columns are crossed."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import product
from typing import Any

Crosses = tuple[tuple[str, ...], ...]


def as_crosses(crosses: Iterable[Sequence[Any]] | None) -> Crosses:
    """Each once, with its names sorted, as the hash takes them."""
    return tuple({tuple(sorted(map(str, cross))): None for cross in crosses or ()})


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if fnmatchcase(name, pattern)]


@lru_cache(maxsize=64)  # requests come with the same keys again and again
def expanded(crosses: Crosses, patterns: Crosses, names: frozenset[str]) -> Crosses:
    """`crosses`, and then each choice of different names that the patterns allow."""
    choices = (
        choice
        for parts in patterns
        for choice in product(*(matching(part, names) for part in parts))
        if len(set(choice)) == len(choice)
    )
    return as_crosses([*crosses, *sorted(as_crosses(choices))])
