"""The docstring paragraphs of the linear estimators."""

from .._online import docs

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
}
