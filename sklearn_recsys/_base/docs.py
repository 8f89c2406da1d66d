"""Docstring paragraphs that several estimators share."""

import inspect
from collections.abc import Callable, Mapping
from string import Template
from typing import TypeVar

T = TypeVar("T")


def documented(paragraphs: Mapping[str, str]) -> Callable[[T], T]:
    """Fill in the `$name` lines of a class's docstring."""

    def fill(cls: T) -> T:
        if cls.__doc__:
            texts = {name: text.strip("\n") for name, text in paragraphs.items()}
            cls.__doc__ = Template(inspect.cleandoc(cls.__doc__)).safe_substitute(texts)
        return cls

    return fill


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
}
