from ._lines import Batch

PADDING: bytes

class Parser:
    line_number: int
    n_parts: int
    def __init__(
        self, first_index: int, n_features: int, n_fields: int, needs_query_id: bool
    ) -> None: ...
    def parse(self, text: bytes, start: int, batch: Batch, max_rows: int) -> tuple[int, str]: ...
