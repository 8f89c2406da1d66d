"""The choice of the rows that a fit holds out."""

import numpy as np

MAX_ROWS_TO_STRATIFY = 200_000  # past it, chance gives each class its share without a sort


def hold_out(
    targets: np.ndarray, eligible: np.ndarray, fraction: float, by_class: bool, seed: int
) -> np.ndarray:
    """Pick a share of the eligible rows: one at random from each of so many equal stretches."""
    n_rows, rng = int(np.count_nonzero(eligible)), np.random.default_rng(seed)
    if n_rows < 2:
        raise ValueError(
            "Holding rows out needs two rows or more. Pass X_val, or set early_stopping=False."
        )
    n_held = min(max(round(fraction * n_rows), 1), n_rows - 1)
    bounds = np.arange(n_held + 1) * n_rows // n_held
    picks = rng.integers(bounds[:-1], bounds[1:])
    if by_class and n_rows < MAX_ROWS_TO_STRATIFY:
        rows = rng.permutation(np.flatnonzero(eligible))
        return np.sort(rows[np.argsort(targets[rows], kind="stable")[picks]])
    return picks if n_rows == len(eligible) else np.flatnonzero(eligible)[picks]
