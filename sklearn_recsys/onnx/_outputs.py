"""From a model's raw scores to the outputs of its graph."""

from typing import Any, NamedTuple

import numpy as np

from .._loss.base import LARGEST_LOG_MEAN
from .._loss.objective import Objective
from ..decision_tree._estimator import DecisionTree
from ._graph import Tensor


def labels_of(estimator: Any) -> np.ndarray:
    """`classes_` as strings or int64."""
    classes = estimator.classes_.tolist()
    if all(isinstance(label, str) for label in classes):
        return np.array(classes, object)
    are_numbers = estimator.classes_.dtype.kind in "biuf" or all(type(c) is int for c in classes)
    if are_numbers and all(abs(label) < 2**63 and label == int(label) for label in classes):
        return np.array(classes, np.int64)
    raise ValueError(
        f"ONNX labels are strings or int64, and the classes are {classes[:5]}. Fit on "
        "y.astype(str)."
    )


class Output(NamedTuple):
    """The names and shapes are skl2onnx's."""

    name: str
    dtype: np.dtype
    shape: list[int | None]


def outputs_of(estimator: Any) -> list[Output]:
    if not estimator._classifies():
        return [Output("variable", np.dtype(np.float64), [None, 1])]
    labels = labels_of(estimator)
    probabilities = Output("probabilities", np.dtype(np.float64), [None, len(labels)])
    return [Output("label", labels.dtype, [None]), probabilities]


def means(objective: Objective, scores: Tensor) -> Tensor:
    """The inverse of the link, for each score on its own."""
    if objective.kind.link == "log":
        return (scores >= LARGEST_LOG_MEAN).where(LARGEST_LOG_MEAN, scores).apply("Exp")
    if objective.kind.link == "logit":  # onnxruntime's Sigmoid loses the tails
        return (scores.with_axes(2) * [-0.5, 0.5]).apply("Softmax").apply("Gather", 1, axis=2)
    return scores


def predictions(estimator: Any, scores: Tensor, raw_scores: bool = False) -> list[Tensor]:
    """A tensor for each of `outputs_of`. `raw_scores` leaves out a classifier's last step."""
    objective = estimator._model.objective
    if not objective.n_classes:
        return [means(objective, scores)]
    are_logits = not isinstance(estimator, DecisionTree)
    if are_logits and objective.n_classes == 2:
        # The softmax of half the log-odds, with either sign, is the logistic function.
        scores *= [-1.0, 1.0] if raw_scores else [-0.5, 0.5]
    labels = scores.apply("ArgMax", axis=1, keepdims=0).rows_of(labels_of(estimator))
    return [labels, scores.apply("Softmax") if are_logits and not raw_scores else scores]
