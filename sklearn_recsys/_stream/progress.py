"""A line on standard error that tells how a stream goes."""

import sys
import time
from datetime import timedelta
from typing import Any

WIDTH = 20
SECONDS_ON_A_TERMINAL, SECONDS_IN_A_LOG = 0.2, 10.0


class Progress:
    """`total` is the number of batches, or 0 if the stream does not tell."""

    def __init__(self, model: Any, total: int, n_rows: int) -> None:
        self.model, self.total = model, total
        self.number, self.n_rows, self.n_resumed = 0, n_rows, n_rows
        self.is_terminal = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.started_at = self.shown_at = time.perf_counter()

    def record(self, number: int, n_rows: int) -> None:
        self.number, self.n_rows = number, self.n_rows + n_rows
        pause = SECONDS_ON_A_TERMINAL if self.is_terminal else SECONDS_IN_A_LOG
        if time.perf_counter() - self.shown_at >= pause:
            self.show(end="" if self.is_terminal else "\n")

    def show(self, end: str = "\n") -> None:
        self.shown_at = time.perf_counter()
        seconds = self.shown_at - self.started_at
        parts = [
            f"[{self._bar():{WIDTH}}] {self.n_rows:,} rows",
            str(timedelta(seconds=round(seconds))),
            f"{(self.n_rows - self.n_resumed) / seconds:,.0f} rows/s",
        ]
        if (loss := getattr(self.model, "recent_loss_", None)) is not None:
            parts.append(f"recent loss {loss:.4f}")
        elif (loss := getattr(self.model, "progressive_loss_", None)) is not None:
            parts.append(f"loss {loss:.4f}")
        line = "  ".join(parts)
        print(f"\r{line:79}" if self.is_terminal else line, end=end, file=sys.stderr, flush=True)

    def _bar(self) -> str:
        if self.total:
            return "=" * min(WIDTH, WIDTH * self.number // self.total)
        return " " * (self.number % (WIDTH - 2)) + "<=>"
