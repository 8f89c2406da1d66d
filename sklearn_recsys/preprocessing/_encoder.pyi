from enum import IntEnum

import numpy as np

class Kind(IntEnum):
    AUTO = 0
    CATEGORICAL = 1
    BINNED = 2
    RAW = 3

class Field:
    name: str
    def __init__(self, name: str, kind: Kind) -> None: ...

class Encoder:
    field_names: list[str]
    lost_digits: set[str]
    def __init__(
        self,
        n_rows: int,
        n_fields: int,
        n_features: int,
        bins_per_octave: int,
        crosses: list[tuple[Field, ...]],
    ) -> None: ...
    def finish(self) -> tuple[np.ndarray, ...]: ...
