from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.vocabulary import Vocabulary

def encode_records(
    records: Sequence[Any],
    names: list[Any],
    vocabularies: dict[int, Vocabulary],
    times: tuple[int, ...],
    missing: int,
    unseen: int,
) -> np.ndarray | None: ...
