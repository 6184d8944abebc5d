"""Connecting a traced ONNX graph to inputs and outputs that have the user's own names and strings."""

import math
import string
from typing import Any

import onnx
from onnx import TensorProto, helper, numpy_helper

from taskwise.data.base import GraphInput
from taskwise.data.graph.nodes import DOUBLE, Nodes, Value

OPSET = 20
"""The first with operators on strings. ONNX Runtime 1.20 runs up to 21, in files of `_IR_VERSION`."""

_IR_VERSION, _ML_OPSET = 10, 3
_TRACED = "traced/"
_NUMBER = r"[-+]?(\d{1,30}\.?\d*|\.\d+)([eE][-+]?\d\d?)?"


def wire(model: Any, inputs: list[GraphInput], words: dict[str, list[str]]) -> list[dict[str, Any]]:
    """Change the traced `model` in place, and describe the inputs that it then has.

    Args:
        model: A graph with an input for each of `inputs`, in order.
        inputs: They become one input for each name, which takes strings if any of them has a reader.
        words: For each output that is to be strings, the words that its positions stand for.
    """
    graph, nodes = model.graph, Nodes()
    names = [output.name for output in graph.output]
    onnx.compose.add_prefix_graph(graph, _TRACED, inplace=True)  # so that no column's name is taken
    _transpose_by_einsum(graph)
    read = [given.reader and given.reader(nodes) for given in inputs]
    columns = {
        column: helper.make_tensor_value_info(column, TensorProto.STRING, ["batch"])
        for column in nodes.columns
    }
    sources = []
    for given, value, traced in zip(inputs, read, graph.input, strict=True):
        cells = Value(nodes, given.name)
        if given.name not in columns:
            columns[given.name] = helper.make_value_info(given.name, traced.type)
        elif value is None and given.name in nodes.columns:
            value = cells.matches(_NUMBER).choose(cells, str(math.nan)).apply("Cast", to=DOUBLE)
        sources.append(helper.make_node("Identity", [(value or cells).name], [traced.name]))
    public = {column: f"input_{column}" if column in names else column for column in columns}
    before = [*_written(nodes), *sources]
    for node in before:
        node.input[:] = [public.get(name, name) for name in node.input]

    after = []
    for name, output in zip(names, graph.output, strict=True):
        if name in words:
            table = helper.make_tensor(f"strings/{name}", TensorProto.STRING, [len(words[name])], words[name])
            graph.initializer.append(table)
            after.append(helper.make_node("Gather", [table.name, output.name], [name]))
            output.type.tensor_type.elem_type = TensorProto.STRING
        else:
            after.append(helper.make_node("Identity", [output.name], [name]))
        output.name = name

    for node in graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported
    everything = [*before, *graph.node, *after]
    del graph.node[:], graph.input[:]
    graph.node.extend(everything)
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in nodes.constants.items())
    described = []
    for column in dict.fromkeys([*(given.name for given in inputs), *columns]):
        graph.input.append(helper.make_value_info(public[column], columns[column].type))
        described.append(_described(graph.input[-1], column, inputs, nodes))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", _ML_OPSET))
    model.ir_version = _IR_VERSION
    return described


def _written(nodes: Nodes) -> list[Any]:
    return [
        helper.make_node(node.operator, node.inputs, node.outputs, domain=node.domain, **node.attributes)
        for node in nodes.written
    ]


def _described(value: Any, column: str, inputs: list[GraphInput], nodes: Nodes) -> dict[str, Any]:
    """Say what one of the final inputs holds."""
    tensor = value.type.tensor_type
    is_text = tensor.elem_type == TensorProto.STRING
    metadata = next((given.metadata for given in inputs if given.name == column), {})
    if is_text:
        metadata = metadata | {"column": column, "about": nodes.columns[column]}
    kind = "string" if is_text else helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    shape = ["batch", *(axis.dim_value or "any" for axis in tensor.shape.dim[1:])]
    return {"name": value.name, **metadata, "type": kind, "shape": shape}


def _transpose_by_einsum(graph: Any) -> None:
    """Use `Einsum` to transpose what is float64, or is cast next.

    ONNX Runtime 1.20 to 1.24 fuse a `Transpose` with a `MatMul`, even across a `Cast`, into an operator that
    they cannot run in float64, and then refuse the file.
    """
    kinds = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    at_risk = {name for name, kind in kinds.items() if kind == DOUBLE}
    for node in reversed(graph.node):
        if node.op_type in ("Cast", "Identity", "Transpose") and node.output[0] in at_risk:
            at_risk.add(node.input[0])
    for node in graph.node:
        is_float = kinds.get(name := node.output[0]) in (TensorProto.FLOAT, DOUBLE)
        if node.op_type == "Transpose" and name in at_risk and is_float:
            order = list(node.attribute.pop().ints)
            axes = string.ascii_lowercase[: len(order)]
            node.op_type = "Identity" if order == sorted(order) else "Einsum"
            if node.op_type == "Einsum":
                equation = f"{axes}->{''.join(axes[n] for n in order)}"
                node.attribute.append(helper.make_attribute("equation", equation))
