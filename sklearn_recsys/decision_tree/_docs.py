"""The docstring paragraphs of the single trees."""

from ..tree import _estimator

PARAGRAPHS = _estimator.PARAGRAPHS | {
    "unpruned": """
min_samples_leaf : float, default=0
    The least size of each side of a split: a number of rows or, under 1, a share of them. With
    `sample_weight` it is a weight. A split with more branches needs two that reach it.
pruning : "pessimistic", "reduced_error" or None, default=None
    After growing, "pessimistic" prunes by C4.5's estimate of the wrong labels, and
    "reduced_error" by the errors, or the squared error, on validation rows.
""",
    "growth": """
max_depth : int, default=None
    The most splits from the root to a leaf.
max_leaf_nodes : int, default=None
    The most leaves; those with the best gain are split first.
min_samples_split : float, default=0
    The least size of a node that is split, counted as `min_samples_leaf` is.
min_weight_fraction_leaf : float, default=0.0
    `min_samples_leaf` as a share of all the weight. The larger of the two holds.
min_impurity_decrease : float, default=0.0
    The least gain of a split: the fall in impurity, times the node's share of the weight.
early_stopping : bool, default=False
    Split a node only if that at once lowers the errors, or the squared error, on validation
    rows.
confidence : float, default=0.25
    Of pessimistic pruning, up to 0.5. The lower, the smaller the tree.
subtree_raising : bool, default=True
    Whether pessimistic pruning may put a node's heaviest child in its place.
ccp_alpha : float, default=0.0
    The price of a leaf in cost-complexity pruning, which comes last. See
    `cost_complexity_pruning_path`.
validation_fraction : float, default=0.25
    The share of the rows that is held out when some are needed and there is no `X_val`.
max_bins : int, default=None
    The most bins of a numeric column, up to 65,535. None searches every threshold.
$categorical_features
class_weight : dict or "balanced", default=None
    For classification, a factor on the weights of each class's rows.
$n_jobs
random_state : int, RandomState or None, default=None
    Seeds the choice of validation rows, and that of CART's `max_features`.
""",
    "fitted": """
feature_importances_ : ndarray of shape (`n_features_in_`,)
    Each column's share of the fall in impurity.
is_categorical_ : ndarray of shape (`n_features_in_`,)
    Which columns were taken as categories.
""",
}
CART_PARAGRAPHS = PARAGRAPHS | {
    "cart_parameters": """
$max_features
$monotonic_cst
""",
    "fitted": PARAGRAPHS["fitted"]
    + """tree_ : Bunch
    The nodes in scikit-learn's arrays, such as `children_left`, `feature` and `threshold`.
n_outputs_ : int
    The number of targets.
""",
}
