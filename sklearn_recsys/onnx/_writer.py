"""A whole ONNX model, around its graph."""

import json
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from ._graph import ML, ML_VERSION, TEXT_OPSET, Graph, Tensor, node_of

OPSET = 17  # for a graph that neither hashes nor parses, so that older runtimes open it


class Writer:
    """`metadata` is for `to_inputs`, and is stored as JSON."""

    def __init__(self, name: str) -> None:
        self._model = ModelProto(producer_name="sklearn_recsys")
        self._model.graph.name = name
        self._taken: set[str] = set()
        self.metadata: dict[str, Any] = {}
        numbers = count()
        self.graph = Graph(
            lambda *node: self._model.graph.node.append(node_of(*node)),
            lambda seed: self._unique(f"{seed}_{next(numbers)}"),
            TEXT_OPSET,
        )

    def _unique(self, name: str) -> str:
        """Inputs come first, and so keep their columns' names."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _declare(self, side: Any, name: str, dtype: np.dtype, row_shape: list[Any]) -> Tensor:
        name, kind = self._unique(name), helper.np_dtype_to_tensor_dtype(dtype)
        side.append(helper.make_tensor_value_info(name, kind, ["n_samples", *row_shape]))
        return Tensor(self.graph, name)

    def input(self, name: str, dtype: np.dtype, width: int | str) -> Tensor:
        """A width that is a name may change from call to call."""
        return self._declare(self._model.graph.input, name, dtype, [width])

    def output(self, name: str, dtype: np.dtype, row_shape: list[Any], result: Tensor) -> None:
        declared = self._declare(self._model.graph.output, name, dtype, row_shape)
        result.apply("Identity", outputs=[declared.name])

    def finish(self) -> ModelProto:
        is_old = self.graph.operators.isdisjoint({"BitwiseXor", "RegexFullMatch"})
        standard = helper.make_opsetid("", OPSET if is_old else TEXT_OPSET)
        self._model.opset_import.extend([standard, helper.make_opsetid(ML, ML_VERSION)])
        self._model.ir_version = helper.find_min_ir_version_for(self._model.opset_import)
        helper.set_model_props(self._model, {k: json.dumps(v) for k, v in self.metadata.items()})
        return self._model
