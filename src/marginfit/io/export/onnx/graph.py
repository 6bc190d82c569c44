"""Building a graph with arithmetic operators. Every node is valid from opset 13 on."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from marginfit.runtime.arrays import Array, Floats

OPSET = 13
DOUBLE = TensorProto.DOUBLE
# One protocol buffer holds 2 GiB, of which some must be left for the nodes.
_MOST_BYTES = 2**31 - 2**26

Shape = list[int | str | None]


def check_size(n_bytes: int) -> None:
    if n_bytes > _MOST_BYTES:
        raise ValueError(
            f"The model's dense arrays take {n_bytes / 2**30:.1f} GiB, and an ONNX file holds 2. "
            "Export it as libsvm or liblinear."
        )


def unique_names(taken: Iterable[str]) -> Callable[[str], str]:
    used, counts = set(taken), dict[str, int]()

    def fresh(stem: str) -> str:
        name = stem
        while name in used:
            counts[stem] = counts.get(stem, 0) + 1
            name = f"{stem}_{counts[stem]}"
        used.add(name)
        return name

    return fresh


@dataclass
class Graph:
    fresh_name: Callable[[str], str]
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)
    inputs: dict[str, ValueInfoProto] = field(default_factory=dict)
    outputs: list[ValueInfoProto] = field(default_factory=list)
    _n_bytes: int = 0

    def input(self, name: str, kind: int, shape: Shape) -> Value:
        self.inputs[name] = helper.make_tensor_value_info(name, kind, shape)
        return Value(self, name)

    def output(self, stem: str, value: Value, kind: int, shape: Shape) -> None:
        name = self.fresh_name(stem)
        self.nodes.append(helper.make_node("Identity", [value.name], [name], name))
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def constant(self, values: Any) -> Value:
        array, name = np.asarray(values), self.fresh_name("constant")
        self._n_bytes += array.nbytes
        check_size(self._n_bytes)
        if array.dtype.kind == "i":  # indices are int64 on every platform
            array = array.astype(np.int64)
        self.constants.append(numpy_helper.from_array(array, name))
        return Value(self, name)

    def apply(self, operator: str, *operands: Any, title: str = "", **attributes: Any) -> Value:
        """Operands that are not values of the graph become its constants."""
        names = [
            (each if isinstance(each, Value) else self.constant(each)).name for each in operands
        ]
        name = self.fresh_name(operator)
        title = self.fresh_name(title) if title else name
        self.nodes.append(helper.make_node(operator, names, [name], title, **attributes))
        return Value(self, name)

    def side_by_side(self, parts: list[Value]) -> Value:
        return parts[0] if len(parts) == 1 else self.apply("Concat", *parts, axis=1)

    def proto(self, name: str) -> Any:
        inputs = list(self.inputs.values())
        return helper.make_graph(self.nodes, name, inputs, self.outputs, self.constants)


@dataclass(frozen=True)
class Value:
    """A tensor whose first axis counts the rows."""

    graph: Graph
    name: str

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        return self.graph.apply(operator, self, *operands, **attributes)

    def __add__(self, other: Any) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.apply("Div", other)

    def __neg__(self) -> Value:
        return self.apply("Neg")

    def dot(self, rows: Floats, shift: Any = 0.0) -> Value:
        """``self @ rows.T + shift``.

        Not by MatMul, into which onnxruntime fuses a neighbouring factor as a float32.
        """
        return self.apply("Gemm", rows, np.zeros(len(rows)) + shift, transB=1)

    def take(self, indices: Array | list[int] | int, axis: int = 1) -> Value:
        return self.apply("Gather", indices, axis=axis)

    def sum(self, axis: int = 1, keepdims: bool = True) -> Value:
        return self.apply("ReduceSum", [axis], keepdims=int(keepdims))

    def max(self) -> Value:
        """Of each row. ReduceMax changes its signature at opset 18."""
        return self.apply("GatherElements", self.apply("ArgMax", axis=1), axis=1)

    def reshape(self, *shape: int) -> Value:
        """The shape of each row."""
        return self.apply("Reshape", [0, *shape])

    def cast(self, kind: int = DOUBLE) -> Value:
        return self.apply("Cast", to=kind)

    def is_nan(self) -> Value:
        return self.apply("Equal", self).apply("Not")

    def checked(self, message: str) -> Value:
        """The same matrix, unless it has NaN or infinity: those would give some labelly.

        ONNX has no assertion. An index out of range stops the run, and names the node.
        """
        is_faulty = (self - self).sum().is_nan().cast(TensorProto.INT64)
        return self + self.graph.apply("Gather", [0.0], is_faulty, title=message)
