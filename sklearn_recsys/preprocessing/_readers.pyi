from typing import Any

from .._data.column import Buffers
from ._encoder import Encoder, Field

def needs_gil(field: Field, column: Buffers) -> bool: ...
def encode_columns(
    encoder: Encoder, fields: list[Field], columns: list[Buffers], n_rows: int
) -> None: ...
def encode_records(encoder: Encoder, declared: dict[str, Field], records: list[Any]) -> None: ...
