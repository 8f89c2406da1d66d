"""Rows, as the tensors that an exported model takes."""

import json
from typing import Any

import numpy as np
import scipy.sparse as sp
from onnx import ModelProto, helper

from .._data.encoded import ColumnTable, as_matrix
from .._data.values import category_of
from ..tree._schema import Schema, _factorized, _numbers
from ..tree._table import by_columns, read_for
from ._features import INTEGER_GAP, as_text, can_hold


class ExportedModel:
    """What `to_onnx` recorded of the columns, in the form that `read_for` reads."""

    def __init__(self, exported: ModelProto) -> None:
        recorded = {entry.key: entry.value for entry in getattr(exported, "metadata_props", ())}
        if "n_features_in_" not in recorded:
            raise TypeError(
                "to_inputs takes a model that sklearn_recsys.onnx.to_onnx made, as that returns it "
                "or as onnx.load reads it."
            )
        self.n_features_in_ = int(recorded["n_features_in_"])
        names = json.loads(recorded.get("feature_names_in_", "null"))
        if names is not None:
            self.feature_names_in_ = np.array(names, object)


def to_inputs(exported: ModelProto, X: Any) -> dict[str, np.ndarray]:
    """Turn rows into the tensors that an exported model takes.

    Parameters
    ----------
    exported : onnx.ModelProto
        What `to_onnx` returned, or `onnx.load` read back.
    X : data frame, list of dicts, array or sparse matrix
        The rows, as the estimator's `predict` takes them.

    Returns
    -------
    dict of ndarray
        The tensors by name, for onnxruntime's `InferenceSession.run`.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from sklearn_recsys import CARTTree
    >>> from sklearn_recsys.onnx import to_inputs, to_onnx
    >>> log = [{"site": "news", "age": 20}, {"site": "games", "age": None}]
    >>> exported = to_onnx(CARTTree().fit(log, ["no", "yes"]), log)
    >>> session = InferenceSession(exported.SerializeToString())
    >>> session.run(["label"], to_inputs(exported, log))[0].tolist()
    ['no', 'yes']
    """
    table, inputs = read_for(ExportedModel(exported), X, reset=False), exported.graph.input
    width = inputs[0].type.tensor_type.shape.dim[1]
    if width.dim_param:  # only sparse rows have a free width
        return _padded(table if sp.issparse(table) else sp.csr_array(_matrix(table)))
    if sp.issparse(table):
        raise ValueError(
            "X is sparse, but the model was exported for dense rows. Export it with X."
        )
    if width.dim_value > 1:
        return {"X": _matrix(table)}
    columns = (table if isinstance(table, ColumnTable) else by_columns(table)).columns
    dtypes = [helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type) for info in inputs]
    return {
        info.name: _vector(column, dtype, info.name)[:, None]
        for info, column, dtype in zip(inputs, columns, dtypes, strict=True)
    }


def _matrix(table: Any) -> np.ndarray:
    return np.ascontiguousarray(as_matrix(Schema({}).encode(table)), np.float64)


def _padded(X: Any) -> dict[str, np.ndarray]:
    lengths = np.diff(X.indptr)
    is_entry = np.arange(lengths.max(initial=1)) < lengths[:, None]
    indices, values = np.zeros(is_entry.shape, np.int64), np.zeros(is_entry.shape)
    indices[is_entry], values[is_entry] = X.indices[: X.nnz], X.data[: X.nnz]
    return {"indices": indices, "values": values}


def _vector(column: Any, dtype: np.dtype, name: str) -> np.ndarray:
    if dtype.kind == "f":
        return np.array(_numbers(column, name), dtype)
    values, codes = _factorized(column, name)
    gap, convert = ("", as_text) if dtype.kind == "O" else (INTEGER_GAP, int)
    cells = np.full(len(values) + 1, gap, dtype)
    for i in np.unique(codes[codes >= 0]).tolist():
        if (category := category_of(values[i])) is None:
            continue
        if not can_hold(dtype, category):
            raise ValueError(
                f"Column {name!r} holds {values[i]!r}, which its input cannot take. Make the "
                "column strings, both in to_onnx and here."
            )
        cells[i] = convert(category)
    return cells[codes]
