import numpy as np

def add_leaf_values(
    scores: np.ndarray, values: np.ndarray, leaf_of_row: np.ndarray, n_threads: int
) -> None: ...
def renumber(leaf_of_row: np.ndarray, new_numbers: np.ndarray, n_threads: int) -> None: ...
def sum_by_leaf(
    pairs: np.ndarray, leaf_of_row: np.ndarray, n_nodes: int, n_threads: int
) -> np.ndarray: ...
def aim_at_line(
    pairs: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray | None,
    intercept: float,
    slope: float,
    n_threads: int,
) -> None: ...
