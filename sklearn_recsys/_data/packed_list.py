"""A long list that is seldom read, in a fraction of the memory that its objects would take."""

import pickle
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

CHUNK = 1024  # items, which are unpacked together


class PackedList(Sequence[Any]):
    """A short text takes 11 bytes here, and 72 in a list. It cannot be changed or sliced."""

    def __init__(self, items: list[Any]) -> None:
        self._length = len(items)
        self._chunks = [pickle.dumps(items[i : i + CHUNK]) for i in range(0, len(items), CHUNK)]
        self._latest: tuple[int, list[Any]] = -1, []  # items are mostly read in order

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        chunk, place = divmod(range(self._length)[index], CHUNK)
        if (latest := self._latest)[0] != chunk:
            self._latest = latest = chunk, pickle.loads(self._chunks[chunk])
        return latest[1][place]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(map(pickle.loads, self._chunks))

    def __reversed__(self) -> Iterator[Any]:
        return reversed(list(self))
