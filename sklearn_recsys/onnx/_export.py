"""One estimator as a whole ONNX model."""

import json
from collections import Counter
from itertools import count
from typing import Any

import numpy as np
import scipy.sparse as sp
from onnx import ModelProto, helper

from .._data.column import Column
from .._data.table import read_table
from ..tree._estimator import TreeEstimator
from ._estimators import check_exportable, outputs_of, predictions
from ._features import can_hold
from ._graph import ML, ML_VERSION, Graph, Tensor
from ._rows import Block, DenseRows, Rows, SparseRows

OPSET, IR_VERSION = 17, 8
STRING, INTEGER, NUMBER = np.dtype(object), np.dtype(np.int64), np.dtype(np.float64)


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
    results = predictions(estimator, _declare_rows(writer, estimator, X))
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
