"""When to stop an iterative fit."""

import math


class Patience:
    """Follows a loss, and runs out once it has stopped falling by a share `tol` of itself."""

    def __init__(self, tol: float, n_iter_no_change: int) -> None:
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.losses: list[float] = []
        self.n_best = 0  # the iterations that gave the lowest loss
        self._to_beat = math.inf
        self._n_stalled = 0

    def runs_out(self, loss: float) -> bool:
        self.losses.append(loss)
        if self.n_best == 0 or loss < self.losses[self.n_best - 1]:
            self.n_best = len(self.losses)
        if loss < self._to_beat:
            self._to_beat = loss - self.tol * abs(loss)
            self._n_stalled = 0
        else:
            self._n_stalled += 1
        return self._n_stalled >= self.n_iter_no_change
