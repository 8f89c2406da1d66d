"""The docstring paragraphs of the estimators on this driver."""

from .._base import docs
from .._loss.objective import quoted_names

PARAGRAPHS = docs.PARAGRAPHS | {
    "X_y": """
X : array-like or sparse matrix of shape (n_samples, n_features)
    Finite numbers. Put a `FieldHasher` in front for raw columns.
$y
""",
    "loss": f"""
loss : {{{quoted_names("online")}}}, default="squared_error"
    The squared error and the deviances are halved. The Huber loss is the squared error up to
    `huber_delta`, and linear beyond. The Poisson and Tweedie losses have a log link. The log loss
    takes rates from 0 to 1, and predicts rates.
huber_delta : float, default=1.0
    The residual at which the Huber loss turns linear, in the units of y.
tweedie_power : float, default=1.5
    The Tweedie loss takes the variance to grow as this power of the mean, between 1 and 2.
""",
    "training": """
half_life : float or None, default=None
    The number of rows after which a row's gradient counts half, so that steps stay large and old
    evidence fades. None forgets nothing. So does infinity, which still allows `prune`.
fit_intercept : bool, default=True
    Whether to learn a constant term. It is never penalized.
max_iter : int, default=100
    The most epochs, or passes over the rows, that `fit` runs.
$scoring
tol : float, default=1e-4
    The share by which the loss must fall to count as progress. Without early stopping that is
    the training loss, and 0 runs all `max_iter` epochs.
n_iter_no_change : int, default=3
    Stop after this many epochs without progress.
early_stopping : bool or "auto", default="auto"
    Find the best number of epochs on validation rows, then train on all rows for that many.
    After a search on its own shuffled rows, FTRL or an online FM ends with some small steps.
    "auto" does so when given `X_val` or at least 200 rows, unless it resumes a model.
    From 50,000 rows on, it lets a linear model keep its first epoch, if a second starts badly.
validation_fraction : float, default=0.2
    The share of the rows that is held out for that search.
shuffle : bool, default=True
    Whether `fit` takes the rows in a new random order in each epoch, or as given.
warm_start : bool, default=False
    Whether `fit` continues from the current model.
random_state : int, RandomState or None, default=None
    Seeds the shuffling and the validation split.
verbose : int, default=0
    Whether `fit` prints the loss of each epoch.
""",
    "class_coefficients": """
coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    The weights; one row for two classes. Each reading computes them anew.
intercept_ : ndarray of shape (1,) or (n_classes,)
    The constant terms.
""",
    "fitted": """
progressive_loss_ : float
    The mean loss of the rows, each scored just before it was learned. It covers the first epoch
    of `fit` and every `partial_fit`.
recent_loss_ : float
    The same, where a row counts half after `half_life` rows, or else after 10,000.
recent_calibration_ : float or ndarray of shape (n_classes,)
    The mean prediction for those rows, over their mean target. More than two classes have one each.
n_iter_ : int
    The epochs that the last `fit` kept.
train_loss_ : ndarray of shape (`n_iter_`,)
    The mean loss during each of them.
validation_loss_ : ndarray
    The validation loss after each epoch of the search. Empty without early stopping.
$validation_score
""",
    "classifier_attributes": """
Attributes
----------
$classes
$class_coefficients
$fitted
$columns
""",
    "regressor_attributes": """
Attributes
----------
coef_ : ndarray of shape (n_features,)
    The weights. Each reading computes them anew.
intercept_ : ndarray of shape (1,)
    The constant term.
$fitted
$columns
""",
}
