"""What tells one way of growing and pruning a single tree from another."""

from typing import NamedTuple


class Rules(NamedTuple):
    """But for the first three, these are the estimators' parameters."""

    criterion: str
    is_multiway: bool  # a categorical split has a branch per value
    is_c45: bool  # gain ratio, its numeric cuts, and fractional rows
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: float
    min_samples_split: float
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    max_bins: int | None
    early_stopping: bool
    pruning: str | None
    confidence: float
    subtree_raising: bool
    ccp_alpha: float
