from ._lines import Batch

class VWParser:
    line_number: int
    def __init__(
        self, n_features: int, takes_weights: bool, takes_offsets: bool, keeps_tags: bool
    ) -> None: ...
    def parse(self, text: bytes, start: int, batch: Batch, max_rows: int) -> tuple[int, str]: ...
