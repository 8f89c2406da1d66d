"""Rows, as the tensors that an exported model takes."""

import json
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from onnx import ModelProto, ValueInfoProto, helper

from .._data.column import Column
from .._data.metadata import check_offset
from .._data.spelling import TIMES, spelled_by
from .._data.table import Table, is_records, read_columns, read_for
from .._data.values import LISTS, Category, as_builtin, category_of, key_of
from ..preprocessing._layouts import weighted_tags
from ..recommend._requests import query_columns
from ..tree._schema import numbers_of, read_for_trees, seconds_in
from ._categories import MISSING_INTEGER, as_text, can_hold

# How a column becomes a tensor. An "id" is hashed as it is written, so unlike a "category" it may
# not be converted. Weighted tags fill two tensors.
Reading = Literal["number", "category", "id", "time", "tags", "weights"]
RECORDED = {
    "n_features_in_",
    "feature_names_in_",
    "columns",
    "readings",
    "query",
    "ignored",
    "offset",
}


class ExportedModel:
    """What `to_onnx` recorded of the inputs, partly in the form that `read_for` reads."""

    def __init__(self, exported: ModelProto) -> None:
        entries = getattr(exported, "metadata_props", ())
        texts = {entry.key: entry.value for entry in entries}
        recorded = {key: json.loads(texts[key]) for key in RECORDED if key in texts}
        if not recorded.keys() & {"n_features_in_", "columns"}:
            raise TypeError(
                "to_inputs takes a model that sklearn_recsys.onnx.to_onnx made, as that returns it "
                "or as onnx.load reads it."
            )
        self.n_features_in_ = recorded.get("n_features_in_")
        if "feature_names_in_" in recorded:
            self.feature_names_in_ = np.array(recorded["feature_names_in_"], object)
        self.inputs = list(exported.graph.input)
        self.offset = self.inputs.pop() if recorded.get("offset") else None
        self.readings = recorded.get("readings", ["number"] * len(self.inputs))
        self.columns = recorded.get("columns", [])  # the name behind each input, if names decide
        self.query, self.ignored = recorded.get("query"), recorded.get("ignored", [])


def to_inputs(exported: ModelProto, X: Any, *, offset: Any = None) -> dict[str, np.ndarray]:
    """Turn rows into the tensors that an exported model takes.

    Parameters
    ----------
    exported : onnx.ModelProto
        What `to_onnx` returned, or `onnx.load` read back.
    X : data frame, list of dicts, array, sparse matrix or list of ids
        The rows, as the estimator's `predict` takes them, or a recommender's `recommend`.
    offset : array-like, default=None
        As in `predict`, for a model that was exported with ``offset=True``.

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
    model = ExportedModel(exported)
    if (offset is None) != (model.offset is None):
        raise ValueError("Pass offset if, and only if, the model was exported with offset=True.")
    tensors = _by_name(model, X) if model.columns else _by_position(model, X)
    if model.offset is not None:
        shape = len(next(iter(tensors.values()))), _width(model.offset)
        tensors[model.offset.name] = np.array(check_offset(offset, *shape), np.float64)
    return tensors


def _width(info: ValueInfoProto) -> int:
    """0 if it is free."""
    return info.type.tensor_type.shape.dim[1].dim_value


def _by_position(model: ExportedModel, X: Any) -> dict[str, np.ndarray]:
    table, width = read_for(model, X, read_for_trees, reset=False), _width(model.inputs[0])
    if not width:
        return _padded(table if sp.issparse(table) else sp.csr_array(_matrix(table)))
    if sp.issparse(table):
        raise ValueError(
            "X is sparse, but the model was exported for dense rows. Export it with X."
        )
    if width > 1:
        return {"X": _matrix(table)}
    return _tensors(model, (table if isinstance(table, Table) else Table.of_array(table)).columns)


def _by_name(model: ExportedModel, X: Any) -> dict[str, np.ndarray]:
    if model.query:
        given = list(query_columns(X, **model.query).items())
    else:
        given = [(column.name, column) for column in read_columns(X).columns]
    columns = {str(name): column for name, column in given}
    if len(columns) < len(given):
        raise ValueError("X has several columns of one name. Give each its own.")
    if unknown := sorted(columns.keys() - {*model.columns, *model.ignored}):
        raise ValueError(
            f"The graph has no input for the columns {unknown}. Drop them, or export the model "
            "with an example that has them."
        )
    absent = [name for name in model.columns if name not in columns]
    if absent and not (is_records(X) or model.query):
        raise ValueError(f"X lacks the columns {absent}. Pass them, with None where missing.")
    gaps = [None] * (len(given[0][1]) if given else len(X))
    columns |= {name: Column(name, gaps) for name in absent}
    return _tensors(model, [columns[name] for name in model.columns])


def _tensors(model: ExportedModel, columns: list[Column]) -> dict[str, np.ndarray]:
    tensors = {}
    for info, column, reading in zip(model.inputs, columns, model.readings, strict=True):
        dtype = helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        column.name = info.name  # errors name the graph's input
        if _width(info):
            tensors[info.name] = _vector(column, dtype, reading)[:, None]
        else:
            tensors[info.name] = _lists(column, dtype, reading)
    return tensors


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


def _missing(dtype: np.dtype) -> Any:
    return {"O": "", "i": MISSING_INTEGER, "f": np.nan}[dtype.kind]


def _lists(column: Column, dtype: np.dtype, reading: Reading) -> np.ndarray:
    """Padded with missing values."""
    values, codes = column.cells
    cells = values if codes is None else [None if code < 0 else values[code] for code in codes]
    if reading in ("tags", "weights"):
        side = ("tags", "weights").index(reading)
        cells = [[pair[side] for pair in weighted_tags(cell, column.name)] for cell in cells]
    lists = [cell if isinstance(cell, LISTS) else [cell] for cell in cells]
    lengths = np.array(list(map(len, lists)))
    is_item = np.arange(lengths.max(initial=1)) < lengths[:, None]
    tensor = np.full(is_item.shape, _missing(dtype), dtype)
    items = Column(column.name, [item for some in lists for item in some])
    tensor[is_item] = _vector(items, dtype, reading)
    return tensor


def _vector(column: Column, dtype: np.dtype, reading: Reading) -> np.ndarray:
    is_id = reading in ("id", "tags")
    if reading == "time":
        return np.array(seconds_in(column), dtype)
    is_exact = column.array is not None and column.array.dtype.char in "fd"
    if dtype.kind == "f" and (is_exact or reading in ("number", "weights")):
        return np.array(_numbers(column), dtype)
    values, codes = column.factorize()
    cells = np.full(len(values) + 1, _missing(dtype), dtype)
    for i in np.unique(codes[codes >= 0]).tolist():
        if (key := key_of(values[i]) if is_id else _category(values[i], dtype)) is None:
            continue
        if not (_keeps_its_hash(values[i], key, dtype) if is_id else can_hold(dtype, key)):
            raise ValueError(
                f"Column {column.name!r} holds {values[i]!r}, which its input cannot take. Export "
                "the model with an example that has such a value. If no one type holds all values, "
                "make the column strings, and fit again."
            )
        cells[i] = as_text(key) if dtype.kind == "O" else key
    return cells[codes]


def _category(value: Any, dtype: np.dtype) -> Category | None:
    """An input of numbers takes a text for the number that it spells, as the model would."""
    if isinstance(category := category_of(value), str) and dtype.kind != "O":
        spelled = spelled_by(category)
        return category_of(spelled) if isinstance(spelled, int | float) else category
    return category


def _keeps_its_hash(value: Any, key: Category, dtype: np.dtype) -> bool:
    """Whether the tensor's cell would be hashed as the value is."""
    plain = as_builtin(value)
    if isinstance(plain, bytes) and str(key).encode() != plain:  # it is not UTF-8
        return False
    if isinstance(key, int) and abs(key) >= 2**64:  # then an integer is text, and a float is not
        return dtype.kind == ("f" if isinstance(plain, float) else "O")
    return isinstance(plain, str | bytes | int | float) and can_hold(dtype, key)
