"""Which estimators can be exported, and how their scores become outputs."""

from typing import Any, NamedTuple

import numpy as np

from .._base.pipelines import steps_of
from .._loss.losses import LARGEST_LOG_MEAN
from ..boosting._booster import Booster
from ..decision_tree import C45Classifier
from ..decision_tree._estimator import DecisionTree
from ..fm._base import Factorization
from ..linear._base import Linear
from ._graph import Tensor
from ._machines import fm_scores, linear_scores
from ._rows import Rows
from ._trees import booster_scores, tree_values

SCORERS: dict[type, Any] = {
    Linear: linear_scores,
    Factorization: fm_scores,
    Booster: booster_scores,
    DecisionTree: tree_values,
}
_EXPORT_THE_REST = (
    "Run it before the graph, and export the model that follows it with "
    "sklearn_recsys.onnx.to_onnx(pipeline[-1], pipeline[:-1].transform(X))."
)
CURES = {
    "FieldHasher": f"ONNX has no operator that hashes text. {_EXPORT_THE_REST}",
    "LeafEncoder": f"its output is sparse, and an ONNX tensor is not. {_EXPORT_THE_REST}",
    "C45Classifier": (
        "it sends fractions of a row with a missing value down every branch, and ONNX's trees "
        "take one. Fit CARTClassifier or ID3Classifier instead."
    ),
    "Recommender": (
        "it joins tables and searches a catalogue. Serve it from Python, or fit a factorization "
        "machine on encoded rows and export that."
    ),
    "Pipeline": "use skl2onnx.to_onnx(pipeline, X), after importing sklearn_recsys.onnx.",
}
OTHER_CURE = (
    "only the linear models, factorization machines, CART, ID3 and boosters of sklearn_recsys "
    "can be. If it wraps one of those, export that one, or try skl2onnx.to_onnx."
)


def check_exportable(estimator: Any) -> None:
    if isinstance(estimator, tuple(SCORERS)) and not isinstance(estimator, C45Classifier):
        estimator._check_fitted()  # type: ignore[attr-defined]
        return
    for step in steps_of(estimator):  # a step that skl2onnx would refuse too is the real cause
        if step is not estimator and type(step).__name__ in CURES:
            check_exportable(step)
    cures = (CURES[base.__name__] for base in type(estimator).__mro__ if base.__name__ in CURES)
    raise TypeError(
        f"{type(estimator).__name__} cannot be exported to ONNX: {next(cures, OTHER_CURE)}"
    )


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


def predictions(estimator: Any, rows: Rows, raw_scores: bool = False) -> list[Tensor]:
    """A tensor for each of `outputs_of`. `raw_scores` leaves out a classifier's last step."""
    scorer = next(scorer for base, scorer in SCORERS.items() if isinstance(estimator, base))
    scores, objective = scorer(estimator._model, rows), estimator._model.objective
    if objective.name == "poisson":
        return [(scores >= LARGEST_LOG_MEAN).where(LARGEST_LOG_MEAN, scores).apply("Exp")]
    if not objective.n_classes:
        return [scores]
    are_logits = not isinstance(estimator, DecisionTree)
    if are_logits and objective.n_classes == 2:
        # The softmax of half the log-odds, with either sign, is the logistic function.
        scores *= [-1.0, 1.0] if raw_scores else [-0.5, 0.5]
    labels = scores.apply("ArgMax", axis=1, keepdims=0).rows_of(labels_of(estimator))
    return [labels, scores.apply("Softmax") if are_logits and not raw_scores else scores]
