import numpy as np

def rough_order(values: np.ndarray) -> np.ndarray: ...
def bounds_of_sorted(
    values: np.ndarray, weights: np.ndarray | None, max_bins: int
) -> np.ndarray: ...
def bounds_of_counts(
    values: np.ndarray, weights: np.ndarray, starts: np.ndarray, max_bins: int
) -> tuple[np.ndarray, np.ndarray]: ...
def bins_of_entries(
    values: np.ndarray, first_bounds: np.ndarray, n_bins: np.ndarray, bounds: np.ndarray
) -> np.ndarray: ...
def assign_bins(
    values: np.ndarray, mask: np.ndarray | None, bounds: np.ndarray, bins: np.ndarray
) -> bool: ...
def bin_sparse_columns(
    values: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    sampled: np.ndarray | None,
    max_bins: int,
    bins: np.ndarray,
    indptr: np.ndarray,
) -> tuple[np.ndarray, ...]: ...
def bin_bytes(
    values: np.ndarray,
    mask: np.ndarray | None,
    weights: np.ndarray | None,
    max_bins: int,
    bins: np.ndarray,
) -> np.ndarray: ...
