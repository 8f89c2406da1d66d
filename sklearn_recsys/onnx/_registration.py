"""The estimators as steps that skl2onnx can convert."""

from importlib import import_module
from typing import Any

import numpy as np
from onnx import helper
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx.common import data_types as types

from ._graph import ML, ML_VERSION, Graph, Tensor
from ._outputs import labels_of, outputs_of, predictions
from ._rows import Block, DenseRows
from ._steps import MODELS, check_exportable, convert

LOWEST_OPSET = 13
OPTIONS = {"zipmap": [True, False], "raw_scores": [True, False]}
TYPES = {"O": types.StringTensorType, "i": types.Int64TensorType, "f": types.DoubleTensorType}


def register() -> None:
    """Those that cannot be exported are registered too, so that they are refused with a cure."""
    package = import_module("sklearn_recsys")
    for name in package.__all__:
        if isinstance(kind := getattr(package, name), type):
            update_registered_converter(
                kind, f"SklearnRecsys{name}", _set_shapes, _convert, parser=_parse, options=OPTIONS
            )


def _check(step: Any) -> None:
    check_exportable(step)
    if not isinstance(step, MODELS) or hasattr(step, "init_"):
        raise TypeError(
            f"{type(step).__name__} cannot be exported by skl2onnx. Pass the whole model or "
            "Pipeline to sklearn_recsys.onnx.to_onnx."
        )


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    _check(model)
    outputs = {name: TYPES[dtype.kind](shape) for name, dtype, shape in outputs_of(model)}
    if "label" in outputs and scope.get_options(model, {"zipmap": True})["zipmap"]:
        label = outputs["label"]
        by_label = types.DictionaryType(type(label)([None]), types.FloatTensorType())
        outputs = {"output_label": label, "output_probability": types.SequenceType(by_label)}
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    for name, kind in outputs.items():
        operator.outputs.append(scope.declare_local_variable(name, kind))
    return operator.outputs


def _set_shapes(operator: Any) -> None:
    """A meta-estimator declares the outputs itself, without `_parse`."""
    _check(operator.raw_operator)
    for variable, output in zip(operator.outputs, outputs_of(operator.raw_operator), strict=True):
        if variable.type is None or output.name == "label":
            variable.type = TYPES[output.dtype.kind](output.shape)
        elif isinstance(variable.type, types.TensorType):
            variable.type.shape = output.shape


def _dtype(variable: Any) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(variable.type.to_onnx_type().tensor_type.elem_type)


def _rows(graph: Graph, estimator: Any, inputs: list[Any]) -> DenseRows:
    owner, n_columns = type(estimator).__name__, estimator.n_features_in_
    names = getattr(estimator, "feature_names_in_", range(n_columns))
    given = [variable.raw_name for variable in inputs]
    if len(given) == n_columns and set(given) == set(names):  # an input for each, in any order
        by_name = dict(zip(given, inputs, strict=True))
        inputs = [by_name[name] for name in names]
    shapes = [variable.type.shape or [None, None] for variable in inputs]
    widths = [shape[1] if len(shape) == 2 else 0 for shape in shapes]
    if widths == [None]:  # some converters do not tell
        widths = [n_columns]
    if not all(widths) or sum(widths) != n_columns:
        raise ValueError(
            f"{owner} takes {n_columns} columns, but its inputs have the shapes {shapes}. Declare "
            "each as [None, its number of columns]."
        )
    tensors = [Tensor(graph, variable.full_name) for variable in inputs]
    return DenseRows(list(map(Block, tensors, map(_dtype, inputs), widths)), names)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    estimator = operator.raw_operator
    if container.target_opset < LOWEST_OPSET:
        raise ValueError(f"{type(estimator).__name__} needs target_opset={LOWEST_OPSET} or more.")

    def write(kind: str, inputs: list, outputs: list, domain: str, attributes: dict) -> None:
        version = ML_VERSION if domain else container.target_opset
        name = scope.get_unique_operator_name(kind)
        container.add_node(kind, inputs, outputs, domain, version, name, **attributes)

    graph = Graph(write, scope.get_unique_variable_name, container.target_opset)
    rows = _rows(graph, estimator, operator.inputs)
    raw_scores = container.get_options(estimator, {"raw_scores": False})["raw_scores"]
    results = predictions(estimator, convert(estimator, rows), raw_scores)
    for variable, result in zip(operator.outputs, results, strict=True):
        outputs = [variable.full_name]
        if isinstance(variable.type, types.SequenceType):
            labels = labels_of(estimator)
            keys = {f"classlabels_{'strings' if labels.dtype == object else 'int64s'}": labels}
            result.cast(np.float32).apply("ZipMap", outputs=outputs, domain=ML, **keys)
        else:
            result.cast(_dtype(variable)).apply("Identity", outputs=outputs)
