"""The inverse of a large dense matrix, in place and with the same bits on any number of threads."""

from functools import partial

import numpy as np

from ._threads import in_blocks, serial_blas

PANEL = 384


def invert(matrix: np.ndarray, n_threads: int) -> None:
    """Invert a positive definite matrix in place, by sweeping its lower triangle in panels."""
    n = len(matrix)

    def sweep(column: np.ndarray, inverse: np.ndarray, rows: slice) -> np.ndarray:
        scaled = column[rows] @ inverse
        matrix[rows, : rows.stop] -= scaled @ column[: rows.stop].T
        return scaled

    def mirror(rows: slice) -> None:
        matrix[rows, : rows.stop] *= -1
        matrix[: rows.start, rows] = matrix[rows, : rows.start].T

    with serial_blas():
        for start in range(0, n, PANEL):
            panel = slice(start, start + PANEL)
            column = np.vstack([matrix[panel, :start].T, matrix[start:, panel]])
            pivot = column[panel].astype(np.float64)
            inverse = np.linalg.inv((pivot + pivot.T) / 2).astype(matrix.dtype)
            scaled = np.vstack(in_blocks(partial(sweep, column, inverse), n, PANEL, n_threads))
            matrix[panel, :start], matrix[start:, panel] = scaled[:start].T, scaled[start:]
            matrix[panel, panel] = -inverse
    in_blocks(mirror, n, PANEL, n_threads)
