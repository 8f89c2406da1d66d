import numpy as np

def group_quantiles(
    values: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray,
    n_groups: int,
    quantile: float,
) -> np.ndarray: ...
def weighted_quantile(values: np.ndarray, weights: np.ndarray | None, quantile: float) -> float: ...
