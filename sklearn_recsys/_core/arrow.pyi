from typing import Any

class TextStream:
    def __init__(self, column: Any) -> None: ...
