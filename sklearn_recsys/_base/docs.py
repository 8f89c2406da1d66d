"""Docstring text that stands once, however many classes and functions share it.

A docstring's line `$name` becomes the paragraph of that name, which may have such lines itself.
In a paragraph, `$cls` is the name of the class. `Estimator` fills its subclasses and their methods.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import TypeVar

T = TypeVar("T")


def documented(paragraphs: Mapping[str, str]) -> Callable[[T], T]:
    def expand(text: str) -> str:
        return re.sub(r"(?m)^\$(\w+)$", paragraph, text)

    def paragraph(line: re.Match[str]) -> str:
        return expand(paragraphs[line[1]].strip("\n")) if line[1] in paragraphs else line[0]

    def fill(item: T) -> T:
        if "$" in (text := item.__doc__ or ""):
            name = getattr(item, "__name__", "")
            item.__doc__ = expand(inspect.cleandoc(text)).replace("$cls", name)
        return item

    return fill


# A family of estimators adds `fitted`, its own attributes.
PARAGRAPHS = {
    "class_weight": """
class_weight : dict or "balanced", default=None
    A factor on the weights of each class's rows. It shifts the probabilities, so leave it
    unset when they have to be calibrated.
""",
    "classes": """
classes_ : ndarray of shape (n_classes,)
    The labels, sorted.
""",
    "columns": """
n_features_in_ : int
    The number of columns seen in training.
feature_names_in_ : ndarray of shape (`n_features_in_`,)
    Their names, if X had names that are all strings.
""",
    "classifier_attributes": "Attributes\n----------\n$classes\n$fitted\n$columns",
    "regressor_attributes": "Attributes\n----------\n$fitted\n$columns",
    "y": """
y : array-like of shape (n_samples,)
    The targets: class labels for a classifier, and otherwise numbers.
""",
    "takes_rows": """
Parameters
----------
X : array-like, sparse matrix or table, of shape (n_samples, n_features)
    The rows, in any form that `fit` takes.
""",
    "groups_and_time": """
groups : array-like of shape (n_samples,), default=None
    A label for rows that belong together, such as a session's. No group is on both sides of a
    validation split or of a fold.
time : array-like of shape (n_samples,), default=None
    Numbers or dates, in any order. The latest rows validate, and a row's target encoding knows
    only earlier ones. The final model learns from all rows.
""",
    "offset": """
offset : array-like of shape (n_samples,) or (n_samples, n_classes), or float, default=None
    It is added to the raw scores: a log exposure, another model's score, or a sampling
    correction. With more than two classes it has a column for each.
""",
    "scoring": """
scoring : str or callable, default="loss"
    What early stopping follows: the loss, or one of scikit-learn's scorers. A callable gets an
    estimator that can only repeat the model's predictions for the validation rows.
""",
    "validation_score": """
validation_score_ : ndarray
    The value of `scoring` beside each validation loss. Empty for ``scoring="loss"``.
""",
    "returns_self": """
Returns
-------
self
    The fitted estimator. After an error, it is as it was before the call.
""",
    "returns_by_class": """
Returns
-------
ndarray of shape (n_samples, n_classes)
    The columns follow ``classes_``.
""",
}
