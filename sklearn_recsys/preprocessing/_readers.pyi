from typing import Any

from .._data.frames import Column
from ._encoder import Encoder, Field

def encode_columns(
    encoder: Encoder, fields: list[Field], columns: list[Column], n_rows: int
) -> None: ...
def encode_records(encoder: Encoder, declared: dict[str, Field], records: list[Any]) -> None: ...
