"""Writes ONNX nodes as arithmetic on tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

# skl2onnx takes nothing newer than version 3 of the ML operators.
ML, ML_VERSION = "ai.onnx.ml", 3
MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less some room for the nodes


class Graph:
    """`write` takes a node's operator, inputs, outputs, domain and attributes."""

    def __init__(self, write: Callable[..., None], new_name: Callable[[str], str]) -> None:
        self._write = write
        self._new_name = new_name
        self._n_bytes = 0

    def add(
        self,
        operator: str,
        *inputs: Any,
        outputs: list[str] | None = None,
        domain: str = "",
        **attributes: Any,
    ) -> "Tensor":
        """Return the node's last output. An input that is no `Tensor` becomes a constant."""
        names = [(x if isinstance(x, Tensor) else self.constant(x)).name for x in inputs]
        outputs = outputs or [self._new_name(operator)]
        plain = {name: self._plain(name, value) for name, value in attributes.items()}
        self._write(operator, names, outputs, domain, plain)
        return Tensor(self, outputs[-1])

    def constant(self, value: Any) -> "Tensor":
        return self.add("Constant", value=np.asarray(value))

    def _plain(self, name: str, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        self._n_bytes += value.nbytes
        if self._n_bytes > MAX_BYTES:
            raise ValueError(
                "The model needs more than the 2 GiB that an ONNX file can hold. Fit it with "
                "fewer features, factors or trees."
            )
        is_tensor = name == "value" or name.endswith("_as_tensor")
        return numpy_helper.from_array(value) if is_tensor else value.tolist()

    def side_by_side(self, tensors: list["Tensor"]) -> "Tensor":
        return self.add("Concat", *tensors, axis=1) if len(tensors) > 1 else tensors[0]

    def positions_of_largest(self, values: "Tensor", count: "Tensor") -> "Tensor":
        return self.add("TopK", values, count, outputs=[self._new_name("TopK") for _ in range(2)])


def _operator(name: str) -> Callable[..., "Tensor"]:
    return lambda *inputs: inputs[0].graph.add(name, *inputs)


@dataclass(frozen=True, eq=False)
class Tensor:
    """Beside a tensor, a Python float is a float64 and an int an int64. Types must agree."""

    graph: Graph
    name: str

    __add__, __sub__ = _operator("Add"), _operator("Sub")
    __mul__, __truediv__ = _operator("Mul"), _operator("Div")
    __matmul__, __ge__ = _operator("MatMul"), _operator("GreaterOrEqual")
    equals, where, reshape = _operator("Equal"), _operator("Where"), _operator("Reshape")

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        return self.graph.add(operator, self, *inputs, **attributes)

    def cast(self, dtype: Any) -> "Tensor":
        return self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def sum(self, *axes: int) -> "Tensor":
        return self.apply("ReduceSum", axes, keepdims=0)

    def with_axes(self, *axes: int) -> "Tensor":
        return self.apply("Unsqueeze", axes)

    def columns(self, positions: Any) -> "Tensor":
        return self.apply("Gather", np.asarray(positions, np.int64), axis=1)

    def rows_of(self, table: Any) -> "Tensor":
        """`table[self]`."""
        return self.graph.add("Gather", table, self)

    def look_up(self, keys: np.ndarray, values: np.ndarray, default: int) -> "Tensor":
        """Map integers or strings to integers."""
        is_text = keys.dtype == object
        if not len(keys):  # the operator needs a key
            keys, values = np.array(["" if is_text else 0], keys.dtype), np.array([default])
        table = {"keys_strings" if is_text else "keys_int64s": keys, "values_int64s": values}
        return self.apply("LabelEncoder", domain=ML, default_int64=default, **table)

    def place_among(self, keys: np.ndarray) -> "Tensor":
        """An integer's place among distinct keys, counted from 1, or else 0."""
        return self.look_up(keys, np.arange(1, len(keys) + 1), 0)

    def search(self, keys: np.ndarray) -> "Tensor":
        """As `place_among`, for float64 and sorted keys, of which the last may be NaN.

        It bisects, because LabelEncoder would round the keys to float32.
        """
        n_steps = len(keys).bit_length()
        table = self.graph.constant(
            np.pad(keys, (1, 2**n_steps - len(keys) - 1), constant_values=np.nan)
        )
        place = self.graph.constant(0)
        for step in reversed(range(n_steps)):
            further = place + 2**step
            place = (self >= further.rows_of(table)).where(further, place)
        place = self.equals(place.rows_of(table)).where(place, 0)
        return self.apply("IsNaN").where(len(keys), place) if np.isnan(keys).any() else place
