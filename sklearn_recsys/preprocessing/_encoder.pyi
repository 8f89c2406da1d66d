from collections.abc import Sequence
from enum import IntEnum

import numpy as np

class Kind(IntEnum):
    AUTO = 0
    CATEGORICAL = 1
    BINNED = 2
    RAW = 3

class Layout(IntEnum):
    PLAIN = 0
    TEXT = 1
    WEIGHTED = 2
    VECTORS = 3
    TIME = 4

class Form(IntEnum):
    NUMBER = 1
    WORD = 2
    DECIMAL = 4
    VECTOR = 8

class Field:
    name: str
    kind: Kind
    layout: Layout
    def __init__(
        self,
        name: str,
        kind: Kind,
        cuts: bytes | None = None,
        layout: Layout = ...,
        ngram_range: Sequence[int] | None = None,
    ) -> None: ...

class Encoder:
    field_names: list[str]
    def __init__(
        self,
        n_rows: int,
        n_fields: int,
        n_features: int,
        bins_per_octave: int,
        crosses: list[tuple[Field, ...]],
        first_row: int = 0,
        room: Sequence[np.ndarray] | None = None,
    ) -> None: ...
    def lost_digits(self) -> list[str]: ...
    def surprises(self, fitted_forms: dict[str, int]) -> list[tuple[str, Form]]: ...
    def finish(self) -> tuple[np.ndarray, ...]: ...

def new_room(size: int) -> tuple[np.ndarray, ...]: ...
def shortened(array: np.ndarray, size: int) -> np.ndarray: ...
