"""The docstring paragraphs of the linear estimators."""

from .._online import docs

# An algorithm adds `rule`, the parameters of its update rule, and `paper`.
PARAGRAPHS = docs.PARAGRAPHS | {
    "steps": """
learning_rate : float or "auto", default="auto"
    The size of a step. "auto" is 0.1, or 0.01 for a constant schedule. In a regressor's `fit`,
    "auto" also starts from the mean of y and measures steps and `beta` in its spread.
beta : float, default=1.0
    Damps a feature's first steps. The AdaGrad step is ``learning_rate / (beta + sqrt(n))``,
    where n sums the feature's squared gradients.
""",
    "schedule": """
schedule : {"adagrad", "invscaling", "constant"}, default="adagrad"
    A step per feature, ``learning_rate / sqrt(t)`` at row t, or ``learning_rate`` throughout.
""",
    "penalties_in_total": """
l1 : float, default=0.0
    The L1 penalty, which sets weights to exactly zero. It is set against the sum of all
    gradients so far, so it does not depend on the number of rows. Try 1.
l2 : float, default=0.0
    The L2 penalty, on the same scale.
""",
    "penalties_per_row": """
l1 : float, default=0.0
    The L1 penalty per row, which sets weights to exactly zero. Try ``1 / n_samples``.
l2 : float, default=0.0
    The L2 penalty per row.
""",
    "classifier_sections": """
Parameters
----------
$steps
$rule
$training
$class_weight

$classifier_attributes

References
----------
$paper

Examples
--------
>>> from sklearn_recsys import FieldHasher, $cls
>>> from sklearn_recsys.datasets import make_clicks
>>> log, clicked = make_clicks(20_000, random_state=0)
>>> X = FieldHasher().transform(log)
>>> model = $cls().partial_fit(X, clicked, classes=[0, 1])
>>> round(model.progressive_loss_, 2)
0.5
""",
    "regressor_sections": """
Parameters
----------
$loss
$steps
$rule
$training

$regressor_attributes

References
----------
$paper

Examples
--------
>>> from sklearn.datasets import make_regression
>>> from sklearn_recsys import $cls
>>> X, y = make_regression(1000, 10, noise=20, random_state=0)
>>> model = $cls(random_state=0).fit(X[:800], y[:800])
>>> round(model.score(X[800:], y[800:]), 2)
0.98
""",
}
