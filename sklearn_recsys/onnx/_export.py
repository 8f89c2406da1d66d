"""Which estimators can be exported, their outputs, and one of them as a whole ONNX model."""

import json
from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from onnx import ModelProto, helper

from .._base.pipelines import steps_of
from .._base.turns import inspects
from .._data.column import Column
from .._data.table import read_table
from .._loss.base import LARGEST_LOG_MEAN
from ..boosting._booster import Booster
from ..decision_tree import C45Classifier
from ..decision_tree._estimator import DecisionTree
from ..fm._base import Factorization
from ..linear._base import Linear
from ..tree._estimator import TreeEstimator
from ._features import can_hold
from ._graph import ML, ML_VERSION, Graph, Tensor
from ._machines import fm_scores, linear_scores
from ._rows import Block, DenseRows, Rows, SparseRows
from ._trees import booster_scores, tree_values

OPSET, IR_VERSION = 17, 8
STRING, INTEGER, NUMBER = np.dtype(object), np.dtype(np.int64), np.dtype(np.float64)

# `convert(step, rows)` writes a fitted step into the graph. A model gives its raw scores.
CONVERTERS: dict[type, Callable[[Any, Rows], Tensor]] = {
    Linear: lambda step, rows: linear_scores(step._model, rows),
    Factorization: lambda step, rows: fm_scores(step._model, rows),
    Booster: lambda step, rows: booster_scores(step._model, rows),
    DecisionTree: lambda step, rows: tree_values(step._model, rows),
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


def predictions(estimator: Any, scores: Tensor, raw_scores: bool = False) -> list[Tensor]:
    """A tensor for each of `outputs_of`. `raw_scores` leaves out a classifier's last step."""
    objective = estimator._model.objective
    if objective.kind.link == "log":
        return [(scores >= LARGEST_LOG_MEAN).where(LARGEST_LOG_MEAN, scores).apply("Exp")]
    if objective.kind.link == "logit" and not objective.n_classes:
        return [(scores * [-0.5, 0.5]).apply("Softmax").columns([1])]
    if not objective.n_classes:
        return [scores]
    are_logits = not isinstance(estimator, DecisionTree)
    if are_logits and objective.n_classes == 2:
        # The softmax of half the log-odds, with either sign, is the logistic function.
        scores *= [-1.0, 1.0] if raw_scores else [-0.5, 0.5]
    labels = scores.apply("ArgMax", axis=1, keepdims=0).rows_of(labels_of(estimator))
    return [labels, scores.apply("Softmax") if are_logits and not raw_scores else scores]


def check_exportable(estimator: Any) -> None:
    if isinstance(estimator, tuple(CONVERTERS)) and not isinstance(estimator, C45Classifier):
        estimator._check_fitted()  # type: ignore[attr-defined]
        if isinstance(estimator, Booster):
            estimator._require_no_init("exported to ONNX")
        return
    for step in steps_of(estimator):  # a step that skl2onnx would refuse too is the real cause
        if step is not estimator and type(step).__name__ in CURES:
            check_exportable(step)
    cures = (CURES[base.__name__] for base in type(estimator).__mro__ if base.__name__ in CURES)
    raise TypeError(
        f"{type(estimator).__name__} cannot be exported to ONNX: {next(cures, OTHER_CURE)}"
    )


def convert(step: Any, rows: Rows) -> Tensor:
    return next(CONVERTERS[base] for base in type(step).__mro__ if base in CONVERTERS)(step, rows)


@inspects
def to_onnx(estimator: Any, X: Any) -> ModelProto:
    """Export a fitted linear model, factorization machine, CART or ID3 tree, or booster.

    For a Pipeline, use `skl2onnx.to_onnx`, which knows these estimators once this package has been
    imported.

    Parameters
    ----------
    estimator : estimator
        The fitted model. It is not changed.
    X : data frame, list of dicts, array or sparse matrix
        A row or more, as `predict` takes them. Their form decides the graph's inputs. A table gives
        an input for each column, an array of numbers gives ``X``, and a sparse matrix gives
        ``indices`` and ``values``.

    Returns
    -------
    onnx.ModelProto
        A classifier's outputs are ``label`` and ``probabilities``. A regressor or ranker has
        ``variable``, of shape (n_samples, 1).

    See Also
    --------
    to_inputs : Turn rows into the tensors that the exported model takes.

    Examples
    --------
    >>> from sklearn_recsys import CARTTree
    >>> from sklearn_recsys.onnx import to_onnx
    >>> log = [{"site": "news", "age": 20}, {"site": "games", "age": None}]
    >>> exported = to_onnx(CARTTree().fit(log, ["no", "yes"]), log)
    >>> [tensor.name for tensor in [*exported.graph.input, *exported.graph.output]]
    ['site', 'age', 'label', 'probabilities']
    """
    check_exportable(estimator)
    estimator._check_X(X)
    writer = _Writer()
    results = predictions(estimator, convert(estimator, _declare_rows(writer, estimator, X)))
    for (name, dtype, shape), result in zip(outputs_of(estimator), results, strict=True):
        result.apply("Identity", outputs=[writer.declare("output", name, dtype, shape[1:]).name])
    writer.model.graph.name = type(estimator).__name__
    columns: dict[str, Any] = {"n_features_in_": estimator.n_features_in_}
    if hasattr(estimator, "feature_names_in_"):
        columns["feature_names_in_"] = estimator.feature_names_in_.tolist()
    helper.set_model_props(writer.model, {key: json.dumps(value) for key, value in columns.items()})
    return writer.model


class _Writer:
    def __init__(self) -> None:
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML, ML_VERSION)]
        self.model = ModelProto(
            ir_version=IR_VERSION, opset_import=opsets, producer_name="sklearn_recsys"
        )
        numbers = count()
        self.graph = Graph(self._write, lambda seed: self._unique(f"{seed}_{next(numbers)}"))
        self._taken: set[str] = set()

    def _unique(self, name: str) -> str:
        """Inputs come first, and so keep their columns' names."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _write(
        self, operator: str, inputs: list[str], outputs: list[str], domain: str, attributes: dict
    ) -> None:
        node = helper.make_node(operator, inputs, outputs, outputs[0], domain=domain, **attributes)
        self.model.graph.node.append(node)

    def declare(self, side: str, name: str, dtype: np.dtype, row_shape: list[Any]) -> Tensor:
        name, kind = self._unique(name), helper.np_dtype_to_tensor_dtype(dtype)
        info = helper.make_tensor_value_info(name, kind, ["n_samples", *row_shape])
        getattr(self.model.graph, side).append(info)
        return Tensor(self.graph, name)


def _declare_rows(writer: _Writer, estimator: Any, X: Any) -> Rows:
    width, names = estimator.n_features_in_, getattr(estimator, "feature_names_in_", None)
    table = read_table(X, None if names is None else names.tolist())
    if sp.issparse(table):
        indices = writer.declare("input", "indices", INTEGER, ["n_entries"])
        return SparseRows(indices, writer.declare("input", "values", NUMBER, ["n_entries"]))
    if isinstance(table, np.ndarray) or (
        not hasattr(X, "columns") and np.asarray(X).dtype.kind in "biuf"
    ):
        block = Block(writer.declare("input", "X", NUMBER, [width]), NUMBER, width)
        return DenseRows([block], range(width))
    names = [f"x{j}" for j in range(width)] if names is None else names.tolist()
    if unusable := [name for name, n in Counter(names).items() if n > 1 or not name]:
        raise ValueError(
            f"Each column becomes an input of its name, but the name {unusable[0]!r} is empty or "
            "repeated. Rename the columns, and fit again."
        )
    categories = estimator._model.schema.categories if isinstance(estimator, TreeEstimator) else {}
    blocks = []
    for j, name in enumerate(names):
        dtype = _category_type(categories[j], table.columns[j]) if j in categories else NUMBER
        blocks.append(Block(writer.declare("input", name, dtype, [1]), dtype, 1))
    return DenseRows(blocks, names)


def _category_type(categories: list[Any], column: Column) -> np.dtype:
    """The model has forgotten whether its ids came as digits in strings, but X can tell."""
    if column.array is None and any(isinstance(value, str) for value in column.cells.values):
        return STRING
    if all(can_hold(INTEGER, category) for category in categories):
        return INTEGER
    return STRING if all(can_hold(STRING, category) for category in categories) else NUMBER
