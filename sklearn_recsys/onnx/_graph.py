"""Writes ONNX nodes as arithmetic on tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

# skl2onnx takes nothing newer than version 3 of the ML operators.
ML, ML_VERSION = "ai.onnx.ml", 3
MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less some room for the nodes
STRING, INTEGER, NUMBER = np.dtype(object), np.dtype(np.int64), np.dtype(np.float64)
TEXT_OPSET = 20  # the first with regular expressions


def text(value: str) -> np.ndarray:
    return np.array(value, object)


def node_of(
    operator: str, inputs: list[str], outputs: list[str], domain: str, attributes: dict
) -> NodeProto:
    return helper.make_node(operator, inputs, outputs, outputs[0], domain=domain, **attributes)


class Graph:
    """`write` takes what `node_of` does."""

    def __init__(
        self, write: Callable[..., None], new_name: Callable[[str], str], opset: int
    ) -> None:
        self.opset = opset
        self._write = write
        self._new_name = new_name
        self._n_bytes = 0
        self.operators: set[str] = set()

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
        self.operators.add(operator)
        return Tensor(self, outputs[-1])

    def add_with_outputs(
        self, n_outputs: int, operator: str, *inputs: Any, **attributes: Any
    ) -> list["Tensor"]:
        outputs = [self._new_name(operator) for _ in range(n_outputs)]
        self.add(operator, *inputs, outputs=outputs, **attributes)
        return [Tensor(self, name) for name in outputs]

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

    def side_by_side(self, tensors: Sequence["Tensor"]) -> "Tensor":
        return self.add("Concat", *tensors, axis=1) if len(tensors) > 1 else tensors[0]

    def _body(self, build: Callable[..., Sequence["Tensor"]], n_inputs: int) -> GraphProto:
        """A graph within this one. `build` may use the tensors that exist so far."""
        nodes, write = [], self._write
        self._write = lambda *node: nodes.append(node_of(*node))
        inputs = [Tensor(self, self._new_name("state")) for _ in range(n_inputs)]
        outputs = [tensor.apply("Identity") for tensor in build(*inputs)]
        self._write = write
        return helper.make_graph(nodes, self._new_name("body"), _untyped(inputs), _untyped(outputs))

    def if_any(
        self, mask: "Tensor", compute: Callable[[], "Tensor"], default: "Tensor"
    ) -> "Tensor":
        """`compute` takes no time in a call where the mask is false throughout."""
        return self.add(
            "If",
            mask.any(),
            then_branch=self._body(lambda: [compute()], 0),
            else_branch=self._body(lambda: [default], 0),
        )

    def loop(
        self, step: Callable[..., Sequence["Tensor"]], state: "Tensor", limit: Any = 2**63 - 1
    ) -> list["Tensor"]:
        """`step(round, state)` gives whether to go on, the next state, and any tensors to stack.

        Return the last state and the stacks.
        """
        body = self._body(lambda number, _, current: step(number, current), 3)
        for info, kind in zip(body.input, (TensorProto.INT64, TensorProto.BOOL), strict=False):
            info.type.CopyFrom(helper.make_tensor_type_proto(kind, []))
        return self.add_with_outputs(len(body.output) - 1, "Loop", limit, True, state, body=body)


def _untyped(tensors: list["Tensor"]) -> list[ValueInfoProto]:
    return [helper.make_empty_tensor_value_info(tensor.name) for tensor in tensors]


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
    __lt__, __xor__ = _operator("Less"), _operator("BitwiseXor")
    __and__, __or__, __invert__ = _operator("And"), _operator("Or"), _operator("Not")
    equals, where, reshape = _operator("Equal"), _operator("Where"), _operator("Reshape")

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        return self.graph.add(operator, self, *inputs, **attributes)

    def cast(self, dtype: Any) -> "Tensor":
        return self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def sum(self, *axes: int) -> "Tensor":
        return self.apply("ReduceSum", axes, keepdims=0)

    def largest(self) -> "Tensor":
        return self.apply("ReduceMax", keepdims=0)

    def any(self) -> "Tensor":
        return self.cast(np.int32).largest().cast(bool)

    def length(self, axis: int) -> "Tensor":
        """Of shape (1,)."""
        return self.apply("Shape", start=axis, end=axis + 1)

    def filled_with(self, value: Any) -> "Tensor":
        """A tensor of the same shape."""
        return self.graph.add("Expand", value, self.apply("Shape"))

    def top_k(self, count: Any) -> list["Tensor"]:
        """Each row's largest values, and their positions. Of equal ones, the first comes first."""
        return self.graph.add_with_outputs(2, "TopK", self, count)

    def distinct(self) -> tuple["Tensor", "Tensor"]:
        """The sorted values, and the rank of each element among them."""
        values, _, ranks = self.graph.add_with_outputs(3, "Unique", self)
        return values, ranks.reshape(self.apply("Shape"))

    def matches(self, pattern: str) -> "Tensor":
        return self.apply("RegexFullMatch", pattern=f"(?s){pattern}")

    def replace(self, mask: "Tensor", compute: Callable[["Tensor"], "Tensor"]) -> "Tensor":
        """`self[mask] = compute(positions)`, for a vector as the mask. It must hold some truth."""
        positions = mask.apply("NonZero").reshape([-1])
        return self.apply("ScatterND", positions.with_axes(1), compute(positions))

    def replace_any(self, mask: "Tensor", compute: Callable[["Tensor"], "Tensor"]) -> "Tensor":
        """As `replace`, for a mask that may be false throughout."""
        return self.graph.if_any(mask, lambda: self.replace(mask, compute), self)

    def unless(self, mask: "Tensor", message: str) -> "Tensor":
        """The same tensor, but a call fails if the mask holds any truth.

        ONNX has no assertion, so this reads out of range, in a node whose name is the message.
        """
        index, name = mask.any().cast(np.int64), self.graph._new_name(message)
        return self.reshape(self.apply("Shape").with_axes(0).apply("Gather", index, outputs=[name]))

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

    def count_below(self, cuts: Sequence[np.ndarray]) -> "Tensor":
        """How many of its column's rising cuts lie below each number."""
        n_steps = max(map(len, cuts)).bit_length()
        rows = [np.pad(row, (1, 2**n_steps - len(row) - 1), constant_values=np.inf) for row in cuts]
        table, starts = self.graph.constant(np.ravel(rows)), np.arange(len(cuts)) * 2**n_steps
        place = self.filled_with(0) + starts
        for step in reversed(range(n_steps)):
            further = place + 2**step
            place = (further.rows_of(table) < self).where(further, place)
        return place - starts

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
