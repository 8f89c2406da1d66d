import numpy as np

def renumbered(column: np.ndarray) -> tuple[np.ndarray, int]: ...
def tally(codes: np.ndarray, n_codes: int) -> np.ndarray: ...
def cross(
    first: np.ndarray, second: np.ndarray, n_first: int, n_second: int
) -> tuple[np.ndarray, int]: ...
def means_of_others(
    codes: np.ndarray, n_codes: int, pairs: np.ndarray, prior_weight: float
) -> np.ndarray: ...
def means_outside_runs(
    codes: np.ndarray,
    n_codes: int,
    values: np.ndarray,
    weights: np.ndarray,
    prior_weight: float,
    order: np.ndarray,
    starts: np.ndarray,
    n_informing: int,
    only_earlier: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
