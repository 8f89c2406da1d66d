"""The docstring paragraphs of the boosters."""

from .._loss.objective import quoted_names
from ..tree import _estimator

PARAGRAPHS = _estimator.PARAGRAPHS | {
    "regression_losses": f"    The regression losses are {quoted_names('boosting')}.\n"
    "    The log loss regresses only in a class named Regressor, where y holds rates from 0 to 1.",
    "loss_constants": """
quantile : float, default=0.5
    The quantile that ``loss="quantile"`` estimates.
huber_delta : float or "auto", default="auto"
    The residual at which the Huber loss turns linear. "auto" takes, in each round, the size
    that nine in ten residuals stay within.
tweedie_power : float, default=1.5
    The Tweedie loss takes the variance to grow as this power of the mean, between 1 and 2.
class_weight : dict or "balanced", default=None
    For classification, a factor on the weights of each class's rows.
""",
    "growth": """
init : estimator, "zero" or None, default=None
    Where the scores start. None takes the best constant. A copy of an estimator is fitted on all
    of X and kept as `init_`, and the trees correct its predictions.
n_estimators : int or "auto", default="auto"
    The most rounds. A round grows one tree or, with more than two classes, one per class. "auto"
    finds the best round on validation rows, adds a fifth more rounds on all rows, and lets the
    other "auto" parameters follow the size of the data. Without early stopping it is 100, with
    smaller trees on small data. With a number, or with `warm_start`, which makes it 100, the other
    "auto" parameters take the classic values named below.
learning_rate : float or "auto", default="auto"
    The factor on each tree's values. The classic value is 0.1.
max_depth : int, None or "auto", default="auto"
    The most splits from the root to a leaf. None and "auto" set no limit.
max_leaf_nodes : int, None or "auto", default="auto"
    The most leaves; those with the best gain are split first. The classic value is 31. "auto"
    sets no limit when `max_depth` is a number.
max_bins : int or None, default=255
    The most bins of a numeric column, up to 65,535; past 255 is slower. None searches every
    threshold.
subsample : float, default=1.0
    The chance that a row takes part in a round.
colsample_bytree : float or "auto", default="auto"
    The share of the columns that each tree may use. The classic value is 1.
$max_features
""",
    "training": """
$categorical_features
target_statistics : bool, default=True
    Target encoding. Trees see a column of more than 16 categories, and crosses of columns, through
    the count and the out-of-fold mean target of each value. False splits categories into sets.
max_crosses : int or "auto", default="auto"
    The most combinations of categorical and whole-number columns that get a target encoding.
    "auto" is 16, fewer with many classes, and 0 below 1,000 rows or with `interaction_cst`.
$monotonic_cst
interaction_cst : list of sets of columns, "pairwise" or "no_interactions", default=None
    The columns on a branch must all lie in one set. Those that no set names form one more.
early_stopping : bool or "auto", default="auto"
    Stop once the validation loss stalls, and keep the rounds up to the best. "auto" does so when
    given `X_val`, or at least 1,000 rows; 10,000 if the number of rounds is set.
validation_fraction : float, default=0.1
    The share of the rows that is held out when there is no `X_val`.
n_iter_no_change : int or "auto", default="auto"
    Stop after this many rounds without progress. The classic value is 10.
$scoring
tol : float, default=1e-7
    The share by which the validation loss must fall to count as progress.
warm_start : bool, default=False
    Whether `fit` adds rounds to the current model, up to `n_estimators` in all.
$n_jobs
random_state : int, RandomState or None, default=None
    Seeds the sampling, the folds and the validation split. With None, fits differ only if you
    ask for sampling or set ``early_stopping=True``.
verbose : int, default=0
    Print the losses every this many rounds.
""",
    "fitted": """
n_iter_ : int
    The number of rounds kept.
train_loss_ : ndarray
    The mean training loss after each round, with those past the best unless finishing rounds
    replace them.
validation_loss_ : ndarray
    The validation loss after each round until training stopped. Empty without early stopping.
$validation_score
auto_params_ : dict
    The values that the "auto" parameters took.
statistic_groups_ : list of tuples
    The columns and crosses that have target statistics, which is to say a target encoding.
feature_importances_ : ndarray of shape (`n_features_in_`,)
    Each column's share of the gain of all splits. A cross shares its gain among its columns.
is_categorical_ : ndarray of shape (`n_features_in_`,)
    Which columns were taken as categories.
""",
    "gbdt_parameters": """
$loss_constants
$growth
min_samples_leaf : float or "auto", default="auto"
    The least size of a leaf: a number of rows or, under 1, a share of them. With `sample_weight`
    it is a weight. The classic value is 1.
$training
""",
    "regularization": """
reg_lambda : float or "auto", default="auto"
    The L2 penalty on leaf values. The classic value is 1.
reg_alpha : float, default=0.0
    The L1 penalty on leaf values.
gamma : float, default=0.0
    The gain that a split must exceed. As in XGBoost's code, and unlike its paper, the gain has
    no factor 1/2. With ``max_bins=None``, weak splits are pruned after growing, as XGBoost's
    exact method does.
min_samples_leaf : float, default=0
    The least size of a leaf: a number of rows or, under 1, a share of them. With `sample_weight`
    it is a weight.
min_child_weight : float or "auto", default="auto"
    The least sum of Hessians in a leaf. The classic value is 1e-3.
max_delta_step : float, default=None
    The largest size of a leaf's value before `learning_rate`. None takes 0.7 for the Poisson and
    gamma losses, and cuts only runaway steps of the log loss and the Tweedie loss.
""",
    # It goes on with the text of `loss`.
    "second_order_parameters": """
    A function ``loss(y, scores) -> (gradient, hessian)`` supplies its own derivatives, which
    are then multiplied by the weights. The fit starts from its best constant, and reports and
    stops on its change since then.
$loss_constants
$growth
$regularization
base_score : float, default=None
    The prediction before any tree; with two classes, a probability. None takes the best
    constant. More than two classes start out equally likely when it is set.
$training
""",
    "classifier_example": """
Examples
--------
>>> from sklearn.datasets import load_digits
>>> from sklearn_recsys import $cls
>>> X, y = load_digits(return_X_y=True)
>>> model = $cls(max_depth=3, n_estimators=50).fit(X[::2], y[::2])
>>> round(model.score(X[1::2], y[1::2]), 1)
0.9
""",
    "regressor_example": """
Examples
--------
>>> from sklearn.datasets import make_friedman1
>>> from sklearn_recsys import $cls
>>> X, y = make_friedman1(2000, random_state=0)
>>> model = $cls(max_depth=4).fit(X[:1500], y[:1500])
>>> round(model.score(X[1500:], y[1500:]), 1)
1.0
""",
}
