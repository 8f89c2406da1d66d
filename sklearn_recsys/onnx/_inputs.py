"""Rows, as the tensors that an exported model takes."""

import json
from typing import Any

import numpy as np
import scipy.sparse as sp
from onnx import ModelProto, helper

from .._data.column import Column
from .._data.spelling import TIMES
from .._data.table import Table, read_for
from .._data.values import category_of
from ..tree._schema import numbers_of, read_for_trees, seconds_in
from ._features import MISSING_INTEGER, as_text, can_hold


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
    table = read_for(ExportedModel(exported), X, read_for_trees, reset=False)
    inputs = exported.graph.input
    width = inputs[0].type.tensor_type.shape.dim[1]
    if width.dim_param:  # only sparse rows have a free width
        return _padded(table if sp.issparse(table) else sp.csr_array(_matrix(table)))
    if sp.issparse(table):
        raise ValueError(
            "X is sparse, but the model was exported for dense rows. Export it with X."
        )
    if width.dim_value > 1:
        return {"X": _matrix(table)}
    columns = (table if isinstance(table, Table) else Table.of_array(table)).columns
    dtypes = [helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type) for info in inputs]
    return {
        info.name: _vector(column, dtype, info.name)[:, None]
        for info, column, dtype in zip(inputs, columns, dtypes, strict=True)
    }


def _matrix(table: Any) -> np.ndarray:
    if isinstance(table, Table):
        table = np.column_stack([_numbers(column) for column in table.columns])
    return np.ascontiguousarray(table, np.float64)


def _numbers(column: Column) -> np.ndarray:
    is_time = column.kind == "time" or (
        column.kind == "object" and any(isinstance(cell, TIMES) for cell in column.cells.values)
    )
    return seconds_in(column) if is_time else numbers_of(column)


def _padded(X: Any) -> dict[str, np.ndarray]:
    lengths = np.diff(X.indptr)
    is_entry = np.arange(lengths.max(initial=1)) < lengths[:, None]
    indices, values = np.zeros(is_entry.shape, np.int64), np.zeros(is_entry.shape)
    indices[is_entry], values[is_entry] = X.indices[: X.nnz], X.data[: X.nnz]
    return {"indices": indices, "values": values}


def _vector(column: Column, dtype: np.dtype, name: str) -> np.ndarray:
    column.name = name  # errors name the graph's input
    if dtype.kind == "f":
        return np.array(_numbers(column), dtype)
    values, codes = column.factorize()
    missing, convert = ("", as_text) if dtype.kind == "O" else (MISSING_INTEGER, int)
    cells = np.full(len(values) + 1, missing, dtype)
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
