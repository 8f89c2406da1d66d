"""The docstring paragraphs of the factorization machines."""

from .._online import docs

PARAGRAPHS = docs.PARAGRAPHS | {
    "model": """
A score is ``intercept_ + X @ coef_`` plus, for each pair of features, their values times the dot
product of their `factors_`. A feature that training has not seen adds nothing.
""",
    "n_factors": """
n_factors : int, default=8
    The length of a feature's vector. 0 gives a linear model.
degree : int, default=2
    The most features that interact at once. All degrees share the factors. More than 2 needs
    an online solver.
""",
    "solvers": """
    "adagrad", "ftrl" and "sgd" learn a row at a time, and have `partial_fit`; "ftrl" can make
    the linear weights sparse. "als" is coordinate descent, without a learning rate. "mcmc" is
    Gibbs sampling, without penalties either: it runs all `max_iter` sweeps, and averages them.
feature_groups : array-like of shape (n_features,), "auto" or None, default="auto"
    For "mcmc", a label for each column; columns with one label share their priors. "auto" takes
    each run of columns that never share a row, which is what `OneHotEncoder` makes, if there
    are at most 255. None puts all in one group.
n_jobs : int, default=None
    The number of threads, which never changes the model. "als" and "mcmc" share their sweeps.
    The online solvers learn on one thread, while others prepare its next rows.
""",
    "steps": """
learning_rate : float or "auto", default="auto"
    The step of the online solvers. "auto" is 0.05, or 0.01 for "sgd". In a regressor's `fit`,
    "auto" also standardizes y. On 1,000 to 300,000 rows, the early stopping of `FMClassifier` and
    `FMRegressor` also tries 0.2 and 0.4, except with "sgd".
beta : float, default=1.0
    Damps a feature's first AdaGrad or FTRL steps.
l1 : float, default=0.0
    The L1 penalty on the linear weights, for "ftrl".
l2 : float or "auto", default="auto"
    The L2 penalty on the linear weights. "sgd" and "adagrad" apply it at each occurrence of a
    feature; "als" and "ftrl" set it against the summed loss.
l2_factors : float or "auto", default="auto"
    The L2 penalty on the factors: against the summed loss in "als", else at each occurrence.
init_scale : float, default=0.03
    The standard deviation of the starting factors.
inclusion_probability : float, default=1.0
    The chance that a row brings a new feature into an online model. At 0.1, a feature enters
    after ten sightings on average, and most of those that come once never take memory.
""",
    "fitted": """
factors_ : ndarray of shape (n_features, n_factors)
    With more than two classes, it has a leading axis for them. "mcmc" averages up to 18
    FMs, whose factors stand side by side. Each reading computes it anew.
feature_groups_ : ndarray of shape (n_features,) or None
    For "mcmc", the group of each column.
$history
""",
    "history": """
auto_params_ : dict
    For the online solvers, the value that each "auto" step and penalty took."""
    + docs.PARAGRAPHS["fitted"],
}
PARAGRAPHS["training"] = PARAGRAPHS["training"].replace(
    "int, default=3\n    Stop after this many epochs without progress.",
    'int or "auto", default="auto"\n    Stop after this many epochs without progress. "auto" is 3, '
    "or enough for 60,000 rows.",
)
